"""Connectionist temporal classification (CTC): the cost of a label over all its alignments.

After each frame, an alignment is on the blank before symbol k or on symbol k itself. Those states'
probabilities lie too far apart for a common scale, and log space would cost an exp and a log for
each. So each is a mantissa with its own exponent, which keeps full precision at any length.

The forward pass records which fraction of each sum came from which predecessor. The states'
posterior probabilities then follow backwards from those fractions alone.
"""

import math

from paddlish.jit.language import (
    Array,
    Height,
    Out,
    Part,
    Real,
    as_matrix,
    binary_exponent,
    inline,
    kernel,
    lane_any,
    lane_sum,
    lanes,
    power_of_two,
    subroutine,
    thread_range,
    where,
)
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.elementwise import store_or_add
from paddlish.kernels.cpu.extents import set_height
from paddlish.kernels.cpu.ragged import span_length
from paddlish.kernels.libm import LOG2_E

ZERO_EXPONENT = -1e30
"""The exponent of a probability of 0."""
NEGLIGIBLE = -100.0
"""A term this many binary places below another adds nothing to it."""
TINY = 1e-26
"""A softmax gives no probability much below this, however low the logit."""

# The rows of a sequence's workspace. A state takes two, for its mantissas and its exponents, and
# symbols alternate between two such pairs. Symbol k lies in column k + 1, after one that is empty.
BLANKS, SYMBOLS, EMITTED, MAY_SKIP, FRACTIONS = 0, 2, 6, 8, 9


@inline
def _width(symbols: int, vector: int) -> int:
    return (symbols // vector + 2) * vector


@kernel
def size_workspaces(
    extent: Height, spans: Array, label_spans: Array, threads: int, vector: int
) -> int:
    """Size `extent` for the largest workspace, once for each thread that can get a sequence."""
    size = 0
    for s in range(len(spans)):
        frames, symbols = span_length(spans, s), span_length(label_spans, s)
        if symbols <= frames:
            size = max(size, (FRACTIONS + 2 * frames) * _width(symbols, vector))
    return set_height(extent, size * min(threads, len(spans)))


@inline
def _normalise(mantissa: Real, exponent: Real) -> tuple[Real, Real]:
    shift = binary_exponent(abs(mantissa))
    scaled = where(mantissa < 0, math.nan, mantissa * power_of_two(-shift))
    return scaled, where(mantissa == 0, ZERO_EXPONENT, exponent + shift)


@inline
def _add(a: Real, a_exponent: Real, b: Real, b_exponent: Real) -> tuple[Real, Real, Real]:
    """The mantissa and the exponent of a + b, and the fraction of a in it."""
    gap = -abs(a_exponent - b_exponent)
    scale = where(gap < NEGLIGIBLE, 0.0, power_of_two(gap))
    a_is_larger = a_exponent > b_exponent
    left = where(a_is_larger, a, a * scale)
    total = left + where(a_is_larger, b * scale, b)
    return total, where(a_is_larger, a_exponent, b_exponent), where(total > 0, left / total, 0.0)


@subroutine
def _recompute_tiny(workspace: Out, p: Array, logits: Array, label: Array, blank: int) -> None:
    """Recompute from the logits the emission probabilities that are too small for `p`."""
    best = 0
    for column in range(len(p)):
        best = column if p[column] > p[best] else best
    log_total = logits[best] - math.log(p[best] + 0.0)
    for k in range(len(label) + 1):
        column = label[k - 1, 0] if k else blank
        if p[column] < TINY:
            power = (logits[column] - log_total) * LOG2_E
            is_possible = power > ZERO_EXPONENT
            exponent = power // 1 if is_possible else ZERO_EXPONENT
            workspace[EMITTED, k] = math.exp((power - exponent) / LOG2_E) if is_possible else 0
            workspace[EMITTED + 1, k] = exponent


@inline
def _load_emissions(
    workspace: Array, p: Array, logits: Array, t: int, label: Array, blank: int
) -> None:
    """Fetch frame `t`'s probability of each symbol, and the blank's into the empty column."""
    workspace[EMITTED, 0] = lowest = p[t, blank]
    for k in range(len(label)):
        workspace[EMITTED, k + 1] = value = p[t, label[k, 0]]
        lowest = min(lowest, value)
    for j in lanes(workspace.shape[1]):
        workspace[EMITTED, j], workspace[EMITTED + 1, j] = _normalise(workspace[EMITTED, j], 0.0)
    if logits is not None and lowest < TINY:
        _recompute_tiny(workspace, p[t], logits[t], label, blank)


@inline
def _forward_step(workspace: Array, t: int) -> None:
    old, new = SYMBOLS + t % 2 * 2, SYMBOLS + (t + 1) % 2 * 2
    for j in lanes(workspace.shape[1] - LANES):
        blank, blank_exponent = workspace[BLANKS, j], workspace[BLANKS + 1, j]
        both, both_exponent, workspace[FRACTIONS + 2 * t, j] = _add(
            blank, blank_exponent, workspace[old, j], workspace[old + 1, j]
        )
        may_skip = workspace[MAY_SKIP, j] > 0
        total, exponent, workspace[FRACTIONS + 2 * t + 1, j] = _add(
            workspace[old, j + 1],
            workspace[old + 1, j + 1],
            where(may_skip, both, blank),
            where(may_skip, both_exponent, blank_exponent),
        )
        workspace[BLANKS, j], workspace[BLANKS + 1, j] = _normalise(
            both * workspace[EMITTED, 0], both_exponent + workspace[EMITTED + 1, 0]
        )
        workspace[new, j + 1], workspace[new + 1, j + 1] = _normalise(
            total * workspace[EMITTED, j + 1], exponent + workspace[EMITTED + 1, j + 1]
        )


@inline
def _backward_step(workspace: Array, t: int) -> None:
    """From the states' probabilities after frame `t` to those before it."""
    for j in lanes(workspace.shape[1] - LANES):
        stayed = workspace[SYMBOLS, j + 1] * workspace[FRACTIONS + 2 * t + 1, j]
        entered = workspace[SYMBOLS, j + 1] - stayed
        skipped = entered * workspace[MAY_SKIP, j]
        both = workspace[BLANKS, j] + skipped
        from_blank = both * workspace[FRACTIONS + 2 * t, j]
        workspace[BLANKS, j] = from_blank + (entered - skipped)
        workspace[SYMBOLS, j + 1] = stayed
        workspace[SYMBOLS + 1, j] = both - from_blank
    for j in lanes(workspace.shape[1] - LANES):
        workspace[SYMBOLS, j] += workspace[SYMBOLS + 1, j]


@subroutine
def _write_gradient(
    dp: Out, workspace: Out, p: Array, label: Array, blank: int, blank_fraction: Real
) -> None:
    """dp -= the posterior probability that a frame emits each class, over `p`."""
    symbols = len(label)
    for j in lanes(workspace.shape[1]):
        workspace[BLANKS, j] = workspace[SYMBOLS, j] = 0.0
    workspace[BLANKS, symbols], workspace[SYMBOLS, symbols] = blank_fraction, 1 - blank_fraction
    for back in range(len(p)):
        t = len(p) - 1 - back
        total = 0.0
        for j in lanes(workspace.shape[1] - LANES):
            total += workspace[BLANKS, j]
        if lane_any(total > 0):
            dp[t, blank] -= lane_sum(total) / p[t, blank]
        for k in range(symbols):
            if workspace[SYMBOLS, k + 1] > 0:
                dp[t, label[k, 0]] -= workspace[SYMBOLS, k + 1] / p[t, label[k, 0]]
        _backward_step(workspace, t)


@inline
def _start(workspace: Array, label: Array) -> None:
    for j in lanes(workspace.shape[1]):
        for pair in range(MAY_SKIP // 2):
            workspace[2 * pair, j], workspace[2 * pair + 1, j] = 0.0, ZERO_EXPONENT
        workspace[MAY_SKIP, j] = 0.0
    workspace[BLANKS, 0], workspace[BLANKS + 1, 0] = 1, 0
    for k in range(1, len(label)):
        workspace[MAY_SKIP, k] = label[k, 0] != label[k - 1, 0]


@kernel
def cost(
    part: Part,
    y: Out,
    dp: Out,
    workspaces: Out,
    p: Array,
    logits: Array,
    spans: Array,
    labels: Array,
    label_spans: Array,
    blank: int,
    threads: int,
) -> int:
    """y[s] = -ln P(label of s). `dp`, unless it is None, gets its derivative by `p`.

    Returns the number, plus one, of a sequence whose label holds the blank or a negative id.
    """
    own_spans = thread_range(part, len(spans))
    for s in own_spans:
        first, stop = spans[s, 0], spans[s, 1]
        label = labels[label_spans[s, 0] : label_spans[s, 1]]
        frames, symbols = stop - first, len(label)
        needed = symbols
        for k in range(symbols):
            if label[k, 0] < 0 or label[k, 0] == blank:
                return s + 1
            needed += k > 0 and label[k, 0] == label[k - 1, 0]
        if dp is not None:
            for t in range(first, stop):
                for j in lanes(dp.shape[1]):
                    dp[t, j] = 0.0
        y[s, 0] = 0
        if frames < max(needed, 1):
            continue

        workspace_size = len(workspaces) // min(threads, len(spans))
        own_memory = workspaces[min(part.number, own_spans.start) * workspace_size :]
        workspace = as_matrix(own_memory, FRACTIONS + 2 * frames, _width(symbols, LANES))
        _start(workspace, label)
        for t in range(frames):
            _load_emissions(workspace, p, logits, first + t, label, blank)
            _forward_step(workspace, t)
        last = SYMBOLS + frames % 2 * 2
        total, exponent, blank_fraction = _add(
            workspace[BLANKS, symbols],
            workspace[BLANKS + 1, symbols],
            workspace[last, symbols],
            workspace[last + 1, symbols],
        )
        y[s, 0] = -(math.log(total) + exponent / LOG2_E)
        if dp is not None and total > 0:
            _write_gradient(dp[first:stop], workspace, p[first:stop], label, blank, blank_fraction)
    return 0


@kernel
def scale_spans(
    part: Part, dx: Out, add: bool, dp: Array, dy: Array, spans: Array, by_length: bool
) -> None:
    """dx = dp times its span's dy and, if `by_length`, over its length."""
    for s in thread_range(part, len(spans)):
        scale = dy[s, 0] / (span_length(spans, s) if by_length else 1)
        for t in range(spans[s, 0], spans[s, 1]):
            for j in lanes(dx.shape[1]):
                store_or_add(dx, t, j, dp[t, j] * scale, add)
