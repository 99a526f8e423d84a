"""Attention with a warp for each head of each token, whose lanes are the head's columns.

As on the CPU, no scores are stored. Each gradient has one writer, so the scores are recomputed once
for the queries' gradients and once for those of the keys and values.
"""

import math

from paddlish.jit.language import (
    Array,
    Out,
    Part,
    Real,
    inline,
    kernel,
    lane_sum,
    lanes,
    splat,
    thread_range,
)
from paddlish.kernels.cpu.bmm import dot
from paddlish.kernels.cpu.sequence.attention import (
    AttentionSpec,
    Head,
    Operands,
    dropped_out,
    head_of,
    head_rows,
)


@inline
def _own_heads(part: Part, spans: Array, heads: int) -> range:
    """This part's range among the heads of all rows that `spans` cover."""
    return thread_range(part, (spans[len(spans) - 1, 1] - spans[0, 0]) * heads if len(spans) else 0)


@inline
def _locate(at: int, spans: Array, heads: int) -> tuple[int, int, int]:
    """The span, the position in it and the head for an item of `_own_heads`, by binary search."""
    row, low, high = spans[0, 0] + at // heads, 0, len(spans) - 1
    while low < high:
        middle = (low + high) // 2
        if spans[middle, 1] <= row:
            low = middle + 1
        else:
            high = middle
    return low, row - spans[low, 0], at % heads


@inline
def _score(head: Head, query: int, key: int) -> Real:
    return dot(head.q[query], head.k[key]) / math.sqrt(1.0 * head.q.shape[1])


@inline
def _dropout(x: Real, head: Head, query: int, key: int, spec: AttentionSpec) -> Real:
    return dropped_out(x, head, key, splat(query, x), spec) * (1 / (1 - spec.dropout_rate))


@inline
def _score_gradient(
    weight: Real, dy: Array, y: Array, head: Head, query: int, key: int, spec: AttentionSpec
) -> Real:
    """The gradient of q . k, from one row of the output and of its gradient."""
    total = 0.0
    for j in lanes(len(y)):
        total += dy[j] * (_dropout(head.v[key, j], head, query, key, spec) - y[j])
    return weight * lane_sum(total) / math.sqrt(1.0 * len(y))


@kernel
def attention(part: Part, y: Out, log_totals: Out, x: Operands, spec: AttentionSpec) -> None:
    for at in _own_heads(part, x.query_spans, spec.heads):
        span, query, number = _locate(at, x.query_spans, spec.heads)
        head = head_of(x, span, number, spec)
        out = head_rows(y, x.query_spans, span, number, spec.heads)[query]
        for j in lanes(len(out)):
            out[j] = 0.0
        top, total = -math.inf, 0.0
        for key in range(min(len(head.k), query + 1) if spec.causal else len(head.k)):
            score = _score(head, query, key)
            new_top = score if score > top else top
            earlier, weight = total * math.exp(top - new_top), math.exp(score - new_top)
            top, total = new_top, earlier + weight
            for j in lanes(len(out)):
                value = _dropout(head.v[key, j], head, query, key, spec)
                out[j] = out[j] * (earlier / total) + value * (weight / total)
        log_totals[x.query_spans[span, 0] + query, number] = top + math.log(total)


@kernel
def query_gradient(
    part: Part, dq: Out, dy: Array, y: Array, log_totals: Array, x: Operands, spec: AttentionSpec
) -> None:
    for at in _own_heads(part, x.query_spans, spec.heads):
        span, query, number = _locate(at, x.query_spans, spec.heads)
        head = head_of(x, span, number, spec)
        dquery = head_rows(dq, x.query_spans, span, number, spec.heads)[query]
        dout = head_rows(dy, x.query_spans, span, number, spec.heads)[query]
        out = head_rows(y, x.query_spans, span, number, spec.heads)[query]
        log_total = log_totals[x.query_spans[span, 0] + query, number]
        for j in lanes(len(dquery)):
            dquery[j] = 0.0
        for key in range(min(len(head.k), query + 1) if spec.causal else len(head.k)):
            weight = math.exp(_score(head, query, key) - log_total)
            dscore = _score_gradient(weight, dout, out, head, query, key, spec)
            for j in lanes(len(dquery)):
                dquery[j] += head.k[key, j] * dscore


@kernel
def key_gradient(
    part: Part,
    dk: Out,
    dv: Out,
    dy: Array,
    y: Array,
    log_totals: Array,
    x: Operands,
    spec: AttentionSpec,
) -> None:
    for at in _own_heads(part, x.key_spans, spec.heads):
        span, key, number = _locate(at, x.key_spans, spec.heads)
        head = head_of(x, span, number, spec)
        dkey = head_rows(dk, x.key_spans, span, number, spec.heads)[key]
        dvalue = head_rows(dv, x.key_spans, span, number, spec.heads)[key]
        dout = head_rows(dy, x.query_spans, span, number, spec.heads)
        out = head_rows(y, x.query_spans, span, number, spec.heads)
        for j in lanes(len(dkey)):
            dkey[j], dvalue[j] = 0.0, 0.0
        for query in range(key if spec.causal else 0, len(out)):
            log_total = log_totals[x.query_spans[span, 0] + query, number]
            weight = math.exp(_score(head, query, key) - log_total)
            dscore = _score_gradient(weight, dout[query], out[query], head, query, key, spec)
            for j in lanes(len(dkey)):
                dkey[j] += head.q[query, j] * dscore
                dvalue[j] += _dropout(dout[query, j], head, query, key, spec) * weight
