"""The bookkeeping of a beam search. Every array has a row for each sample.

`counts`   its live paths, the row of the first among all live paths, and its finished ones
`scores`   three lists of `beam` each, best first: the live, the next live, and the finished
`trail`    (id, parent) for each live path of each step
`ends`     (id, parent, length) for each finished path
"""

import math
from typing import NamedTuple

from paddlish.jit.language import Array, Part, inline, kernel, share
from paddlish.kernels.cpu.ragged import append_span

LIVE, FIRST_ROW, FINISHED, COUNTS = range(4)
LINK, END = 2, 3
"""The widths of an entry of `trail` and of `ends`."""


class Beam(NamedTuple):
    bos_id: int
    eos_id: int
    size: int
    max_length: int


@kernel
def begin(time: Array, counts: Array, scores: Array) -> None:
    time[0] = -1
    for i in range(len(counts)):
        counts[i, LIVE], counts[i, FINISHED] = 1, 0
        scores[i, 0] = 0


@kernel
def count_paths(total: Array, time: Array, counts: Array) -> int:
    """Begin a step, with a window on its paths in `total`. Returns 1 if there are none."""
    time[0] += 1
    total[1] = 0
    for i in range(len(counts)):
        total[1] += counts[i, LIVE]
    return 0 if total[1] else 1


@kernel
def list_paths(
    owner: Array,
    previous: Array,
    starter: Array,
    token: Array,
    counts: Array,
    trail: Array,
    time: Array,
    beam: Beam,
) -> None:
    row, step = 0, time[0]
    for i in range(len(counts)):
        parents_row, counts[i, FIRST_ROW] = counts[i, FIRST_ROW], row
        for path in range(counts[i, LIVE]):
            at = ((step - 1) * beam.size + path) * LINK
            owner[row, 0] = i
            token[row, 0] = trail[i, at] if step else beam.bos_id
            previous[row, 0] = parents_row + trail[i, at + 1] if step else -1
            starter[row, 0] = -1 if step else i
            row += 1


@inline
def _make_room(scores: Array, entries: Array, width: int, count: int, score: float) -> int:
    """Insert a score into a sorted list of `count`. Returns its place, or the list's capacity."""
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
    counts: Array,
    scores: Array,
    trail: Array,
    ends: Array,
    ids: Array,
    probabilities: Array,
    time: Array,
    beam: Beam,
) -> None:
    size, length = beam.size, time[0] + 1
    for i in share(part, len(counts)):
        live, growing, finished = (
            scores[i, :size],
            scores[i, size : 2 * size],
            scores[i, 2 * size :],
        )
        links = trail[i, time[0] * size * LINK :]
        grown, done = 0, counts[i, FINISHED]
        for parent in range(counts[i, LIVE]):
            row = counts[i, FIRST_ROW] + parent
            for choice in range(ids.shape[1]):
                if size > 1 and not probabilities[row, choice] > 0:
                    break
                word = ids[row, choice]
                score = live[parent] + math.log(probabilities[row, choice]) if size > 1 else 0.0
                if word == beam.eos_id or length == beam.max_length:
                    at = _make_room(finished, ends[i], END, done, score)
                    if at < size:
                        ends[i, at * END], ends[i, at * END + 1], ends[i, at * END + 2] = (
                            word,
                            parent,
                            length,
                        )
                        done = min(done + 1, size)
                else:
                    at = _make_room(growing, links, LINK, grown, score)
                    if at < size:
                        links[at * LINK], links[at * LINK + 1] = word, parent
                        grown = min(grown + 1, size)
        # Paddle's rule: a finished path is dropped once it scores below the worst live one.
        while grown and done and finished[done - 1] < growing[grown - 1]:
            done -= 1
        if grown and done == size and finished[size - 1] >= growing[0]:
            grown = 0
        for path in range(grown):
            live[path] = growing[path]
        counts[i, LIVE], counts[i, FINISHED] = grown, done


@kernel
def result_spans(
    spans: Array, best: Array, counts: Array, scores: Array, ends: Array, framed: bool, beam: Beam
) -> None:
    """`best` gets the results' scores, and then -inf."""
    for i in range(len(counts)):
        total = 0
        for result in range(best.shape[1]):
            exists = result < counts[i, FINISHED]
            best[i, result] = scores[i, 2 * beam.size + result] if exists else -math.inf
            total += ends[i, result * END + 2] + 2 * framed if exists else 0
        append_span(spans, i, total)


@kernel
def result_ids(
    ids: Array, spans: Array, trail: Array, ends: Array, framed: bool, beam: Beam
) -> None:
    for i in range(len(spans)):
        at, result = spans[i, 0], 0
        while at < spans[i, 1]:
            word, parent, length = (
                ends[i, result * END],
                ends[i, result * END + 1],
                ends[i, result * END + 2],
            )
            if framed:
                ids[at, 0], ids[at + length + 1, 0] = length, -1
            for back in range(length):
                step = length - 1 - back
                ids[at + framed + step, 0] = word
                if step:
                    link = ((step - 1) * beam.size + parent) * LINK
                    word, parent = trail[i, link], trail[i, link + 1]
            at += length + 2 * framed
            result += 1
