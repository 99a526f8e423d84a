"""Connectionist temporal classification: the cost of a label over all its alignments.

After each frame, an alignment is on the blank before symbol k or on symbol k itself. Those states'
probabilities lie too far apart for any shared scale, and logs would cost an exp and a log at each.
So each is a mantissa with an exponent of its own, which keeps full precision at any length.

The forward pass records which share of each sum came from which side. The states' probabilities
given the label then follow backwards from the shares alone.
"""

import math

from paddlish.jit.language import (
    Array,
    Part,
    Real,
    any_lane,
    as_matrix,
    binary_exponent,
    inline,
    kernel,
    lane_sum,
    lanes,
    power_of_two,
    share,
    subroutine,
    where,
)
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.elementwise import put
from paddlish.kernels.cpu.ragged import span_length
from paddlish.kernels.libm import LOG2_E
from paddlish.runtime.control_flow import set_height

NEVER = -1e30
"""The exponent of a probability of 0."""
NEGLIGIBLE = -100.0
"""A term this many binary places below another adds nothing to it."""
FAINT = 1e-26
"""A softmax gives no probability much below this, however low the logit."""

# The rows of a sequence's workspace. A state takes two, for its mantissas and its exponents, and
# symbols take turns between two such pairs. Symbol k lies in column k + 1, after one that is empty.
BLANKS, SYMBOLS, EMITTED, MAY_SKIP, SHARES = 0, 2, 6, 8, 9


@inline
def _width(symbols: int, vector: int) -> int:
    return (symbols // vector + 2) * vector


@kernel
def measure(extent: Array, spans: Array, label_spans: Array, threads: int, vector: int) -> int:
    """Make room for the largest workspace, once for each thread that can get a sequence."""
    cells = 0
    for s in range(len(spans)):
        frames, symbols = span_length(spans, s), span_length(label_spans, s)
        if symbols <= frames:
            cells = max(cells, (SHARES + 2 * frames) * _width(symbols, vector))
    return set_height(extent, cells * min(threads, len(spans)))


@inline
def _normalise(mantissa: Real, exponent: Real) -> tuple[Real, Real]:
    shift = binary_exponent(abs(mantissa))
    scaled = where(mantissa < 0, math.nan, mantissa * power_of_two(-shift))
    return scaled, where(mantissa == 0, NEVER, exponent + shift)


@inline
def _add(a: Real, a_exponent: Real, b: Real, b_exponent: Real) -> tuple[Real, Real, Real]:
    """The mantissa and the exponent of a + b, and the share of a in it."""
    gap = -abs(a_exponent - b_exponent)
    scale = where(gap < NEGLIGIBLE, 0.0, power_of_two(gap))
    a_leads = a_exponent > b_exponent
    left = where(a_leads, a, a * scale)
    total = left + where(a_leads, b * scale, b)
    return total, where(a_leads, a_exponent, b_exponent), where(total > 0, left / total, 0.0)


@subroutine
def _recover_faint(space: Array, p: Array, logits: Array, label: Array, blank: int) -> None:
    """Work out again, from the logits, the emitted probabilities that are too small for `p`."""
    best = 0
    for column in range(len(p)):
        best = column if p[column] > p[best] else best
    log_total = logits[best] - math.log(p[best] + 0.0)
    for k in range(len(label) + 1):
        column = label[k - 1, 0] if k else blank
        if p[column] < FAINT:
            power = (logits[column] - log_total) * LOG2_E
            is_possible = power > NEVER
            whole = power // 1 if is_possible else NEVER
            space[EMITTED, k] = math.exp((power - whole) / LOG2_E) if is_possible else 0
            space[EMITTED + 1, k] = whole


@inline
def _emit(space: Array, p: Array, logits: Array, t: int, label: Array, blank: int) -> None:
    """Fetch frame `t`'s probability of each symbol, and the blank's into the empty column."""
    space[EMITTED, 0] = lowest = p[t, blank]
    for k in range(len(label)):
        space[EMITTED, k + 1] = value = p[t, label[k, 0]]
        lowest = min(lowest, value)
    for j in lanes(space.shape[1]):
        space[EMITTED, j], space[EMITTED + 1, j] = _normalise(space[EMITTED, j], 0.0)
    if logits is not None and lowest < FAINT:
        _recover_faint(space, p[t], logits[t], label, blank)


@inline
def _advance(space: Array, t: int) -> None:
    old, new = SYMBOLS + t % 2 * 2, SYMBOLS + (t + 1) % 2 * 2
    for j in lanes(space.shape[1] - LANES):
        blank, blank_exponent = space[BLANKS, j], space[BLANKS + 1, j]
        both, both_exponent, space[SHARES + 2 * t, j] = _add(
            blank, blank_exponent, space[old, j], space[old + 1, j]
        )
        may_skip = space[MAY_SKIP, j] > 0
        total, exponent, space[SHARES + 2 * t + 1, j] = _add(
            space[old, j + 1],
            space[old + 1, j + 1],
            where(may_skip, both, blank),
            where(may_skip, both_exponent, blank_exponent),
        )
        space[BLANKS, j], space[BLANKS + 1, j] = _normalise(
            both * space[EMITTED, 0], both_exponent + space[EMITTED + 1, 0]
        )
        space[new, j + 1], space[new + 1, j + 1] = _normalise(
            total * space[EMITTED, j + 1], exponent + space[EMITTED + 1, j + 1]
        )


@inline
def _retreat(space: Array, t: int) -> None:
    """From the states' probabilities after frame `t` to those before it."""
    for j in lanes(space.shape[1] - LANES):
        stayed = space[SYMBOLS, j + 1] * space[SHARES + 2 * t + 1, j]
        entered = space[SYMBOLS, j + 1] - stayed
        skipped = entered * space[MAY_SKIP, j]
        both = space[BLANKS, j] + skipped
        from_blank = both * space[SHARES + 2 * t, j]
        space[BLANKS, j] = from_blank + (entered - skipped)
        space[SYMBOLS, j + 1] = stayed
        space[SYMBOLS + 1, j] = both - from_blank
    for j in lanes(space.shape[1] - LANES):
        space[SYMBOLS, j] += space[SYMBOLS + 1, j]


@subroutine
def _write_slopes(
    slopes: Array, space: Array, p: Array, label: Array, blank: int, blank_share: Real
) -> None:
    """slopes -= the probability that a frame gives each class, given the label, over `p`."""
    symbols = len(label)
    for j in lanes(space.shape[1]):
        space[BLANKS, j] = space[SYMBOLS, j] = 0.0
    space[BLANKS, symbols], space[SYMBOLS, symbols] = blank_share, 1 - blank_share
    for back in range(len(p)):
        t = len(p) - 1 - back
        total = 0.0
        for j in lanes(space.shape[1] - LANES):
            total += space[BLANKS, j]
        if any_lane(total > 0):
            slopes[t, blank] -= lane_sum(total) / p[t, blank]
        for k in range(symbols):
            if space[SYMBOLS, k + 1] > 0:
                slopes[t, label[k, 0]] -= space[SYMBOLS, k + 1] / p[t, label[k, 0]]
        _retreat(space, t)


@inline
def _start(space: Array, label: Array) -> None:
    for j in lanes(space.shape[1]):
        for pair in range(MAY_SKIP // 2):
            space[2 * pair, j], space[2 * pair + 1, j] = 0.0, NEVER
        space[MAY_SKIP, j] = 0.0
    space[BLANKS, 0], space[BLANKS + 1, 0] = 1, 0
    for k in range(1, len(label)):
        space[MAY_SKIP, k] = label[k, 0] != label[k - 1, 0]


@kernel
def cost(
    part: Part,
    y: Array,
    slopes: Array,
    workspaces: Array,
    p: Array,
    logits: Array,
    spans: Array,
    labels: Array,
    label_spans: Array,
    blank: int,
    threads: int,
) -> int:
    """`slopes`, unless it is None, gets the cost's derivative by `p`.

    Returns the number, plus one, of a sequence whose label holds the blank or no id.
    """
    mine = share(part, len(spans))
    for s in mine:
        first, stop = spans[s, 0], spans[s, 1]
        label = labels[label_spans[s, 0] : label_spans[s, 1]]
        frames, symbols = stop - first, len(label)
        needed = symbols
        for k in range(symbols):
            if label[k, 0] < 0 or label[k, 0] == blank:
                return s + 1
            needed += k > 0 and label[k, 0] == label[k - 1, 0]
        if slopes is not None:
            for t in range(first, stop):
                for j in lanes(slopes.shape[1]):
                    slopes[t, j] = 0.0
        y[s, 0] = 0
        if frames < max(needed, 1):
            continue

        room = len(workspaces) // min(threads, len(spans))
        own = workspaces[min(part.number, mine.start) * room :]
        space = as_matrix(own, SHARES + 2 * frames, _width(symbols, LANES))
        _start(space, label)
        for t in range(frames):
            _emit(space, p, logits, first + t, label, blank)
            _advance(space, t)
        last = SYMBOLS + frames % 2 * 2
        total, exponent, blank_share = _add(
            space[BLANKS, symbols],
            space[BLANKS + 1, symbols],
            space[last, symbols],
            space[last + 1, symbols],
        )
        y[s, 0] = -(math.log(total) + exponent / LOG2_E)
        if slopes is not None and total > 0:
            _write_slopes(slopes[first:stop], space, p[first:stop], label, blank, blank_share)
    return 0


@kernel
def scale_spans(
    part: Part, dx: Array, add: bool, slopes: Array, dy: Array, spans: Array, by_length: bool
) -> None:
    """dx = slopes times their span's dy and, if `by_length`, over its length."""
    for s in share(part, len(spans)):
        scale = dy[s, 0] / (span_length(spans, s) if by_length else 1)
        for t in range(spans[s, 0], spans[s, 1]):
            for j in lanes(dx.shape[1]):
                put(dx, t, j, slopes[t, j] * scale, add)
