"""Limits on the data that kernels and Python both check."""

import numpy as np

FLOAT32_MAX = float(np.finfo(np.float32).max)
UNSIGNED_SKIP = 0xFFFFFFFF
"""The id -1, as an unsigned array holds it."""
