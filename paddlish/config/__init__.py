"""Runs a config, and returns the model that it describes."""

DESCRIPTION = "model.yaml"
"""The file in which a saved model describes itself."""

CONFIG_MODULE = "__config__"
"""The `__name__` of a Python config, and so the `__module__` of what it defines."""
