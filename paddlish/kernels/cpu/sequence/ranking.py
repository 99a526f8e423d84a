"""The NDCG of ranked lists, and LambdaRank's gradient. Each span is a list."""

import math
from typing import NamedTuple

from paddlish.jit.language import (
    Array,
    Mutable,
    Out,
    Part,
    inline,
    kernel,
    lane_mask,
    lane_sum,
    lanes,
    subroutine,
    thread_range,
    where,
)
from paddlish.kernels.libm import exp

LN_2 = math.log(2)


class RankedLists(NamedTuple):
    """Flat arrays that hold each list in order of relevance."""

    rows: Out
    gains: Out
    """2**relevance - 1, over the list's ideal DCG."""
    outputs: Out
    discounts: Out
    gradients: Out


@inline
def _discount(rank: int) -> float:
    return 1 / math.log(rank + 2)


@inline
def _ranks_lower(keys: Array, a: int, b: int) -> bool:
    return bool(keys[a, 0] < keys[b, 0] or (keys[a, 0] == keys[b, 0] and a > b))


@subroutine
def _sift_down(heap: Out, keys: Array, at: int) -> None:
    row = heap[at]
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap) and _ranks_lower(keys, heap[child + 1], heap[child]):
            child += 1
        if not _ranks_lower(keys, heap[child], row):
            break
        heap[at], at = heap[child], child
    heap[at] = row


@subroutine
def _rank(rows: Out, keys: Array, first: int) -> None:
    """Heapsort the rows from `first` on by descending key. Ties keep their order."""
    count = len(rows)
    for i in range(count):
        rows[i] = first + i
    for i in range(count // 2):
        _sift_down(rows, keys, count // 2 - 1 - i)
    for i in range(1, count):
        rows[0], rows[count - i] = rows[count - i], rows[0]
        _sift_down(rows[: count - i], keys, 0)


@inline
def _gain(relevance: float, highest: float) -> float:
    """2**relevance - 1 in units of 2**highest, so that it cannot overflow."""
    return math.exp(LN_2 * relevance - LN_2 * highest) - math.exp(-LN_2 * highest)


@subroutine
def _dcg(rows: Array, relevance: Array, highest: float) -> float:
    total = 0.0
    for rank in range(len(rows)):
        total += _gain(relevance[rows[rank], 0], highest) * _discount(rank)
    return total


@kernel
def ndcg(
    part: Part,
    y: Out,
    x: Array,
    relevance: Array,
    spans: Array,
    k: int,
    ranked: Mutable[RankedLists],
) -> None:
    """y = NDCG@k of each list, or 0 with nothing relevant. Fills in `ranked.rows` and `.gains`."""
    for s in thread_range(part, len(spans)):
        first, stop = spans[s, 0], spans[s, 1]
        rows, highest = ranked.rows[first:stop], 0.0
        for t in range(first, stop):
            highest = max(highest, relevance[t, 0])
        _rank(rows, x, first)
        dcg = _dcg(rows[:k], relevance, highest)
        _rank(rows, relevance, first)
        ideal_dcg = _dcg(rows[:k], relevance, highest)
        scale = 1 / ideal_dcg if ideal_dcg > 0 else 0.0
        for t in range(first, stop):
            y[t, 0] = dcg * scale
            ranked.gains[t] = _gain(relevance[ranked.rows[t], 0], highest) * scale


@kernel
def lambdas(
    part: Part,
    dx: Out,
    add: bool,
    dy: Array,
    x: Array,
    spans: Array,
    sorted_size: int,
    ranked: Mutable[RankedLists],
) -> None:
    """LambdaRank: each pair's gradient is |delta NDCG| * the probability that it is misordered."""
    rows, gains, outputs, discounts, gradients = ranked
    for s in thread_range(part, len(spans)):
        first, stop = spans[s, 0], spans[s, 1]
        for t in range(first, stop):
            outputs[t], gradients[t] = x[rows[t], 0], 0
            discounts[t] = _discount(t - first) if t - first < sorted_size else 0
        for i in range(first, min(stop, first + sorted_size)):
            total = 0.0
            for later in lanes(stop - i - 1):
                j = later + (i + 1)
                delta_ndcg = abs((gains[i] - gains[j]) * (discounts[i] - discounts[j]))
                pair_lambda = where(
                    lane_mask(j), delta_ndcg / (1 + exp(outputs[i] - outputs[j])), 0.0
                )
                gradients[j] += pair_lambda
                total += pair_lambda
            gradients[i] -= lane_sum(total)
        for t in range(first, stop):
            row = rows[t]
            dx[row, 0] = gradients[t] * dy[row, 0] + (dx[row, 0] if add else 0)
