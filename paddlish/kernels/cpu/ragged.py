"""Kernels for the structure of a batch. `ops.Arrange` names them; outputs come first.

A span is a row of [start, stop). An index is a column of row numbers, and -1 for none.
"""

from paddlish.jit.language import Array, Block, Part, inline, kernel, lanes, share, stack, where

MAX_ROWS = 2**31 - 1


@inline
def span_length(spans: Array, i: int) -> int:
    """The length of span `i`, and 0 for a negative `i`."""
    return spans[i, 1] - spans[i, 0] if i >= 0 else 0


@inline
def append_span(spans: Array, i: int, length: int) -> int:
    """Let span `i` follow the one before. Returns 1 if row numbers would overflow."""
    start = spans[i - 1, 1] if i else 0
    spans[i, 0], spans[i, 1] = start, start + length
    return 1 if start + length > MAX_ROWS else 0


@kernel
def row_numbers(index: Array) -> None:
    for i in range(len(index)):
        index[i, 0] = i


@kernel
def unit_spans(spans: Array) -> None:
    for i in range(len(spans)):
        spans[i, 0], spans[i, 1] = i, i + 1


@kernel
def join_spans(spans: Array, outer: Array, inner: Array) -> None:
    """The rows under each outer span, which is a span of inner ones."""
    for i in range(len(spans)):
        first, stop = outer[i, 0], outer[i, 1]
        append_span(spans, i, inner[stop - 1, 1] - inner[first, 0] if first < stop else 0)


@kernel
def compare_spans(nothing: Array, a: Array, b: Array) -> int:
    for i in range(len(a)):
        if a[i, 1] != b[i, 1]:
            return i + 1
    return 0


@kernel
def span_owners(index: Array, spans: Array) -> None:
    for i in range(len(spans)):
        for t in range(spans[i, 0], spans[i, 1]):
            index[t, 0] = i


@kernel
def span_positions(positions: Array, spans: Array) -> None:
    for i in range(len(spans)):
        for t in range(spans[i, 0], spans[i, 1]):
            positions[t, 0] = t - spans[i, 0]


@kernel
def span_ends(index: Array, spans: Array, last: int) -> None:
    for i in range(len(spans)):
        end = spans[i, 1] - 1 if last else spans[i, 0]
        index[i, 0] = end if span_length(spans, i) else -1


@kernel
def neighbour_rows(part: Part, index: Array, spans: Array, start: int, padded: int) -> None:
    before = max(0, -start)
    for i in share(part, len(spans)):
        first, stop = spans[i, 0], spans[i, 1]
        for k in range(index.shape[1]):
            for t in range(first, stop):
                at = t + start + k
                if first <= at < stop:
                    index[t, k] = -1 if padded else at
                else:
                    index[t, k] = before + at - (first if at < first else stop) if padded else -1


@kernel
def selected_spans(selected: Array, spans: Array, index: Array) -> int:
    """Spans, end to end, as long as those that `index` names."""
    for i in range(len(index)):
        if append_span(selected, i, span_length(spans, index[i, 0])):
            return i + 1
    return 0


@kernel
def selected_rows(rows: Array, selected: Array, spans: Array, index: Array) -> None:
    for i in range(len(index)):
        for t in range(selected[i, 0], selected[i, 1]):
            rows[t, 0] = spans[index[i, 0], 0] + t - selected[i, 0] if index[i, 0] >= 0 else -1


@kernel
def recalled_spans(spans: Array, source: Array, previous: Array, boot: Array, owner: Array) -> int:
    """The spans of a remembered sequence. With no `source`, it keeps the length of its boot."""
    for i in range(len(spans)):
        length = span_length(boot, owner[i, 0])
        if source is not None and previous[i, 0] >= 0:
            length = span_length(source, previous[i, 0])
        if append_span(spans, i, length):
            return i + 1
    return 0


@kernel
def strided_spans(windows: Array, spans: Array, stride: int) -> None:
    for i in range(len(spans)):
        append_span(windows, i, (span_length(spans, i) + stride - 1) // stride)


@kernel
def strided_rows(index: Array, windows: Array, spans: Array, stride: int, last: int) -> None:
    """The last row of each window counted from the start, or the first of each from the end."""
    for i in range(len(spans)):
        first, stop = spans[i, 0], spans[i, 1]
        for t in range(windows[i, 0], windows[i, 1]):
            if last:
                index[t, 0] = min(stop, first + (t - windows[i, 0] + 1) * stride) - 1
            else:
                index[t, 0] = max(first, stop - (windows[i, 1] - t) * stride)


@kernel
def summed_spans(both: Array, a: Array, b: Array) -> int:
    for i in range(len(both)):
        if append_span(both, i, span_length(a, i) + span_length(b, i)):
            return i + 1
    return 0


@kernel
def reshaped_spans(new: Array, spans: Array, width: int, new_width: int) -> int:
    for i in range(len(spans)):
        numbers = span_length(spans, i) * width
        if numbers % new_width or append_span(new, i, numbers // new_width):
            return i + 1
    return 0


@kernel
def offsets_in_spans(offsets: Array, rows: Array, spans: Array) -> None:
    """Count each row number from the start of its span. An empty span gives 0."""
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            offsets[i, j] = max(rows[i, j] - spans[i, 0], 0)


@kernel
def schedule(
    order: Array,
    owner: Array,
    previous: Array,
    starter: Array,
    position: Array,
    steps: Array,
    rounds: Array,
    spans: Array,
    outer_steps: Array,
    outer_rounds: Array,
    reverse: int,
) -> None:
    """Fill in a `graph.values.Loop`. Each step of the enclosing loop gets a round of its own."""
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
        mine = steps[rounds[r, 0] : rounds[r, 1]]

        # Count the sequences that end at each step, and from that those alive at each.
        for t in range(longest):
            mine[t, 1] = 0
        alive = 0
        for i in range(first, stop):
            if span_length(spans, i):
                mine[span_length(spans, i) - 1, 1] += 1
                alive += 1
        row = spans[first, 0] if longest else 0
        for t in range(longest):
            ending = mine[t, 1]
            mine[t, 0] = mine[t, 1] = row
            row += alive
            alive -= ending

        for i in range(first, stop):
            before = -1
            for t in range(span_length(spans, i)):
                token = spans[i, 1] - 1 - t if reverse else spans[i, 0] + t
                row = mine[t, 1]
                mine[t, 1] += 1
                order[row, 0], position[token, 0] = token, row
                owner[row, 0], previous[row, 0] = i, before
                starter[row, 0] = -1 if t else i
                before = row


PLACES_PER_ID = 8
"""Room for a hash table: a power of two, of which at most a quarter is filled."""


@inline
def _place_count(places: Array, limit: int) -> int:
    count = 1
    while 2 * count <= len(places) and count <= limit:
        count *= 2
    return count


@kernel
def clear_places(places: Array, total: Array, limit: int) -> None:
    total[1] = 0
    for j in lanes(_place_count(places, limit) if len(places) else 0):
        places[j] = 0


@kernel
def number_ids(
    local: Array, found: Array, total: Array, ids: Array, places: Array, limit: int
) -> None:
    """Number the distinct ids in order of appearance, after the `total[1]` already in `found`.

    `places` is a hash table of those numbers plus one. Its size follows the batch and not `limit`,
    so it stays in the cache however large the ids are.
    """
    count, mask = total[1], _place_count(places, limit) - 1
    is_direct = mask >= limit
    for i in range(len(ids)):
        word = ids[i, 0]
        at = word + 1 if is_direct else (word * 0x9E3779B1 >> 20) & mask
        # No branch on whether the id is new, which cannot be predicted: an empty place matches it.
        found[count, 0] = word
        number = where(places[at] == 0, count, places[at] - 1)
        while not is_direct and found[number, 0] != word:
            at = (at + 1) & mask
            number = where(places[at] == 0, count, places[at] - 1)
        count += number == count
        places[at], local[i, 0] = number + 1, number
    total[1] = count


HANDS = Block(64)


@inline
def _hand(word: int) -> int:
    """Sixteen neighbours go together, since their clocks share a cache line."""
    return (word >> 4) * 37 & 63


@kernel
def deal_ids(dealt: Array, moved_to: Array, ids: Array) -> None:
    """Order distinct ids by `_hand`. That spreads the frequent ones, each to a steady place."""
    starts = stack(ids, HANDS)
    for hand in range(len(starts)):
        starts[hand] = 0
    for i in range(len(ids)):
        starts[_hand(ids[i, 0])] += 1
    total = 0
    for hand in range(len(starts)):
        starts[hand], total = total, total + starts[hand]
    for i in range(len(ids)):
        hand = _hand(ids[i, 0])
        moved_to[i, 0] = starts[hand]
        dealt[starts[hand], 0] = ids[i, 0]
        starts[hand] += 1
