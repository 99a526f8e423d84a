"""Kernels that refuse a batch. Each returns the number of the row at fault plus one."""

from paddlish.jit.language import Array, kernel


@kernel
def within(x: Array, low: float, high: float, samples: Array) -> int:
    """Given `samples`, it names the row's sample in place of the row."""
    for i in range(len(x)):
        for j in range(x.shape[1]):
            if x[i, j] < low or x[i, j] > high:
                return i + 1 if samples is None else samples[i, 0] + 1
    return 0


@kernel
def has_height(nothing: Array, x: Array) -> int:
    """Whether x has as many rows as `nothing`, or none at all."""
    return 0 if len(x) == len(nothing) or len(x) == 0 else 1
