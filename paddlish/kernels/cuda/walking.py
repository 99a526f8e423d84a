"""What the kernels that are written for a card share."""

from paddlish.jit.language import Array, Part, inline, kernel


@inline
def each(part: Part, count: int) -> range:
    """Like `share`, but neighbouring parts take neighbouring items, so threads read together."""
    return range(part.number, count, part.total)


@kernel
def clear(cells: Array) -> None:
    for at in range(len(cells)):
        cells[at] = 0
