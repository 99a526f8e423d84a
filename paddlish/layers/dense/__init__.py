"""Layers that treat each row on its own."""
