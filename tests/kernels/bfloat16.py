"""Bfloat16 in NumPy, and the ways in which this processor can compute with it."""

import numpy as np

from paddlish.jit.language import Bfloat16
from paddlish.jit.target import HAS_BFLOAT16

ROUNDINGS = [Bfloat16(native=False), Bfloat16(native=True)][: 1 + HAS_BFLOAT16]


def rounded(x):
    """Normal numbers at 8 significant bits, with ties to even, as float64."""
    fraction, exponent = np.frexp(np.asarray(x, float))
    return np.ldexp(np.rint(fraction * 256) / 256, exponent)
