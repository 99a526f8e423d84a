"""Index arithmetic for slices of sequences, whose positions come from the data as floats.

`owners` gives each sample its span of sequences. `starts` and `ends` have a row for each sequence,
with a slice in each column up to the first negative entry. Ends are inclusive.
"""

from paddlish.jit.language import Array, Out, inline, kernel
from paddlish.kernels.cpu.ragged import append_span, span_length


@inline
def _count(starts: Array, ends: Array, row: int) -> int:
    count = 0
    while count < starts.shape[1] and not (starts[row, count] < 0 or ends[row, count] < 0):
        count += 1
    return count


@kernel
def slice_counts(
    counts: Out,
    owners: Array,
    starts: Array,
    ends: Array,
    spans: Array,
    has_starts: int,
    has_ends: int,
) -> int:
    """For each sample, the span of its slices. It rejects a slice that leaves its sequence."""
    for sample in range(len(owners)):
        total = 0
        for row in range(owners[sample, 0], owners[sample, 1]):
            length, count = span_length(spans, row), _count(starts, ends, row)
            for j in range(count):
                first = float(starts[row, j]) if has_starts else 0.0
                last = float(ends[row, j]) if has_ends else length - 1.0
                if not (first - 1 <= last < length) or first != int(first) or last != int(last):
                    return sample + 1
            total += count
        append_span(counts, sample, total)
    return 0


@kernel
def slice_ranges(
    ranges: Out,
    counts: Array,
    owners: Array,
    starts: Array,
    ends: Array,
    spans: Array,
    has_starts: int,
    has_ends: int,
) -> None:
    for sample in range(len(owners)):
        at = counts[sample, 0] + 0
        for row in range(owners[sample, 0], owners[sample, 1]):
            for j in range(_count(starts, ends, row)):
                ranges[at, 0] = spans[row, 0] + (int(starts[row, j]) if has_starts else 0)
                ranges[at, 1] = spans[row, 0] + int(ends[row, j]) + 1 if has_ends else spans[row, 1]
                at += 1


@kernel
def top_positions(positions: Out, spans: Array, scores: Array) -> None:
    """An insertion sort that keeps the best few. The earlier of equal scores comes first."""
    width = positions.shape[1]
    for i in range(len(spans)):
        first = spans[i, 0]
        for j in range(width):
            positions[i, j] = -1
        for t in range(span_length(spans, i)):
            at = min(t, width)
            while at > 0 and scores[first + positions[i, at - 1], 0] < scores[first + t, 0]:
                if at < width:
                    positions[i, at] = positions[i, at - 1]
                at -= 1
            if at < width:
                positions[i, at] = t


@kernel
def stride_windows(out: Out, windows: Array, spans: Array, stride: int) -> None:
    """The span of each window of `stride` rows. `windows` gives each sequence its windows."""
    for i in range(len(spans)):
        for t in range(windows[i, 0], windows[i, 1]):
            out[t, 0] = spans[i, 0] + (t - windows[i, 0]) * stride
            out[t, 1] = min(out[t, 0] + stride, spans[i, 1])
