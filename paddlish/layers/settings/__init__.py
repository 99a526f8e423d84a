"""The functions of a config that make no layer."""
