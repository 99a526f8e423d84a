"""Sets the row count of an extent (a dynamic dimension) from inside a kernel."""

from paddlish.jit.language import Array, inline


@inline
def set_height(extent: Array, count: int) -> int:
    """`extent` is (0, row count, capacity). Returns 1 if its buffers must grow first."""
    extent[1] = count
    return 1 if count > extent[2] else 0
