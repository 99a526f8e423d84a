"""Runs a tape on an NVIDIA GPU."""
