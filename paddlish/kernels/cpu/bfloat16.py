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


@inline
def words_down_columns(space: Array, x: Array, rounding: Bfloat16) -> Array:
    """The words of x, put in `space`, for a sum that runs down its columns."""
    words = as_matrix(space, word_count(len(x), rounding), x.shape[1])
    for i in range(len(words)):
        for j in blocks(x.shape[1], PANEL):
            words[i, j] = word_row(x, i, j, rounding)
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
    top, bottom = thread_bounds(part, word_count(len(x), rounding), 1)
    words_down_columns(words[top * width :], x[2 * top : 2 * bottom], rounding)
