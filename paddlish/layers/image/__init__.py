"""Layers over images."""
