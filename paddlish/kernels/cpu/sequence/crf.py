"""A linear-chain CRF: the forward-backward algorithm, and Viterbi decoding.

The forward variables (alpha) are kept as logs whose largest is 0, so no length can overflow them. A
step sums them as a plain matrix-vector product with exp(transition). That loses only terms below
1e-38, so it is exact wherever the sum reaches TINY; the rare tag whose sum does not is summed again
by log-sum-exp.

All but `x`, `dx` and `dw` are padded to full blocks of tags.
"""

import math
from typing import NamedTuple

from paddlish.jit.language import (
    Array,
    BlockSize,
    Mutable,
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
    subroutine,
    thread_range,
    where,
)
from paddlish.kernels.cpu.elementwise import store_or_add
from paddlish.kernels.libm import at_least, exp, log

BLOCK = 32
TAGS = BlockSize(BLOCK)
TINY = 1e-20
START, END, TRANSITIONS = range(3)
"""The rows of the parameter."""


class CrfParameters(NamedTuple):
    """The parameter, in the forms that the steps read."""

    boundaries: Array
    """Its rows START and END."""
    transitions_to: Array
    """[j, i] is transition[i, j]."""
    max_transition: Array
    """[0, j] is the largest transition to j."""
    exp_transitions: Array
    """[i, j] is exp(transition[i, j] - max_transition[0, j])."""
    exp_transitions_to: Array
    """Their transpose."""


class ForwardState(NamedTuple):
    """What the forward pass saves for each token."""

    log_alpha: Out
    alpha: Out
    """exp(log_alpha)."""
    incoming: Out
    """alpha @ exp_transitions: the mass that reaches each tag of the next token."""


@inline
def _pad(padded: Array, row: Array, fill: float) -> None:
    for block in range(len(padded) // BLOCK):
        first = block * BLOCK
        for j in blocks(len(row) - first if len(row) < first + BLOCK else BLOCK, TAGS):
            value = where(lane_mask(j), row[j + first], fill)
            for lane in blocks(BLOCK, TAGS):
                padded[lane + first] = value


@inline
def _max(row: Array) -> Real:
    top = -math.inf
    for j in blocks(len(row), TAGS):
        top = where(row[j] > top, row[j], top)
    return lane_max(top)


@inline
def _vecmat(y: Array, x: Array, matrix: Array) -> None:
    for j in blocks(len(y), TAGS):
        total = 0.0
        for i in range(len(matrix)):
            total += x[i] * matrix[i, j]
        y[j] = total


@inline
def _any_tiny(incoming: Array) -> bool:
    found = False
    for j in blocks(len(incoming), TAGS):
        found |= lane_any(incoming[j] < TINY)
    return found


@subroutine
def _log_sum_exp(a: Array, b: Array) -> tuple[Real, Real]:
    """(top, total), where the sum of exp(a + b) is exp(top) * total."""
    tops = -math.inf
    for j in blocks(len(a), TAGS):
        tops = where(a[j] + b[j] > tops, a[j] + b[j], tops)
    top, total = lane_max(tops), 0.0
    for j in blocks(len(a), TAGS):
        total += exp(a[j] + b[j] - top)
    return top, lane_sum(total)


@subroutine
def _add_softmax(y: Out, scale: Real, a: Array, b: Array) -> None:
    """y += scale * softmax(a + b)."""
    top, total = _log_sum_exp(a, b)
    for j in blocks(len(a), TAGS):
        y[j] += exp(a[j] + b[j] - top) * (scale / total)


@kernel
def pad_rows(part: Part, padded: Out, w: Array) -> None:
    for i in thread_range(part, len(w)):
        _pad(padded[i], w[i], 0.0)


@kernel
def prepare(part: Part, max_transition: Out, exp_transitions: Out, transitions: Array) -> None:
    """Fill in `CrfParameters`. The padding of `transitions` is 0, so its sums are never tiny."""
    for block in thread_range(part, transitions.shape[1] // BLOCK):
        for lane in blocks(BLOCK, TAGS):
            j, top = lane + block * BLOCK, -math.inf
            for i in range(len(transitions)):
                top = where(transitions[i, j] > top, transitions[i, j], top)
            max_transition[0, j] = top
            for i in range(len(transitions)):
                exp_transitions[i, j] = exp(transitions[i, j] - top)


@inline
def _forward_step(
    log_alpha: Array, previous: Array, incoming: Array, params: CrfParameters
) -> None:
    """Add to a token's emission scores the log of the mass that reaches each tag."""
    for j in blocks(len(log_alpha), TAGS):
        reached = log(at_least(incoming[j], TINY)) + params.max_transition[0, j]
        log_alpha[j] += where(incoming[j] < TINY, 0.0, reached)
    if _any_tiny(incoming):
        for tag in range(len(params.transitions_to)):
            if incoming[tag] < TINY:
                top, total = _log_sum_exp(previous, params.transitions_to[tag])
                log_alpha[tag] += top + math.log(total)


@kernel
def cost(
    part: Part,
    y: Out,
    x: Array,
    spans: Array,
    label: Array,
    params: CrfParameters,
    state: Mutable[ForwardState],
) -> int:
    """y[s] = the negative log-likelihood of sequence s's labels.

    Returns the number, plus one, of a sequence with a token that has no label.
    """
    log_alpha, alpha, incoming = state.log_alpha, state.alpha, state.incoming
    for s in thread_range(part, len(spans)):
        first, stop = spans[s, 0], spans[s, 1]
        total = 0.0
        for t in range(first, stop):
            tag = label[t, 0]
            if tag < 0:
                return s + 1
            _pad(log_alpha[t], x[t], -math.inf)
            if t == first:
                total -= params.boundaries[START, tag]
                for j in blocks(log_alpha.shape[1], TAGS):
                    log_alpha[t, j] += params.boundaries[START, j]
            else:
                total -= params.transitions_to[tag, label[t - 1, 0]]
                _forward_step(log_alpha[t], log_alpha[t - 1], incoming[t - 1], params)
            top = _max(log_alpha[t])
            total = total + top - x[t, tag]
            for j in blocks(log_alpha.shape[1], TAGS):
                log_alpha[t, j] -= top
                alpha[t, j] = exp(log_alpha[t, j])
            _vecmat(incoming[t], alpha[t], params.exp_transitions)
        if first < stop:
            top, rest = _log_sum_exp(log_alpha[stop - 1], params.boundaries[END])
            total = total + top + math.log(rest) - params.boundaries[END, label[stop - 1, 0]]
        y[s, 0] = total
    return 0


@inline
def _backward_step(
    marginal: Array,
    ratios: Array,
    next_marginal: Array,
    t: int,
    params: CrfParameters,
    state: ForwardState,
) -> None:
    """The marginal probability of each tag at token `t`, from those of the token after it."""
    incoming = state.incoming[t]
    for j in blocks(len(incoming), TAGS):
        ratios[j] = where(incoming[j] < TINY, 0.0, next_marginal[j] / incoming[j])
    _vecmat(marginal, ratios, params.exp_transitions_to)
    for j in blocks(len(incoming), TAGS):
        marginal[j] *= state.alpha[t, j]
    if _any_tiny(incoming):
        for tag in range(len(params.transitions_to)):
            if incoming[tag] < TINY and next_marginal[tag] > 0:
                _add_softmax(
                    marginal, next_marginal[tag], state.log_alpha[t], params.transitions_to[tag]
                )


@kernel
def input_gradient(
    part: Part,
    dx: Out,
    add: bool,
    marginals: Out,
    ratios: Out,
    dy: Array,
    spans: Array,
    label: Array,
    params: CrfParameters,
    state: ForwardState,
) -> None:
    """dx = dy * (marginal - 1 at the label), where a marginal is a tag's posterior probability.

    `ratios` gets dy times the next token's marginals over `state.incoming`, for `weight_gradient`.
    """
    width = marginals.shape[1]
    for s in thread_range(part, len(spans)):
        first, stop = spans[s, 0], spans[s, 1]
        for back in range(stop - first):
            t = stop - 1 - back
            if back:
                _backward_step(marginals[t], ratios[t], marginals[t + 1], t, params, state)
            else:
                for j in blocks(width, TAGS):
                    marginals[t, j] = ratios[t, j] = 0.0
                _add_softmax(marginals[t], 1.0, state.log_alpha[t], params.boundaries[END])
            total = 0.0
            for j in blocks(width, TAGS):
                total += marginals[t, j]
            correction = 1.0 / lane_sum(total)  # Or rounding would build up along the sequence.
            for j in blocks(width, TAGS):
                marginals[t, j] *= correction
                ratios[t, j] *= dy[s, 0]
        for t in range(first, stop):
            for j in blocks(dx.shape[1], TAGS):
                is_label = lane_indices(j) == label[t, 0]
                store_or_add(
                    dx, t, j, dy[s, 0] * where(is_label, marginals[t, j] - 1, marginals[t, j]), add
                )


@kernel
def weight_gradient(
    part: Part,
    dw: Out,
    add: bool,
    counts: Out,
    marginals: Array,
    dy: Array,
    spans: Array,
    label: Array,
    params: CrfParameters,
    state: ForwardState,
) -> None:
    """dw = expected - observed counts. `counts` comes as ratios.T @ alpha, and is overwritten."""
    tags = dw.shape[1]
    own_tags = thread_range(part, tags)
    for tag in own_tags:
        for j in blocks(counts.shape[1], TAGS):
            counts[tag, j] *= params.exp_transitions_to[tag, j]
        if not add:
            dw[START, tag] = dw[END, tag] = 0
    for s in range(len(spans)):
        first, stop, scale = spans[s, 0], spans[s, 1], dy[s, 0]
        if first < stop:
            for tag in own_tags:
                dw[START, tag] += scale * (marginals[first, tag] - (label[first, 0] == tag))
                dw[END, tag] += scale * (marginals[stop - 1, tag] - (label[stop - 1, 0] == tag))
        for t in range(first, stop - 1):
            if own_tags.start <= label[t + 1, 0] < own_tags.stop:
                counts[label[t + 1, 0], label[t, 0]] -= scale
            if _any_tiny(state.incoming[t]):
                for tag in own_tags:
                    if state.incoming[t, tag] < TINY and marginals[t + 1, tag] > 0:
                        count = scale * marginals[t + 1, tag]
                        _add_softmax(
                            counts[tag], count, state.log_alpha[t], params.transitions_to[tag]
                        )
    for i in range(tags):
        for tag in own_tags:
            dw[TRANSITIONS + i, tag] = counts[tag, i] + (dw[TRANSITIONS + i, tag] if add else 0)


@inline
def _best_tag(scores: Array, outgoing: Array) -> int:
    """The lowest tag with the largest sum of the two. It has no branch to mispredict."""
    tops, firsts = -math.inf, 0
    for j in blocks(len(scores), TAGS):
        is_better = scores[j] + outgoing[j] > tops
        tops = where(is_better, scores[j] + outgoing[j], tops)
        firsts = where(is_better, lane_indices(j), firsts)
    from_end = where(tops == lane_max(tops), len(scores) - firsts, 0)
    return int(len(scores) - lane_max(from_end))


@kernel
def viterbi(
    part: Part, path: Out, scores: Out, x: Array, spans: Array, w: Array, transitions_to: Array
) -> None:
    """Viterbi decoding without backpointers: predecessors are found only along the best path."""
    for s in thread_range(part, len(spans)):
        first, stop = spans[s, 0], spans[s, 1]
        for t in range(first, stop):
            _pad(scores[t], x[t], -math.inf)
            for j in blocks(scores.shape[1], TAGS):
                if t == first:
                    top = w[START, j]
                else:
                    top = scores[t - 1, 0] + w[TRANSITIONS, j]
                    for i in range(1, x.shape[1]):
                        score = scores[t - 1, i] + w[TRANSITIONS + i, j]
                        top = where(score > top, score, top)
                scores[t, j] += top
            largest = _max(scores[t])  # Large totals would round small differences away.
            for j in blocks(scores.shape[1], TAGS):
                scores[t, j] -= largest
        tag = 0
        for back in range(stop - first):
            t = stop - 1 - back
            path[t, 0] = tag = _best_tag(scores[t], transitions_to[tag] if back else w[END])
