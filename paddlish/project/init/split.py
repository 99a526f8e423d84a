"""Chooses the rows to hold out. The choice depends on the data alone, so it is repeatable."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.providers.schema.labels import Index, Labels

Mask = NDArray[np.bool_]

_SMALL_DATASET = 2000
"""Below this many samples a fifth is held out, and from here a tenth."""
_LARGE_TEST = 5000
"""More test samples than about this many are of more use in training."""
_GROUP_TRIALS = 30


def stratified_split(labels: Labels) -> Mask:
    """Lines the rows up by label, shuffled within each, and takes one from every few.

    The count runs on from one class to the next, so together the small classes get their share.
    """
    count, period, random = len(labels), _period(labels), np.random.RandomState(0)
    order = random.permutation(count)
    if labels.targets is not None:
        order = order[np.argsort(labels.targets[order, 0], kind="stable")]
        picks = np.arange(0, count - period + 1, period)
        picks += random.randint(period, size=len(picks))
    else:
        # Shuffled classes cannot fall in step with the period.
        ranks = random.permutation(len(labels.classes) + 1)
        keys = ranks[labels.strata()]
        label_sets = np.bincount(labels.rows, ranks[labels.ids], count)
        order = order[np.lexsort((label_sets[order], keys[order]))]
        picks = np.arange(period // 2, count, period)
    is_held_out = np.zeros(count, np.bool_)
    is_held_out[order[picks]] = True
    _keep_every_class(labels, is_held_out)
    return is_held_out


def _keep_every_class(labels: Labels, is_held_out: Mask) -> None:
    """A class with a single sample is of more use in training."""
    rows, size = labels.rows, len(labels.classes)
    is_lost = np.bincount(labels.ids[~is_held_out[rows]], minlength=size)[labels.ids] == 0
    firsts = np.unique(labels.ids[is_lost], return_index=True)[1]
    is_held_out[rows[is_lost][firsts]] = False


def time_split(labels: Labels, times: NDArray[Any]) -> Mask:
    """The latest rows. Those of one time stay together, and those with none are for training."""
    values, counts = np.unique(times[~np.isnan(times)], return_counts=True)
    if len(values) < 2:
        return np.zeros(len(labels), np.bool_)
    held_from = np.cumsum(counts[::-1])[::-1][1:]
    start = values[1:][np.abs(held_from - len(labels) / _period(labels)).argmin()]
    return np.asarray(times >= start)


def group_split(labels: Labels, groups: Index) -> Mask:
    """Whole groups: of some random draws, the nearest to the data's mix and to the usual size."""
    sizes, strata = np.bincount(groups), labels.strata() + 1
    present, wanted = np.flatnonzero(sizes), np.bincount(strata) / _period(labels)
    if len(present) < 2:
        return np.zeros(len(labels), np.bool_)
    random = np.random.RandomState(0)

    def draw() -> Mask:
        order = random.permutation(present)
        count = np.abs(np.cumsum(sizes[order])[:-1] - wanted.sum()).argmin() + 1
        is_chosen = np.zeros(len(sizes), np.bool_)
        is_chosen[order[:count]] = True
        return is_chosen[groups]

    def distance(is_held_out: Mask) -> float:
        return float(np.abs(np.bincount(strata[is_held_out], minlength=len(wanted)) - wanted).sum())

    return min((draw() for _ in range(_GROUP_TRIALS)), key=distance)


def _period(labels: Labels) -> int:
    return 5 if len(labels) < _SMALL_DATASET else max(10, len(labels) // _LARGE_TEST)
