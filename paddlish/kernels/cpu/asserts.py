"""Kernels that validate a batch. Each returns 0, or the number of the invalid row plus one."""

from paddlish.jit.language import Array, Shape, kernel


@kernel
def assert_in_range(x: Array, low: float, high: float, samples: Array) -> int:
    """Checks low <= x <= high. Given `samples`, it reports the row's sample in place of the row."""
    for i in range(len(x)):
        for j in range(x.shape[1]):
            if x[i, j] < low or x[i, j] > high:
                return i + 1 if samples is None else samples[i, 0] + 1
    return 0


@kernel
def assert_height(reference: Shape, x: Shape) -> int:
    """Checks that x has as many rows as `reference`, or none at all."""
    return 0 if len(x) == len(reference) or len(x) == 0 else 1
