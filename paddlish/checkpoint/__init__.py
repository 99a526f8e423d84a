"""Saved formats, the `save_dir`, and atomic writes."""
