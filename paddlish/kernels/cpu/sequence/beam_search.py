"""The bookkeeping of a beam search. Every array has a row for each sample.

`counts`        its live hypotheses, the row of the first among all live ones, and its finished ones
`scores`        three lists of `beam.size`, best first: the live, the next live, and the finished
`backpointers`  (id, parent) for each live hypothesis of each step
`ends`          (id, parent, length) for each finished hypothesis
"""

import math
from typing import NamedTuple

from paddlish.jit.language import Array, Control, Out, Part, inline, kernel, thread_range
from paddlish.kernels.cpu.ragged import append_span

LIVE, FIRST_ROW, FINISHED, COUNTS = range(4)
BACKPOINTER_WIDTH, END_WIDTH = 2, 3
"""The widths of an entry of `backpointers` and of `ends`."""


class Beam(NamedTuple):
    bos_id: int
    eos_id: int
    size: int
    max_length: int


@kernel
def begin(time: Control, counts: Out, scores: Out) -> None:
    time[0] = -1
    for i in range(len(counts)):
        counts[i, LIVE], counts[i, FINISHED] = 1, 0
        scores[i, 0] = 0


@kernel
def count_hypotheses(total: Control, time: Control, counts: Array) -> int:
    """Begin a step: set the window `total` to the live hypotheses. Returns 1 if there are none."""
    time[0] += 1
    total[1] = 0
    for i in range(len(counts)):
        total[1] += counts[i, LIVE]
    return 0 if total[1] else 1


@kernel
def list_hypotheses(
    segment_ids: Out,
    previous: Out,
    boot_index: Out,
    token: Out,
    counts: Out,
    backpointers: Array,
    time: Array,
    beam: Beam,
) -> None:
    """Give each live hypothesis a row: its sample, its parent's row and its last token."""
    row, step = 0, time[0]
    for i in range(len(counts)):
        parents_row, counts[i, FIRST_ROW] = counts[i, FIRST_ROW], row
        for hypothesis in range(counts[i, LIVE]):
            at = ((step - 1) * beam.size + hypothesis) * BACKPOINTER_WIDTH
            segment_ids[row, 0] = i
            token[row, 0] = backpointers[i, at] if step else beam.bos_id
            previous[row, 0] = parents_row + backpointers[i, at + 1] if step else -1
            boot_index[row, 0] = -1 if step else i
            row += 1


@inline
def _insert_sorted(scores: Array, entries: Array, width: int, count: int, score: float) -> int:
    """Insert a score into a sorted list of `count`. Returns its position, or the capacity."""
    at = count
    while at > 0 and score > scores[at - 1]:
        if at < len(scores):
            scores[at] = scores[at - 1]
            for j in range(width):
                entries[at * width + j] = entries[(at - 1) * width + j]
        at -= 1
    if at < len(scores):
        scores[at] = score
    return at


@kernel
def extend(
    part: Part,
    counts: Out,
    scores: Out,
    backpointers: Out,
    ends: Out,
    ids: Array,
    probabilities: Array,
    time: Array,
    beam: Beam,
) -> None:
    """Extend each live hypothesis by its top-k `ids`, and keep the best `beam.size`."""
    size, length = beam.size, time[0] + 1
    for i in thread_range(part, len(counts)):
        live, next_live, finished = (
            scores[i, :size],
            scores[i, size : 2 * size],
            scores[i, 2 * size :],
        )
        links = backpointers[i, time[0] * size * BACKPOINTER_WIDTH :]
        next_count, finished_count = 0, counts[i, FINISHED]
        for parent in range(counts[i, LIVE]):
            row = counts[i, FIRST_ROW] + parent
            for choice in range(ids.shape[1]):
                if size > 1 and not probabilities[row, choice] > 0:
                    break
                token = ids[row, choice]
                score = live[parent] + math.log(probabilities[row, choice]) if size > 1 else 0.0
                if token == beam.eos_id or length == beam.max_length:
                    at = _insert_sorted(finished, ends[i], END_WIDTH, finished_count, score)
                    if at < size:
                        (
                            ends[i, at * END_WIDTH],
                            ends[i, at * END_WIDTH + 1],
                            ends[i, at * END_WIDTH + 2],
                        ) = (token, parent, length)
                        finished_count = min(finished_count + 1, size)
                else:
                    at = _insert_sorted(next_live, links, BACKPOINTER_WIDTH, next_count, score)
                    if at < size:
                        links[at * BACKPOINTER_WIDTH], links[at * BACKPOINTER_WIDTH + 1] = (
                            token,
                            parent,
                        )
                        next_count = min(next_count + 1, size)
        # Paddle's rule: a finished hypothesis is dropped if it scores below the worst live one.
        while (
            next_count
            and finished_count
            and finished[finished_count - 1] < next_live[next_count - 1]
        ):
            finished_count -= 1
        if next_count and finished_count == size and finished[size - 1] >= next_live[0]:
            next_count = 0
        for hypothesis in range(next_count):
            live[hypothesis] = next_live[hypothesis]
        counts[i, LIVE], counts[i, FINISHED] = next_count, finished_count


@kernel
def result_spans(
    spans: Out, best: Out, counts: Array, scores: Array, ends: Array, framed: bool, beam: Beam
) -> None:
    """`best` gets the results' scores, and then -inf."""
    for i in range(len(counts)):
        total = 0
        for result in range(best.shape[1]):
            exists = result < counts[i, FINISHED]
            best[i, result] = scores[i, 2 * beam.size + result] if exists else -math.inf
            total += ends[i, result * END_WIDTH + 2] + 2 * framed if exists else 0
        append_span(spans, i, total)


@kernel
def result_ids(
    ids: Out, spans: Array, backpointers: Array, ends: Array, framed: bool, beam: Beam
) -> None:
    """Follow the backpointers. With `framed`, a result is its length, its tokens and -1."""
    for i in range(len(spans)):
        at, result = spans[i, 0], 0
        while at < spans[i, 1]:
            token, parent, length = (
                ends[i, result * END_WIDTH],
                ends[i, result * END_WIDTH + 1],
                ends[i, result * END_WIDTH + 2],
            )
            if framed:
                ids[at, 0], ids[at + length + 1, 0] = length, -1
            for back in range(length):
                step = length - 1 - back
                ids[at + framed + step, 0] = token
                if step:
                    link = ((step - 1) * beam.size + parent) * BACKPOINTER_WIDTH
                    token, parent = backpointers[i, link], backpointers[i, link + 1]
            at += length + 2 * framed
            result += 1
