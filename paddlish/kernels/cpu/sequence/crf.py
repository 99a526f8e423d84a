"""A linear-chain CRF: the cost, its gradient and the best path.

The forward scores are kept as logs whose largest is 0, so no length can overflow them. A step sums
them as a plain product with exp(move). That loses only terms below 1e-38, so it is exact wherever
the sum reaches FAINT; the rare tag whose sum does not is summed again in logs.

All but `x`, `dx` and `dw` are padded to whole blocks of tags.
"""

import math
from typing import NamedTuple

from paddlish.jit.language import (
    Array,
    Block,
    Part,
    Real,
    any_lane,
    blocks,
    column_numbers,
    inline,
    inside,
    kernel,
    lane_max,
    lane_sum,
    share,
    subroutine,
    where,
)
from paddlish.kernels.cpu.elementwise import put
from paddlish.kernels.libm import at_least, exp, log

BLOCK = 32
TAGS = Block(BLOCK)
FAINT = 1e-20
START, END, MOVES = range(3)
"""The rows of the parameter."""


class Chain(NamedTuple):
    """The parameter, in the forms that the steps read."""

    ends: Array
    """Its rows START and END."""
    moves_to: Array
    """[j, i] is move[i, j]."""
    peaks: Array
    """[0, j] is the best move to j."""
    factors: Array
    """[i, j] is exp(move[i, j] - peaks[0, j])."""
    factors_to: Array
    """Their transpose."""


class Trail(NamedTuple):
    """What the forward pass leaves for each token."""

    logs: Array
    weights: Array
    """exp(logs)."""
    sums: Array
    """weights @ factors: what reaches each tag of the next token."""


@inline
def _pad(padded: Array, row: Array, filler: float) -> None:
    for block in range(len(padded) // BLOCK):
        first = block * BLOCK
        for j in blocks(len(row) - first if len(row) < first + BLOCK else BLOCK, TAGS):
            value = where(inside(j), row[j + first], filler)
            for whole in blocks(BLOCK, TAGS):
                padded[whole + first] = value


@inline
def _largest(row: Array) -> Real:
    top = -math.inf
    for j in blocks(len(row), TAGS):
        top = where(row[j] > top, row[j], top)
    return lane_max(top)


@inline
def _product(y: Array, x: Array, matrix: Array) -> None:
    for j in blocks(len(y), TAGS):
        total = 0.0
        for i in range(len(matrix)):
            total += x[i] * matrix[i, j]
        y[j] = total


@inline
def _any_faint(sums: Array) -> bool:
    found = False
    for j in blocks(len(sums), TAGS):
        found |= any_lane(sums[j] < FAINT)
    return found


@subroutine
def _log_sum(a: Array, b: Array) -> tuple[Real, Real]:
    """(top, total), where the sum of exp(a + b) is exp(top) * total."""
    tops = -math.inf
    for j in blocks(len(a), TAGS):
        tops = where(a[j] + b[j] > tops, a[j] + b[j], tops)
    top, total = lane_max(tops), 0.0
    for j in blocks(len(a), TAGS):
        total += exp(a[j] + b[j] - top)
    return top, lane_sum(total)


@subroutine
def _add_softmax(y: Array, scale: Real, a: Array, b: Array) -> None:
    """y += scale * softmax(a + b)."""
    top, total = _log_sum(a, b)
    for j in blocks(len(a), TAGS):
        y[j] += exp(a[j] + b[j] - top) * (scale / total)


@kernel
def pad_rows(part: Part, padded: Array, w: Array) -> None:
    for i in share(part, len(w)):
        _pad(padded[i], w[i], 0.0)


@kernel
def prepare(part: Part, peaks: Array, factors: Array, moves: Array) -> None:
    """`moves` is padded with zeros, so a tag that does not exist is never faint."""
    for block in share(part, moves.shape[1] // BLOCK):
        for lane in blocks(BLOCK, TAGS):
            j, top = lane + block * BLOCK, -math.inf
            for i in range(len(moves)):
                top = where(moves[i, j] > top, moves[i, j], top)
            peaks[0, j] = top
            for i in range(len(moves)):
                factors[i, j] = exp(moves[i, j] - top)


@inline
def _advance(logs: Array, before: Array, sums: Array, chain: Chain) -> None:
    """Add to a token's own scores the log of all that reaches each tag."""
    for j in blocks(len(logs), TAGS):
        reached = log(at_least(sums[j], FAINT)) + chain.peaks[0, j]
        logs[j] += where(sums[j] < FAINT, 0.0, reached)
    if _any_faint(sums):
        for tag in range(len(chain.moves_to)):
            if sums[tag] < FAINT:
                top, total = _log_sum(before, chain.moves_to[tag])
                logs[tag] += top + math.log(total)


@kernel
def cost(
    part: Part, y: Array, x: Array, spans: Array, label: Array, chain: Chain, trail: Trail
) -> int:
    """Returns the number, plus one, of a sequence with a token that has no label."""
    logs, weights, sums = trail.logs, trail.weights, trail.sums
    for s in share(part, len(spans)):
        first, stop = spans[s, 0], spans[s, 1]
        total = 0.0
        for t in range(first, stop):
            tag = label[t, 0]
            if tag < 0:
                return s + 1
            _pad(logs[t], x[t], -math.inf)
            if t == first:
                total -= chain.ends[START, tag]
                for j in blocks(logs.shape[1], TAGS):
                    logs[t, j] += chain.ends[START, j]
            else:
                total -= chain.moves_to[tag, label[t - 1, 0]]
                _advance(logs[t], logs[t - 1], sums[t - 1], chain)
            top = _largest(logs[t])
            total = total + top - x[t, tag]
            for j in blocks(logs.shape[1], TAGS):
                logs[t, j] -= top
                weights[t, j] = exp(logs[t, j])
            _product(sums[t], weights[t], chain.factors)
        if first < stop:
            top, rest = _log_sum(logs[stop - 1], chain.ends[END])
            total = total + top + math.log(rest) - chain.ends[END, label[stop - 1, 0]]
        y[s, 0] = total
    return 0


@inline
def _retreat(
    belief: Array, ratios: Array, later: Array, t: int, chain: Chain, trail: Trail
) -> None:
    """The probability of each tag at token `t`, from those of the token after it."""
    sums = trail.sums[t]
    for j in blocks(len(sums), TAGS):
        ratios[j] = where(sums[j] < FAINT, 0.0, later[j] / sums[j])
    _product(belief, ratios, chain.factors_to)
    for j in blocks(len(sums), TAGS):
        belief[j] *= trail.weights[t, j]
    if _any_faint(sums):
        for tag in range(len(chain.moves_to)):
            if sums[tag] < FAINT and later[tag] > 0:
                _add_softmax(belief, later[tag], trail.logs[t], chain.moves_to[tag])


@kernel
def input_gradient(
    part: Part,
    dx: Array,
    add: bool,
    beliefs: Array,
    ratios: Array,
    dy: Array,
    spans: Array,
    label: Array,
    chain: Chain,
    trail: Trail,
) -> None:
    """dx = dy * (belief - 1 at the label), where a belief is a tag's probability over all paths.

    `ratios` gets dy times the next token's beliefs over `trail.sums`, for `weight_gradient`.
    """
    width = beliefs.shape[1]
    for s in share(part, len(spans)):
        first, stop = spans[s, 0], spans[s, 1]
        for back in range(stop - first):
            t = stop - 1 - back
            if back:
                _retreat(beliefs[t], ratios[t], beliefs[t + 1], t, chain, trail)
            else:
                for j in blocks(width, TAGS):
                    beliefs[t, j] = ratios[t, j] = 0.0
                _add_softmax(beliefs[t], 1.0, trail.logs[t], chain.ends[END])
            total = 0.0
            for j in blocks(width, TAGS):
                total += beliefs[t, j]
            correction = 1.0 / lane_sum(total)  # Or rounding would build up along the sequence.
            for j in blocks(width, TAGS):
                beliefs[t, j] *= correction
                ratios[t, j] *= dy[s, 0]
        for t in range(first, stop):
            for j in blocks(dx.shape[1], TAGS):
                is_label = column_numbers(j) == label[t, 0]
                put(dx, t, j, dy[s, 0] * where(is_label, beliefs[t, j] - 1, beliefs[t, j]), add)


@kernel
def weight_gradient(
    part: Part,
    dw: Array,
    add: bool,
    flows: Array,
    beliefs: Array,
    dy: Array,
    spans: Array,
    label: Array,
    chain: Chain,
    trail: Trail,
) -> None:
    """Expected counts less the label's. `flows` comes as ratios.T @ weights, and is used up."""
    tags = dw.shape[1]
    mine = share(part, tags)
    for tag in mine:
        for j in blocks(flows.shape[1], TAGS):
            flows[tag, j] *= chain.factors_to[tag, j]
        if not add:
            dw[START, tag] = dw[END, tag] = 0
    for s in range(len(spans)):
        first, stop, scale = spans[s, 0], spans[s, 1], dy[s, 0]
        if first < stop:
            for tag in mine:
                dw[START, tag] += scale * (beliefs[first, tag] - (label[first, 0] == tag))
                dw[END, tag] += scale * (beliefs[stop - 1, tag] - (label[stop - 1, 0] == tag))
        for t in range(first, stop - 1):
            if mine.start <= label[t + 1, 0] < mine.stop:
                flows[label[t + 1, 0], label[t, 0]] -= scale
            if _any_faint(trail.sums[t]):
                for tag in mine:
                    if trail.sums[t, tag] < FAINT and beliefs[t + 1, tag] > 0:
                        flow = scale * beliefs[t + 1, tag]
                        _add_softmax(flows[tag], flow, trail.logs[t], chain.moves_to[tag])
    for i in range(tags):
        for tag in mine:
            dw[MOVES + i, tag] = flows[tag, i] + (dw[MOVES + i, tag] if add else 0)


@inline
def _best_tag(scores: Array, onward: Array) -> int:
    """The lowest tag with the largest sum of the two. It has no branch to mispredict."""
    tops, firsts = -math.inf, 0
    for j in blocks(len(scores), TAGS):
        is_better = scores[j] + onward[j] > tops
        tops = where(is_better, scores[j] + onward[j], tops)
        firsts = where(is_better, column_numbers(j), firsts)
    from_end = where(tops == lane_max(tops), len(scores) - firsts, 0)
    return int(len(scores) - lane_max(from_end))


@kernel
def best_path(
    part: Part, path: Array, scores: Array, x: Array, spans: Array, w: Array, moves_to: Array
) -> None:
    """Viterbi. Only the tags on the path need a predecessor, so those are found on the way back."""
    for s in share(part, len(spans)):
        first, stop = spans[s, 0], spans[s, 1]
        for t in range(first, stop):
            _pad(scores[t], x[t], -math.inf)
            for j in blocks(scores.shape[1], TAGS):
                if t == first:
                    top = w[START, j]
                else:
                    top = scores[t - 1, 0] + w[MOVES, j]
                    for i in range(1, x.shape[1]):
                        score = scores[t - 1, i] + w[MOVES + i, j]
                        top = where(score > top, score, top)
                scores[t, j] += top
            largest = _largest(scores[t])  # Large totals would round small differences away.
            for j in blocks(scores.shape[1], TAGS):
                scores[t, j] -= largest
        tag = 0
        for back in range(stop - first):
            t = stop - 1 - back
            path[t, 0] = tag = _best_tag(scores[t], moves_to[tag] if back else w[END])
