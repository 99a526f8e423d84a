"""Saved formats, the `save_dir`, and atomic writes."""

from typing import Literal

MissingStrategy = Literal["fail", "rand", "zero"]
"""What to do when a parameter has no file. It is here so that `--help` need not import NumPy."""
