"""Loads and stores of optimizer state. An array that an optimizer does not keep is None."""

from collections.abc import Sequence
from typing import NamedTuple

from paddlish.jit.language import Array, Formula, Lanes, Out, Real, inline, prefetch
from paddlish.kernels.optim.step import Moments

MOMENT_KEYS = ("a", "b", "c", "d")
"""What checkpoints call the moments."""
MAX_MOMENTS = len(MOMENT_KEYS)


@inline
def _first_0(values: Moments) -> Moments:
    return values[:0]


@inline
def _first_1(values: Moments) -> Moments:
    return values[:1]


@inline
def _first_2(values: Moments) -> Moments:
    return values[:2]


@inline
def _first_3(values: Moments) -> Moments:
    return values[:3]


@inline
def _first_4(values: Moments) -> Moments:
    return values[:4]


_TRUNCATIONS = _first_0, _first_1, _first_2, _first_3, _first_4
"""A compiled tuple's length is part of its type, so each length needs its own function."""


class MomentArrays(NamedTuple):
    """An array for each moment, padded with None."""

    truncate: Formula
    """Drops the values that stand for the padding."""
    a: Out = None
    b: Out = None
    c: Out = None
    d: Out = None


def moment_arrays(arrays: Sequence[Array]) -> MomentArrays:
    return MomentArrays(_TRUNCATIONS[len(arrays)], *arrays)


@inline
def load_state(state: Array, key: Lanes) -> Real:
    if state is None:
        return 0.0
    return state[key]


@inline
def store_state(state: Array, key: Lanes, value: Real) -> None:
    if state is not None:
        state[key] = value


@inline
def prefetch_row(state: Array, row: int) -> None:
    if state is not None:
        prefetch(state[row])


@inline
def load_moments(arrays: MomentArrays, key: Lanes) -> Moments:
    truncate, a, b, c, d = arrays
    values = load_state(a, key), load_state(b, key), load_state(c, key), load_state(d, key)
    return truncate(values)  # type: ignore[no-any-return]


@inline
def _load_decayed(state: Array, key: Lanes, decays: Array, column: int) -> Real:
    if state is None:
        return 0.0
    return decays[column] * state[key]


@inline
def load_decayed_moments(arrays: MomentArrays, key: Lanes, decays: Array) -> Moments:
    """Each moment, times its own entry of `decays`."""
    truncate, a, b, c, d = arrays
    values = (
        _load_decayed(a, key, decays, 0),
        _load_decayed(b, key, decays, 1),
        _load_decayed(c, key, decays, 2),
        _load_decayed(d, key, decays, 3),
    )
    return truncate(values)  # type: ignore[no-any-return]


@inline
def store_moments(arrays: MomentArrays, key: Lanes, moments: Moments) -> None:
    padded = moments + (0.0, 0.0, 0.0, 0.0)  # noqa: RUF005
    store_state(arrays.a, key, padded[0])
    store_state(arrays.b, key, padded[1])
    store_state(arrays.c, key, padded[2])
    store_state(arrays.d, key, padded[3])


@inline
def prefetch_moments(arrays: MomentArrays, row: int) -> None:
    prefetch_row(arrays.a, row)
    prefetch_row(arrays.b, row)
    prefetch_row(arrays.c, row)
    prefetch_row(arrays.d, row)
