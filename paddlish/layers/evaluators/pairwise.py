"""Metrics of how well a score orders pairs of rows: AUC, and the ratio of concordant pairs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph.functional import asserts, ragged, selected_columns, unknown_labels
from paddlish.graph.ir import Kind, Value
from paddlish.graph.model import MetricSpec
from paddlish.layers.core import arguments
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.evaluators.basic import declare_evaluator, row_weights, with_weight
from paddlish.layers.evaluators.pair_counts import Columns, PairCounter, SortedRows

__all__ = ["auc_evaluator", "pnpair_evaluator", "roc_auc_evaluator"]

LAST_BIN = 2**24 - 1
LOW_BITS = 2**32 - 1


def _ids_for(x: Value, ids: Value, role: str) -> Value:
    checked = fn.check_kind(ids, Kind.IDS, width=1, role=role)
    return ragged.align(checked, x.rows, f"its input and {role}")


def _pair_counter(block_type: type[SortedRows], *columns: NDArray[Any]) -> PairCounter | None:
    flat = tuple(column.flatten() for column in columns)
    return PairCounter(block_type, (flat,)) if len(flat[0]) else None


def _prefix_sums(x: NDArray[Any]) -> NDArray[np.float64]:
    """Entry i is the sum of the first i, so there is one more than in `x`."""
    sums = np.zeros(len(x) + 1)
    np.cumsum(x, dtype=np.float64, out=sums[1:])
    return sums


class _ScoreHistogram:
    """The weight of the negative and of the positive rows in each bin that has any."""

    def __init__(self, *columns: NDArray[Any]) -> None:
        bins, negative, positive = columns
        order = bins.argsort(kind="stable")  # It merges sorted stretches in linear time.
        bins = bins[order]
        starts = np.flatnonzero(np.diff(bins, prepend=-1))
        self._bins, edges = bins[starts], np.append(starts, len(bins))
        self._negative_below = _prefix_sums(negative[order])[edges]
        self._positive_below = _prefix_sums(positive[order])[edges]

    def __len__(self) -> int:
        return len(self._bins)

    def columns(self) -> Columns:
        return self._bins, np.diff(self._negative_below), np.diff(self._positive_below)

    def added_counts(self, earlier: Sequence[Self]) -> NDArray[np.float64]:
        """The weight of concordant pairs (a tie counts half), of negatives, and of positives."""
        bins, negative, positive = self.columns()
        area = positive @ (self._negative_below[:-1] + negative / 2)
        for block in earlier:
            low, high = (
                block._bins.searchsorted(bins, "left"),
                block._bins.searchsorted(bins, "right"),
            )
            lower_negatives = (block._negative_below[low] + block._negative_below[high]) / 2
            lower_positives = (block._positive_below[low] + block._positive_below[high]) / 2
            area += positive @ lower_negatives
            area += negative @ (block._positive_below[-1] - lower_positives)
        return np.array([area, self._negative_below[-1], self._positive_below[-1]])


def auc_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    weight: LayerOutput | None = None,
) -> None:
    """ROC AUC: the area under the ROC curve of the last column, which must lie in [0, 1].

    The id 0 is negative and any other positive. Scores fall into 2**24 bins, and a tie counts
    half. It is 0 while either class is absent. The bins are Paddle's, and tie the smallest scores
    of a confident model; `roc_auc_evaluator` is exact.
    """

    def bins_of(scores: NDArray[Any]) -> NDArray[Any]:
        # fmax also bins the NaN of a run that has diverged, which the trainer will report.
        return np.asarray(np.fmax(scores, 0, dtype=np.float64) * LAST_BIN, np.int32)

    def expand(name: str, x: Value, target: Value, weights: Value | None = None) -> MetricSpec:
        scores = selected_columns.last_column(x)
        in_range = asserts.assert_in_range(
            scores, "needs scores from 0 to 1 in the last column", 0, 1
        )
        return _auc(name, asserts.with_dependency(in_range, scores), target, weights, bins_of)

    declare_evaluator("auc_evaluator", name, with_weight(input, label, weight=weight), expand)


def roc_auc_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    weight: LayerOutput | None = None,
) -> None:
    """The exact ROC AUC of the last column, which may hold any scores. It is logged as `auc`.

    The id 0 is negative and any other positive. It is 0 while either class is absent.

    scikit-learn: `roc_auc_score`.
    """

    def expand(name: str, x: Value, target: Value, weights: Value | None = None) -> MetricSpec:
        return _auc(name, selected_columns.last_column(x), target, weights, _ordinals)

    inputs = with_weight(input, label, weight=weight)
    declare_evaluator("roc_auc_evaluator", "auc" if name is None else name, inputs, expand)


def _auc(
    name: str,
    scores: Value,
    label: Value,
    weight: Value | None,
    bins_of: Callable[[NDArray[Any]], NDArray[Any]],
) -> MetricSpec:
    def count_batch(
        scores: NDArray[Any], ids: NDArray[Any], weights: NDArray[Any]
    ) -> PairCounter | None:
        positive = weights * (ids != 0)
        return _pair_counter(_ScoreHistogram, bins_of(scores), weights - positive, positive)

    def report(counter: PairCounter | None) -> str:
        area, negative, positive = counter.counts() if counter else (0, 0, 0)
        return f"{name}={area / negative / positive if negative and positive else 0:g}"

    counts = unknown_labels.zero_if_unknown(row_weights(weight, scores), label)
    return MetricSpec(
        report,
        callback_inputs=[scores, _ids_for(scores, label, "its label"), counts],
        callback=count_batch,
        rebuild=partial(_pair_counter, _ScoreHistogram),
    )


def _ordinals(scores: NDArray[Any]) -> NDArray[np.int64]:
    """Integers from 0 to 2**32 in the order of the scores."""
    # Without its sign, a float's bits sort as the float does.
    magnitude = np.abs(scores, dtype=np.float32).view(np.int32).astype(np.int64)
    return np.asarray(2**31 + np.where(scores < 0, -magnitude, magnitude))


class _QueryGroups:
    """Rows in groups of one query and one label, each group in order of score.

    Both are sorted as single numbers, with the query or the group in the upper 32 bits.
    """

    def __init__(self, *columns: NDArray[Any]) -> None:
        group, score, weight = columns
        self._groups, number = np.unique(group, return_inverse=True)
        keys = number << 32 | score
        order = keys.argsort()
        self._keys, self._weight_below = keys[order], _prefix_sums(weight[order])
        self._edges = np.append(0, np.bincount(number).cumsum())

    def __len__(self) -> int:
        return len(self._keys)

    def columns(self) -> Columns:
        return self._groups[self._keys >> 32], self._keys & LOW_BITS, np.diff(self._weight_below)

    def added_counts(self, earlier: Sequence[Self]) -> NDArray[np.float64]:
        """The weight of the concordant pairs, and of the discordant ones."""
        rows = self.columns()
        own = self._pairs_with(*rows) / 2  # Each pair is counted from both rows.
        return sum((block._pairs_with(*rows) for block in earlier), own)

    def _pairs_with(
        self, group: NDArray[Any], score: NDArray[Any], weight: NDArray[Any]
    ) -> NDArray[np.float64]:
        """Each iteration pairs every given row with the next of its query's groups here."""
        first = self._groups.searchsorted(group & ~LOW_BITS)
        count = self._groups.searchsorted(group | LOW_BITS, "right") - first
        counts, rows = np.zeros(2), np.arange(len(group))
        for offset in range(count.max()):
            rows = rows[count[rows] > offset]
            other = first[rows] + offset
            keys, own = other << 32 | score[rows], weight[rows]
            lower = self._pair_weight(self._edges[other], self._keys.searchsorted(keys), own)
            higher = self._pair_weight(
                self._keys.searchsorted(keys, "right"), self._edges[other + 1], own
            )
            is_better, is_worse = (
                group[rows] > self._groups[other],
                group[rows] < self._groups[other],
            )
            counts += lower @ is_better + higher @ is_worse, higher @ is_better + lower @ is_worse
        return counts

    def _pair_weight(
        self, start: NDArray[Any], stop: NDArray[Any], own: NDArray[Any]
    ) -> NDArray[Any]:
        """The total weight of pairing a row of weight `own` with rows [start, stop)."""
        theirs = self._weight_below[stop] - self._weight_below[start]
        return np.asarray((theirs + own * (stop - start)) / 2)


def _count_query_batch(
    query: NDArray[Any], label: NDArray[Any], score: NDArray[Any], weight: NDArray[Any]
) -> PairCounter | None:
    groups = query.astype(np.int64) << 32 | label + 1
    return _pair_counter(_QueryGroups, groups, _ordinals(score), weight)


def pnpair_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    info: LayerOutput | None = None,
    name: str | None = None,
    weight: LayerOutput | None = None,
    *,
    query_id: LayerOutput | None = None,
) -> None:
    """`pos/neg`: the pairs that the last column orders as their labels do, over the reverse ones.

    A pair is two rows with the same id in `info` and different ids in `label`. It weighs the mean
    of their weights, and ties are left out. With no reverse pair the divisor is 1.
    `query_id` is the later name of `info`.
    """
    if (info := arguments.either("pnpair_evaluator", info=info, query_id=query_id)) is None:
        raise ConfigError("pnpair_evaluator needs info, a layer with each row's query")

    def report(counter: PairCounter | None) -> str:
        ordered, reverse = counter.counts() if counter else (0, 0)
        return f"pos/neg={ordered / (reverse or 1):g}"

    def expand(
        name: str, x: Value, target: Value, query: Value, weights: Value | None = None
    ) -> MetricSpec:
        ids = _ids_for(x, query, "its info"), _ids_for(x, target, "its label")
        watched = [*ids, selected_columns.last_column(x), row_weights(weights, x)]
        rebuild = partial(_pair_counter, _QueryGroups)
        return MetricSpec(
            report, callback_inputs=watched, callback=_count_query_batch, rebuild=rebuild
        )

    declare_evaluator(
        "pnpair_evaluator", name, with_weight(input, label, info, weight=weight), expand
    )
