"""Rounds the factors of a product to bfloat16, into words that each hold two terms of its sum."""

from paddlish.jit.language import (
    TILE_COLUMNS,
    Array,
    Bfloat16,
    BlockSize,
    Lanes,
    Out,
    Part,
    Real,
    as_matrix,
    blocks,
    inline,
    kernel,
    round_pair,
    round_row,
    subroutine,
    thread_bounds,
    thread_range,
)
from paddlish.jit.target import LANES

PANEL = BlockSize(TILE_COLUMNS)


@inline
def terms_per_word(rounding: Bfloat16 | None) -> int:
    return 1 if rounding is None else 2


@inline
def word_count(terms: int, rounding: Bfloat16 | None) -> int:
    return (terms + terms_per_word(rounding) - 1) // terms_per_word(rounding)


@inline
def word_row(x: Array, i: int, j: Lanes, rounding: Bfloat16 | None) -> Real:
    """Row i of the words of x, for a sum that runs down its columns."""
    if rounding is None:
        return x[i, j]
    return round_pair(x[2 * i, j], x[2 * i + 1, j] if 2 * i + 1 < len(x) else 0.0, rounding)


@subroutine
def _round_rows(words: Out, x: Array, rounding: Bfloat16) -> None:
    for i in range(len(x)):
        round_row(words[i], x[i], rounding)


@inline
def words_along_rows(space: Array, x: Array, rounding: Bfloat16 | None) -> Array:
    """The words of x, for a sum that runs along its rows. Rounded ones are put in `space`."""
    if rounding is None:
        return x
    width = word_count(x.shape[1], rounding)
    words = as_matrix(space, len(x), width + -width % LANES)[:, :width]
    _round_rows(words, x, rounding)
    return words


@kernel
def pair_neighbours(part: Part, words: Out, x: Array, rounding: Bfloat16) -> None:
    """Round a flat x into words of two neighbours."""
    start, stop = thread_bounds(part, len(x), 2 * LANES)
    round_row(words[start // 2 :], x[start:stop], rounding)


@kernel
def pair_rows(part: Part, words: Out, flat: Array, width: int, rounding: Bfloat16) -> None:
    """Round a flat matrix into flat words, each from one column of two neighbouring rows."""
    x = as_matrix(flat, len(flat) // width, width)
    for i in thread_range(part, word_count(len(x), rounding)):
        for j in blocks(width, PANEL):
            words[j + i * width] = word_row(x, i, j, rounding)
