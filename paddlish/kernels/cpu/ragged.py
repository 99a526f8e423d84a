"""Offset and index arithmetic for ragged batches. An `IndexOp` runs most of these kernels.

A span is a row of [start, stop). An index is a column of row numbers, with -1 for none. Outputs
come first among the arguments.
"""

from paddlish.jit.language import Array, Out, Part, Shape, inline, kernel, thread_range

MAX_ROWS = 2**31 - 1


@inline
def span_length(spans: Array, i: int) -> int:
    """The length of span `i`, and 0 for a negative `i`."""
    return spans[i, 1] - spans[i, 0] if i >= 0 else 0


@inline
def append_span(spans: Array, i: int, length: int) -> int:
    """Place span `i` right after the one before. Returns 1 if row numbers would overflow."""
    start = spans[i - 1, 1] if i else 0
    spans[i, 0], spans[i, 1] = start, start + length
    return 1 if start + length > MAX_ROWS else 0


@kernel
def row_numbers(index: Out) -> None:
    for i in range(len(index)):
        index[i, 0] = i


@kernel
def unit_spans(spans: Out) -> None:
    for i in range(len(spans)):
        spans[i, 0], spans[i, 1] = i, i + 1


@kernel
def flatten_spans(spans: Out, outer: Array, inner: Array) -> None:
    """The rows under each outer span, which is a span of inner ones."""
    for i in range(len(spans)):
        first, stop = outer[i, 0], outer[i, 1]
        append_span(spans, i, inner[stop - 1, 1] - inner[first, 0] if first < stop else 0)


@kernel
def assert_equal_spans(unused: Shape, a: Array, b: Array) -> int:
    """Returns the number, plus one, of the first span at which a and b differ."""
    for i in range(len(a)):
        if a[i, 1] != b[i, 1]:
            return i + 1
    return 0


@kernel
def spans_to_segment_ids(index: Out, spans: Array) -> None:
    """The segment ids: for each row, the number of its span."""
    for i in range(len(spans)):
        for t in range(spans[i, 0], spans[i, 1]):
            index[t, 0] = i


@kernel
def segment_positions(positions: Out, spans: Array) -> None:
    for i in range(len(spans)):
        for t in range(spans[i, 0], spans[i, 1]):
            positions[t, 0] = t - spans[i, 0]


@kernel
def span_ends(index: Out, spans: Array, last: int) -> None:
    for i in range(len(spans)):
        end = spans[i, 1] - 1 if last else spans[i, 0]
        index[i, 0] = end if span_length(spans, i) else -1


@kernel
def context_window_rows(part: Part, index: Out, spans: Array, start: int, padded: int) -> None:
    """index[t, k] = row t + start + k if that is in the span of t, and else -1.

    With `padded`, it indexes the padding rows instead, and is -1 inside the span.
    """
    before = max(0, -start)
    for i in thread_range(part, len(spans)):
        first, stop = spans[i, 0], spans[i, 1]
        for k in range(index.shape[1]):
            for t in range(first, stop):
                at = t + start + k
                if first <= at < stop:
                    index[t, k] = -1 if padded else at
                else:
                    index[t, k] = before + at - (first if at < first else stop) if padded else -1


@kernel
def gather_spans(selected: Out, spans: Array, index: Array) -> int:
    """Contiguous spans with the lengths of those that `index` selects."""
    for i in range(len(index)):
        if append_span(selected, i, span_length(spans, index[i, 0])):
            return i + 1
    return 0


@kernel
def gather_span_rows(rows: Out, selected: Array, spans: Array, index: Array) -> None:
    for i in range(len(index)):
        for t in range(selected[i, 0], selected[i, 1]):
            rows[t, 0] = spans[index[i, 0], 0] + t - selected[i, 0] if index[i, 0] >= 0 else -1


@kernel
def delayed_spans(
    spans: Out, source: Array, previous: Array, boot: Array, segment_ids: Array
) -> int:
    """The spans of a memory that is a sequence. With no `source`, they have its boot's lengths."""
    for i in range(len(spans)):
        length = span_length(boot, segment_ids[i, 0])
        if source is not None and previous[i, 0] >= 0:
            length = span_length(source, previous[i, 0])
        if append_span(spans, i, length):
            return i + 1
    return 0


@kernel
def strided_spans(windows: Out, spans: Array, stride: int) -> None:
    for i in range(len(spans)):
        append_span(windows, i, (span_length(spans, i) + stride - 1) // stride)


@kernel
def strided_rows(index: Out, windows: Array, spans: Array, stride: int, last: int) -> None:
    """The last row of each window counted from the start, or the first of each from the end."""
    for i in range(len(spans)):
        first, stop = spans[i, 0], spans[i, 1]
        for t in range(windows[i, 0], windows[i, 1]):
            if last:
                index[t, 0] = min(stop, first + (t - windows[i, 0] + 1) * stride) - 1
            else:
                index[t, 0] = max(first, stop - (windows[i, 1] - t) * stride)


@kernel
def concat_spans(both: Out, a: Array, b: Array) -> int:
    for i in range(len(both)):
        if append_span(both, i, span_length(a, i) + span_length(b, i)):
            return i + 1
    return 0


@kernel
def reshaped_spans(new: Out, spans: Array, width: int, new_width: int) -> int:
    for i in range(len(spans)):
        numbers = span_length(spans, i) * width
        if numbers % new_width or append_span(new, i, numbers // new_width):
            return i + 1
    return 0


@kernel
def offsets_in_spans(offsets: Out, rows: Array, spans: Array) -> None:
    """Count each row number from the start of its span. An empty span gives 0."""
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            offsets[i, j] = max(rows[i, j] - spans[i, 0], 0)


@kernel
def pack_sequences(
    order: Out,
    segment_ids: Out,
    previous: Out,
    boot_index: Out,
    position: Out,
    steps: Out,
    rounds: Out,
    spans: Array,
    outer_steps: Array,
    outer_rounds: Array,
    reverse: int,
) -> None:
    """Fill in a `graph.ir.Loop`: order the tokens by time step, as in a packed sequence.

    `steps` has the span of rows of each time step. `rounds` has a span of `steps` for each
    execution of this loop, which is one for each step of the enclosing loop.
    """
    outer_count = 1
    if outer_rounds is not None:
        outer_count = outer_rounds[len(outer_rounds) - 1, 1] if len(outer_rounds) else 0
    for r in range(len(rounds)):
        first, stop = 0, len(spans) if r < outer_count else 0
        if outer_steps is not None and r < outer_count:
            first, stop = outer_steps[r, 0], outer_steps[r, 1]
        longest = 0
        for i in range(first, stop):
            longest = max(longest, span_length(spans, i))
        append_span(rounds, r, longest)
        own_steps = steps[rounds[r, 0] : rounds[r, 1]]

        # Count the sequences that end at each step, and from that those active at each.
        for t in range(longest):
            own_steps[t, 1] = 0
        active = 0
        for i in range(first, stop):
            if span_length(spans, i):
                own_steps[span_length(spans, i) - 1, 1] += 1
                active += 1
        row = spans[first, 0] if longest else 0
        for t in range(longest):
            ending = own_steps[t, 1]
            own_steps[t, 0] = own_steps[t, 1] = row
            row += active
            active -= ending

        for i in range(first, stop):
            before = -1
            for t in range(span_length(spans, i)):
                token = spans[i, 1] - 1 - t if reverse else spans[i, 0] + t
                row = own_steps[t, 1]
                own_steps[t, 1] += 1
                order[row, 0], position[token, 0] = token, row
                segment_ids[row, 0], previous[row, 0] = i, before
                boot_index[row, 0] = -1 if t else i
                before = row
