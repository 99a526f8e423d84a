"""Finds the columns that give the label away, and test samples that repeat training samples.

A column is scored by nearest neighbours: with the rows sorted by it, how often does a row's target
differ from that of the row before? No row predicts itself, so a column of unique ids scores badly.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Chunk, Column
from paddlish.graph.slots import DataType, InputType
from paddlish.providers.features.encoder import FeatureEncoder
from paddlish.providers.features.ids import Sparse

_MAX_CLASS_LOSS, _MAX_RANK_LOSS = 0.05, 0.01
"""As fractions of the loss in a random order. The second is about a correlation of 0.995."""
_MIN_CHANCES = 20
"""How many rows a useless column must be expected to get wrong, for luck to be ruled out."""
_SCREENING_ROWS, _MAX_SCREENING_LOSS = 256, 0.6
_COLUMNS_AT_ONCE = 256
_MAX_TARGETS = 16
"""A wider target is an image or an embedding, of which a few numbers tell enough."""


class _Features(NamedTuple):
    names: Sequence[str]
    values: NDArray[Any]
    """A column for each name."""
    are_categories: bool


def leaking_columns(
    chunk: Chunk,
    types: Mapping[str, InputType],
    encoders: Mapping[str, FeatureEncoder],
    inputs: Sequence[str],
    target: str,
) -> list[str]:
    """The names of the columns of `inputs` that predict `target` almost perfectly."""
    column, depth = chunk.columns[target], types[target].seq_type
    if depth and types[target].is_sparse:
        return []
    is_numeric = types[target].type == DataType.Dense
    targets: list[NDArray[Any]]
    if is_numeric:
        targets = [_ranks(x) for x in column.values.T[:_MAX_TARGETS]]
    else:
        labels = _hashes(column, len(chunk)) if types[target].is_sparse else column.values
        targets = [np.unique(labels, return_inverse=True)[1]]
    slots = [x for x in inputs if _is_aligned(chunk.columns[x], types[x], column, depth)]
    if depth:  # The words themselves may well settle their tags.
        words = encoders[slots[0]].keys if slots and encoders else None
        slots = [x for x in slots[1:] if not encoders or encoders[x].keys != words]
    found = (
        name
        for slot in slots
        if (features := _features(slot, chunk.columns[slot], types[slot], encoders.get(slot)))
        for each in targets
        for name in _predictors(features, each, is_numeric)
    )
    return list(dict.fromkeys(found))


def _is_aligned(column: Column, input_type: InputType, target: Column, depth: int) -> bool:
    pairs = zip(column.offsets[:depth], target.offsets, strict=False)
    return input_type.seq_type == depth and all(np.array_equal(*pair) for pair in pairs)


def _features(
    slot: str, column: Column, input_type: InputType, encoder: FeatureEncoder | None
) -> _Features | None:
    names = [f"column {key!r}" for key in encoder.keys] if encoder else [f"slot {slot!r}"]
    if input_type.type == DataType.Index:
        return _Features(names, column.values[:, None], True)
    if input_type.type == DataType.Dense:
        if encoder:
            names = [
                x for x, width in zip(names, encoder.widths, strict=True) for _ in range(width)
            ]
        elif input_type.dim > 1:
            names = [f"number {at + 1} of {names[0]}" for at in range(input_type.dim)]
        return _Features(names, column.values, False)
    if len(names) > 1:
        return _Features(names, column.values.reshape(-1, len(names)), True)
    return _commonest_entries(column, names[0]) if isinstance(encoder, Sparse) else None


def _commonest_entries(column: Column, name: str) -> _Features:
    ids, positions, counts = np.unique(column.values, return_inverse=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    places, lengths = order.argsort()[positions], np.diff(column.offsets[-1])
    kept = places < _COLUMNS_AT_ONCE
    values = np.zeros((len(lengths), min(len(ids), _COLUMNS_AT_ONCE)), np.float32)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    values[rows[kept], places[kept]] = 1 if column.weights is None else column.weights[kept]
    return _Features([f"index {x} of {name}" for x in ids[order[: values.shape[1]]]], values, False)


def _ranks(values: NDArray[Any]) -> NDArray[np.float64]:
    """So that a few huge values do not decide the loss. Ties share their mean rank."""
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[positions])


def _predictors(features: _Features, target: NDArray[Any], is_numeric: bool) -> Iterator[str]:
    rows = np.random.default_rng(0).permutation(len(target))  # The file's order breaks no tie.
    stages = [(rows, _MAX_RANK_LOSS if is_numeric else _MAX_CLASS_LOSS)]
    if not features.are_categories:  # Most columns of a wide table need only a few rows.
        stages.insert(0, (rows[:_SCREENING_ROWS], _MAX_SCREENING_LOSS))
    for start in range(0, len(features.names), _COLUMNS_AT_ONCE):
        left = np.arange(start, min(start + _COLUMNS_AT_ONCE, len(features.names)))
        for some, limit in stages:
            values = features.values[np.ix_(some, left)]
            losses = _relative_losses(values, features.are_categories, target[some], is_numeric)
            if losses is not None:
                left = left[losses <= limit]
            elif some is rows:
                return
        yield from (features.names[at] for at in left.tolist())


def _relative_losses(
    values: NDArray[Any], are_categories: bool, target: NDArray[Any], is_numeric: bool
) -> NDArray[np.float64] | None:
    """For each column, its loss over that of a random order. None if the rows are too few."""
    count, sizes = len(target), np.unique(target, return_counts=True)[1]
    differing = 1 - np.sum((sizes / max(count, 1)) ** 2)
    pairs = count - (1 if is_numeric else len(sizes))
    if pairs * differing < _MIN_CHANCES:
        return None
    order = values.argsort(axis=0, kind="stable")
    steps = np.diff(target[order], axis=0)
    losses = steps**2 / (2 * target.var()) if is_numeric else steps != 0
    if are_categories:  # One category says nothing of the next.
        losses[np.diff(np.take_along_axis(values, order, 0), axis=0) != 0] = 1
    if is_numeric:
        return np.asarray(losses.mean(axis=0))
    # Even a copy of the label changes class between one class and the next.
    return np.asarray((losses.sum(axis=0) - (len(sizes) - 1)) / (pairs * differing))


def overlap(train: Chunk, test: Chunk) -> float:
    """The fraction of test samples that also occur in the training data.

    It is 0 if the training samples repeat among themselves, as overlap is then to be expected.
    """
    train_hashes, test_hashes = _sample_hashes(train), _sample_hashes(test)
    unique = set(train_hashes)
    if not test_hashes or len(unique) < 0.9 * len(train_hashes):
        return 0
    return sum(each in unique for each in test_hashes) / len(test_hashes)


def _sample_hashes(chunk: Chunk) -> list[int]:
    by_slot = [_hashes(column, len(chunk)) for column in chunk.columns.values()]
    return list(map(hash, zip(*by_slot, strict=True)))


def _hashes(column: Column, count: int) -> list[int]:
    bounds = np.arange(count + 1)
    for level in column.offsets:
        bounds = level[bounds]
    arrays = [each for each in (column.values, column.weights) if each is not None]
    return [hash(tuple(x[a:b].tobytes() for x in arrays)) for a, b in pairwise(bounds.tolist())]
