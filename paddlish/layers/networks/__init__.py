"""Ready-made networks of several layers."""
