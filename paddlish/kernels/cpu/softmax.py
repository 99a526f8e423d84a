"""Kernels that reduce along each row: softmax, cross entropy, norm clipping and top-k."""

import math

from paddlish.jit.language import (
    Array,
    BlockSize,
    Lanes,
    Out,
    Part,
    Real,
    blocks,
    inline,
    kernel,
    lane_any,
    lane_indices,
    lane_mask,
    lane_max,
    lane_sum,
    lanes,
    splat,
    thread_range,
    where,
)
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.bmm import dot
from paddlish.kernels.cpu.elementwise import store_or_add
from paddlish.kernels.libm import at_least, exp_in_range, log

SOFTMAX_FLOOR = -64.0
ONE, FOUR = BlockSize(LANES), BlockSize(4 * LANES)
LONG_ROW = 12 * LANES
"""From this length on, four independent vectors per step outweigh their masked tail."""


@inline
def _max(x: Array, block: BlockSize) -> Real:
    """The maximum, ignoring NaNs."""
    top = -math.inf
    for j in blocks(len(x), block):
        top = where(lane_mask(j) & (x[j] > top), x[j], top)
    return lane_max(top)


@inline
def _softmax(y: Array, x: Array) -> None:
    if len(x) < LONG_ROW:
        _softmax_by(y, x, ONE)
    else:
        _softmax_by(y, x, FOUR)


@inline
def _softmax_by(y: Array, x: Array, block: BlockSize) -> None:
    largest = _max(x, block)
    total = 0.0
    for j in blocks(len(x), block):
        exponential = where(
            lane_mask(j), exp_in_range(at_least(x[j] - largest, SOFTMAX_FLOOR)), 0.0
        )
        total += exponential
        if len(x) <= LANES:  # Reading back a partial vector would stall.
            y[j] = exponential / lane_sum(exponential)
            return
        y[j] = exponential
    scale = 1 / lane_sum(total)
    for j in blocks(len(x), block):
        y[j] *= scale


@inline
def _softmax_gradient(dx: Array, add: bool, dy: Array, y: Array) -> None:
    mean = _dot(dy, y)
    for j in lanes(len(y)):
        dx[j] = y[j] * (dy[j] - mean) + (dx[j] if add else 0.0)


@kernel
def softmax(part: Part, y: Out, x: Array) -> None:
    for i in thread_range(part, len(y)):
        _softmax(y[i], x[i])


@kernel
def softmax_gradient(part: Part, dx: Out, add: bool, dy: Array, y: Array) -> None:
    for i in thread_range(part, len(y)):
        _softmax_gradient(dx[i], add, dy[i], y[i])


@kernel
def segment_softmax(part: Part, y: Out, x: Array, spans: Array) -> None:
    """The softmax over each span of a flat x."""
    for i in thread_range(part, len(spans)):
        _softmax(y[spans[i, 0] : spans[i, 1]], x[spans[i, 0] : spans[i, 1]])


@kernel
def segment_softmax_gradient(part: Part, dx: Out, dy: Array, y: Array, spans: Array) -> None:
    for i in thread_range(part, len(spans)):
        first, stop = spans[i, 0], spans[i, 1]
        _softmax_gradient(dx[first:stop], True, dy[first:stop], y[first:stop])


@inline
def _dot(a: Array, b: Array) -> Real:
    if len(a) >= LONG_ROW:
        return dot(a, b)
    total = 0.0
    for j in lanes(len(a)):
        total += a[j] * b[j]
    return lane_sum(total)


@kernel
def clip_norm(part: Part, y: Out, x: Array, limit: float) -> None:
    """y[i] = x[i] * min(1, limit / |x[i]|)."""
    for i in thread_range(part, len(x)):
        scale = min(1.0, limit / math.sqrt(_dot(x[i], x[i])))
        for j in lanes(x.shape[1]):
            y[i, j] = x[i, j] * scale


@kernel
def clip_norm_gradient(part: Part, dx: Out, add: bool, dy: Array, x: Array, limit: float) -> None:
    """A clipped row has a fixed norm, so its gradient loses its component along the row."""
    for i in thread_range(part, len(x)):
        squared = _dot(x[i], x[i])
        scale = min(1.0, limit / math.sqrt(squared))
        projection = _dot(x[i], dy[i]) / squared if scale < 1 else 0.0
        for j in lanes(x.shape[1]):
            store_or_add(dx, i, j, scale * (dy[i, j] - projection * x[i, j]), add)


@kernel
def cross_entropy(part: Part, cost: Out, p: Array, label: Array) -> None:
    """cost = -ln(p[label]). A negative label, which only an empty sequence gives, costs 0."""
    for i in thread_range(part, len(p)):
        cost[i, 0] = -math.log(p[i, label[i, 0]]) if label[i, 0] >= 0 else 0


@kernel
def cross_entropy_gradient(
    part: Part, dx: Out, add: bool, dcost: Array, p: Array, label: Array, to_logits: bool
) -> None:
    for i in thread_range(part, len(p)):
        target = label[i, 0]
        scale = dcost[i, 0] if target >= 0 else 0
        for j in lanes(p.shape[1]):
            hit = lane_indices(j) == target
            if to_logits:
                store_or_add(dx, i, j, scale * where(hit, p[i, j] - 1, p[i, j]), add)
            else:
                store_or_add(dx, i, j, where(hit, -scale / p[i, j], 0.0), add)


@inline
def _smoothed_target(weights: Array, j: Lanes, label: int, smoothing: float) -> Real:
    """Some columns of the target, times their classes' weights."""
    uniform = weights[0, j] * (smoothing / weights.shape[1])
    return where(lane_indices(j) == label, uniform + weights[0, j] * (1 - smoothing), uniform)


@kernel
def smoothed_cross_entropy(
    part: Part, cost: Out, p: Array, label: Array, weights: Array, smoothing: float
) -> None:
    for i in thread_range(part, len(p)):
        total = 0.0
        for j in lanes(p.shape[1]):
            target = _smoothed_target(weights, j, label[i, 0], smoothing)
            total += where(target > 0, target * log(p[i, j]), 0.0)
        summed = lane_sum(total)
        cost[i, 0] = -summed if label[i, 0] >= 0 else 0


@kernel
def smoothed_cross_entropy_gradient(
    part: Part,
    dx: Out,
    add: bool,
    dcost: Array,
    p: Array,
    label: Array,
    weights: Array,
    smoothing: float,
    to_logits: bool,
) -> None:
    for i in thread_range(part, len(p)):
        scale = dcost[i, 0] if label[i, 0] >= 0 else 0
        total = 0.0
        for j in lanes(p.shape[1]):
            total += _smoothed_target(weights, j, label[i, 0], smoothing)
        mass = lane_sum(total)
        for j in lanes(p.shape[1]):
            target = _smoothed_target(weights, j, label[i, 0], smoothing)
            if to_logits:
                store_or_add(dx, i, j, scale * (mass * p[i, j] - target), add)
            else:
                store_or_add(dx, i, j, where(target > 0, -scale * target / p[i, j], 0.0), add)


@kernel
def top_k_error(part: Part, wrong: Out, x: Array, label: Array, k: int) -> None:
    """wrong[i] = whether label[i] is outside the k largest of x[i]. A NaN counts as wrong.

    Of equal values the earlier column ranks higher, as in `top_k`.
    """
    for i in thread_range(part, len(x)):
        target = max(label[i, 0], 0)
        label_value = x[i, target]
        rank = 0
        for j in lanes(x.shape[1]):
            value = x[i, j]
            beats = (value > label_value) | ((value == label_value) & (lane_indices(j) < target))
            rank += where(beats & lane_mask(j), splat(1, value), 0)
        wrong[i, 0] = lane_sum(rank) >= k or label_value != label_value or label[i, 0] < 0


@inline
def _argmax(x: Array, block: BlockSize) -> int:
    """The first largest column. As in `top_k`, a NaN is chosen only if it comes first."""
    largest, negated_column = _max(x, block), -len(x)
    for j in blocks(len(x), block):
        found = where(lane_mask(j) & (x[j] == largest), 0 - lane_indices(j), negated_column)
        negated_column = where(found > negated_column, found, negated_column)
    return -lane_max(negated_column) if x[0] == x[0] else 0


@kernel
def top_1(part: Part, ids: Out, best: Out, x: Array) -> None:
    """`top_k` for k = 1, with no branch to mispredict."""
    for i in thread_range(part, len(x)):
        is_short = x.shape[1] < LONG_ROW
        column = _argmax(x[i], ONE) if is_short else _argmax(x[i], FOUR)
        ids[i, 0], best[i, 0] = column, x[i, column]


@kernel
def top_k(part: Part, ids: Out, best: Out, x: Array) -> None:
    """The k largest values of each row and their columns, by insertion into a sorted list."""
    k = ids.shape[1]
    for i in thread_range(part, len(x)):
        first = 0
        for j in lanes(x.shape[1]):
            if first < k or lane_any(x[i, j] > best[i, k - 1]):
                for column in range(first, min(first + LANES, x.shape[1])):
                    value, at = x[i, column], min(column, k)
                    while at > 0 and value > best[i, at - 1]:
                        if at < k:
                            ids[i, at], best[i, at] = ids[i, at - 1], best[i, at - 1]
                        at -= 1
                    if at < k:
                        ids[i, at], best[i, at] = column, value
            first += LANES
