"""Multi-head attention in blocks, with an online softmax, as in FlashAttention.

Only a block of scores exists at a time, and the backward pass recomputes each from the logarithm of
its softmax's denominator. A block is transposed: it has a row for each key and a lane for each
query. So the softmax needs no horizontal sums, and the block is a panel for the GEMM microkernel.
One thread takes all of a head of a sequence, so no sum depends on the number of threads.
"""

import math
from typing import NamedTuple

from paddlish.jit.language import (
    TILE_COLUMNS,
    TILE_ROWS,
    TRANSPOSE_TILE,
    Array,
    Bfloat16,
    BlockSize,
    Out,
    Part,
    Real,
    as_matrix,
    blocks,
    gemm_microkernel,
    inline,
    kernel,
    lane_indices,
    lanes,
    stack_array,
    subroutine,
    transpose_tile,
    where,
)
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.bfloat16 import words_along_rows, words_down_columns
from paddlish.kernels.cpu.bmm import dot
from paddlish.kernels.cpu.ragged import span_length
from paddlish.kernels.cpu.softmax import SOFTMAX_FLOOR
from paddlish.kernels.libm import exp_in_range, log
from paddlish.kernels.rng import random_bits, stream_key

# A panel of queries against a block of keys stays in the L1 cache.
QUERY_BLOCK = 128
KEY_BLOCK = 96
MAX_HEAD_SIZE = 1024
QUERY_SPACE = BlockSize(QUERY_BLOCK * MAX_HEAD_SIZE)
KEY_SPACE = BlockSize(KEY_BLOCK * MAX_HEAD_SIZE)
SCORE_SPACE = BlockSize(KEY_BLOCK * TILE_COLUMNS)
PER_QUERY = BlockSize(QUERY_BLOCK)
PANEL = BlockSize(TILE_COLUMNS)


class Operands(NamedTuple):
    """The inputs of `ops.Attention`, and the step that dropout draws for."""

    q: Array
    k: Array
    v: Array
    query_spans: Array
    key_spans: Array
    span_ids: Array
    step: Array


class AttentionSpec(NamedTuple):
    heads: int
    causal: bool
    dropout_rate: float
    seed: int
    rounding: Bfloat16 | None = None


class Head(NamedTuple):
    """The rows and columns of one head of one sequence."""

    q: Array
    k: Array
    v: Array
    random_key: int


@inline
def head_rows(x: Array, spans: Array, span: int, head: int, heads: int) -> Array:
    size = x.shape[1] // heads
    return x[spans[span, 0] : spans[span, 1], head * size : (head + 1) * size]


@inline
def head_of(x: Operands, span: int, head: int, spec: AttentionSpec) -> Head:
    return Head(
        head_rows(x.q, x.query_spans, span, head, spec.heads),
        head_rows(x.k, x.key_spans, span, head, spec.heads),
        head_rows(x.v, x.key_spans, span, head, spec.heads),
        stream_key(spec.seed, x.step[0], x.span_ids[span, 0]) + head,
    )


@inline
def dropped_out(x: Real, head: Head, key: int, queries: Real, spec: AttentionSpec) -> Real:
    """x, or 0 where dropout removes the weight that these positions of queries give to a key."""
    bits = random_bits(stream_key(head.random_key, 0, key), queries)
    return where(bits < int(spec.dropout_rate * 2.0**32 - 2.0**31), 0.0, x)


@inline
def _head_cost(x: Operands, span: int) -> int:
    return (span_length(x.query_spans, span) + LANES) * (span_length(x.key_spans, span) + LANES)


@subroutine
def _thread_heads(part: Part, x: Operands, heads: int) -> tuple[int, int]:
    """This thread's [start, stop) among the heads of all spans, balanced by their scores."""
    total = 0
    for span in range(len(x.query_spans)):
        total += heads * _head_cost(x, span)
    start = stop = done = 0
    low, high = total * part.number // part.total, total * (part.number + 1) // part.total
    for span in range(len(x.query_spans)):
        cost = _head_cost(x, span)
        for _ in range(heads):
            start += done < low
            stop += done < high
            done += cost
    return start, stop


@subroutine
def _product(
    c: Out, add: bool, a: Array, a_transposed: bool, b: Array, rounding: Bfloat16 | None
) -> None:
    """c (+)= a @ b, for a `b` whose rows can be read in full vectors."""
    if rounding is not None:
        space = stack_array(c, KEY_SPACE)
        if a_transposed:
            a = words_down_columns(space, a[: len(b)], rounding)
        else:
            a = words_along_rows(space, a[: len(c), : len(b)], rounding)
        b = words_down_columns(stack_array(c, KEY_SPACE), b, rounding)
    top = 0
    while top < len(c):
        # A last tile of 1 or 2 rows is bound by FMA latency, so it takes rows from the one before.
        height = 4 if TILE_ROWS < len(c) - top < TILE_ROWS + 3 else TILE_ROWS
        tile, left = c[top : top + height], a[:, top:] if a_transposed else a[top:]
        gemm_microkernel(tile, tile, add, left, a_transposed, b, TILE_COLUMNS, a[:0], rounding)
        top += height


@inline
def _padded(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


@subroutine
def _pack(space: Out, x: Array, scale: float) -> Array:
    """scale * x, with each row padded to full vectors. No result reads the padding."""
    packed = as_matrix(space, len(x), _padded(x.shape[1]))
    for i in range(len(x)):
        for j in lanes(x.shape[1]):
            packed[i, j] = x[i, j] * scale
    return packed


@subroutine
def _transpose(space: Out, packed: Array) -> Array:
    """The transpose of each TILE_COLUMNS packed rows, as one row of the result."""
    rows, width = packed.shape
    panels = as_matrix(space, QUERY_BLOCK // TILE_COLUMNS, width * TILE_COLUMNS)
    for top in range(0, rows, TRANSPOSE_TILE):
        panel = as_matrix(panels[top // TILE_COLUMNS], width, TILE_COLUMNS)
        for left in range(0, width, TRANSPOSE_TILE):
            transpose_tile(panel[left:, top % TILE_COLUMNS :], packed[top:, left:])
    return panels


@inline
def _scale_rows(y: Array, scales: Array) -> None:
    for i in range(len(y)):
        for j in lanes(y.shape[1]):
            y[i, j] *= scales[i]


@subroutine
def _clear(y: Out) -> None:
    for i in range(len(y)):
        for j in lanes(y.shape[1]):
            y[i, j] = 0.0


@inline
def _times_panel(
    space: Array, keys: Array, panels: Array, top: int, queries: int, spec: AttentionSpec
) -> Array:
    """A block of `keys` times the transpose of `queries` packed rows, from the row `top` on."""
    block = as_matrix(space, len(keys), TILE_COLUMNS)
    panel = as_matrix(panels[top // TILE_COLUMNS], keys.shape[1], TILE_COLUMNS)
    _product(block[:, : _padded(queries)], False, keys, False, panel, spec.rounding)
    return block


@inline
def _hide_later_keys(scores: Array, first_query: int, first_key: int) -> None:
    for i in range(max(0, first_query - first_key + 1), len(scores)):
        for j in blocks(TILE_COLUMNS, PANEL):
            is_later = lane_indices(j) < first_key + i - first_query
            scores[i, j] = where(is_later, -math.inf, scores[i, j])


@inline
def _weight(x: Real) -> Real:
    """exp(x) for a score less its maximum, and exactly 0 for a hidden key."""
    return where(x < SOFTMAX_FLOOR, 0.0, exp_in_range(x))


@inline
def _online_softmax(scores: Array, maxima: Array, totals: Array, corrections: Array) -> None:
    """Turn scores into exp(score - maximum), and update each query's running maximum and total.

    `corrections` get the factors that bring sums over earlier keys to the new maxima.
    """
    for left in range(0, len(maxima), LANES):
        for j in lanes(LANES):
            top = maxima[j + left]
            for i in range(len(scores)):
                top = where(scores[i, j + left] > top, scores[i, j + left], top)
            correction = _weight(maxima[j + left] - top)
            total = 0.0
            for i in range(len(scores)):
                weight = _weight(scores[i, j + left] - top)
                scores[i, j + left] = weight
                total += weight
            maxima[j + left], corrections[j + left] = top, correction
            totals[j + left] = totals[j + left] * correction + total


@inline
def _visible_keys(head: Head, query_stop: int, spec: AttentionSpec) -> int:
    """How many keys the queries before `query_stop` see."""
    return min(len(head.k), query_stop) if spec.causal else len(head.k)


@inline
def _attend(y: Array, log_totals: Array, head: Head, first: int, spec: AttentionSpec) -> None:
    """The output of the block of queries from position `first` on."""
    count = len(y)
    maxima, totals = stack_array(y, PER_QUERY), stack_array(y, PER_QUERY)
    factors, score_space = stack_array(y, PER_QUERY), stack_array(y, SCORE_SPACE)
    packed = _pack(stack_array(y, QUERY_SPACE), head.q[first:][:count], 1 / math.sqrt(y.shape[1]))
    panels = _transpose(stack_array(y, QUERY_SPACE), packed)
    padded = _padded(count)
    for j in lanes(padded):
        maxima[j], totals[j] = -math.inf, 0.0
    for first_key in range(0, _visible_keys(head, first + count, spec), KEY_BLOCK):
        values = _pack(stack_array(y, KEY_SPACE), head.v[first_key:][:KEY_BLOCK], 1.0)
        for top in range(0, count, TILE_COLUMNS):
            out, query = y[top:][:TILE_COLUMNS], first + top
            visible = min(KEY_BLOCK, _visible_keys(head, query + len(out), spec) - first_key)
            if visible <= 0:
                continue
            scores = _times_panel(
                score_space, head.k[first_key:][:visible], panels, top, len(out), spec
            )
            if spec.causal:
                _hide_later_keys(scores, query, first_key)
            _online_softmax(scores, maxima[top:padded][:TILE_COLUMNS], totals[top:], factors)
            for i in range(visible if spec.dropout_rate else 0):
                for j in blocks(TILE_COLUMNS, PANEL):
                    queries = lane_indices(j) + query
                    scores[i, j] = dropped_out(scores[i, j], head, first_key + i, queries, spec)
            if first_key:
                _scale_rows(out, factors)
            _product(out, first_key > 0, scores, True, values[:visible], spec.rounding)
    for j in lanes(padded):
        factors[j] = 1 / (totals[j] * (1 - spec.dropout_rate))
        maxima[j] += log(totals[j])
    _scale_rows(y, factors)
    for i in range(count):
        log_totals[i, 0] = maxima[i]


@kernel
def attention(part: Part, y: Out, log_totals: Out, x: Operands, spec: AttentionSpec) -> None:
    """`log_totals` gets the log-sum-exp of each query's scores, in a column for each head."""
    start, stop = _thread_heads(part, x, spec.heads)
    for at in range(start, stop):
        span, number = at // spec.heads, at % spec.heads
        head = head_of(x, span, number, spec)
        out = head_rows(y, x.query_spans, span, number, spec.heads)
        logs = head_rows(log_totals, x.query_spans, span, number, spec.heads)
        if len(head.k) == 0:
            _clear(out)
            continue
        for first in range(0, len(out), QUERY_BLOCK):
            _attend(out[first:][:QUERY_BLOCK], logs[first:], head, first, spec)


@inline
def _softmax_gradient(
    scores: Array,
    dscores: Array,
    log_totals: Array,
    means: Array,
    head: Head,
    first_query: int,
    first_key: int,
    spec: AttentionSpec,
) -> None:
    """Turn `scores` into the weights after dropout, and their gradients into the scores'."""
    for left in range(0, len(means), LANES):
        for j in lanes(LANES):
            log_total, mean = log_totals[j + left], means[j + left]
            queries = lane_indices(j) + (first_query + left)
            for i in range(len(scores)):
                weight = kept = _weight(scores[i, j + left] - log_total)
                if spec.dropout_rate:
                    kept = dropped_out(weight, head, first_key + i, queries, spec)
                scores[i, j + left] = kept
                dscores[i, j + left] = kept * dscores[i, j + left] - weight * mean


@inline
def _attend_gradient(
    grad: Head, dy: Array, y: Array, log_totals: Array, head: Head, first: int, spec: AttentionSpec
) -> None:
    """Add to `grad` what comes from the block of queries from position `first` on."""
    count, scale = len(dy), 1 / math.sqrt(y.shape[1])
    logs, means = stack_array(y, PER_QUERY), stack_array(y, PER_QUERY)
    score_space, dscore_space = stack_array(y, SCORE_SPACE), stack_array(y, SCORE_SPACE)
    queries = _pack(stack_array(y, QUERY_SPACE), head.q[first:][:count], scale)
    douts = _pack(stack_array(y, QUERY_SPACE), dy, 1 / (1 - spec.dropout_rate))
    query_panels = _transpose(stack_array(y, QUERY_SPACE), queries)
    dout_panels = _transpose(stack_array(y, QUERY_SPACE), douts)
    for i in range(count):
        logs[i], means[i] = log_totals[i, 0], dot(dy[i], y[i])
    for first_key in range(0, _visible_keys(head, first + count, spec), KEY_BLOCK):
        keys = _pack(stack_array(y, KEY_SPACE), head.k[first_key:][:KEY_BLOCK], scale)
        for top in range(0, count, TILE_COLUMNS):
            height, query = min(TILE_COLUMNS, count - top), first + top
            visible = min(KEY_BLOCK, _visible_keys(head, query + height, spec) - first_key)
            if visible <= 0:
                continue
            block = slice(first_key, first_key + visible)
            scores = _times_panel(score_space, head.k[block], query_panels, top, height, spec)
            dscores = _times_panel(dscore_space, head.v[block], dout_panels, top, height, spec)
            if spec.causal:
                _hide_later_keys(scores, query, first_key)
            own_means = means[top:][: _padded(height)]
            _softmax_gradient(scores, dscores, logs[top:], own_means, head, query, first_key, spec)
            _product(grad.v[block], True, scores, False, douts[top:][:height], spec.rounding)
            _product(grad.k[block], True, dscores, False, queries[top:][:height], spec.rounding)
            _product(grad.q[query:][:height], True, dscores, True, keys[:visible], spec.rounding)


@kernel
def attention_gradient(
    part: Part,
    dq: Out,
    dk: Out,
    dv: Out,
    dy: Array,
    y: Array,
    log_totals: Array,
    x: Operands,
    spec: AttentionSpec,
) -> None:
    """With p the weights: dv = p.T @ dy, and the scores' gradient is p * (dy @ v.T - dy . y)."""
    start, stop = _thread_heads(part, x, spec.heads)
    gradients = Operands(dq, dk, dv, x.query_spans, x.key_spans, x.span_ids, x.step)
    for at in range(start, stop):
        span, number = at // spec.heads, at % spec.heads
        head, grad = head_of(x, span, number, spec), head_of(gradients, span, number, spec)
        dout = head_rows(dy, x.query_spans, span, number, spec.heads)
        out = head_rows(y, x.query_spans, span, number, spec.heads)
        logs = head_rows(log_totals, x.query_spans, span, number, spec.heads)
        _clear(grad.q)
        _clear(grad.k)
        _clear(grad.v)
        for first in range(0, len(out), QUERY_BLOCK):
            block = dout[first:][:QUERY_BLOCK]
            _attend_gradient(grad, block, out[first:], logs[first:], head, first, spec)
