"""Kernels that compare predicted ids with a label: token by token, by chunks, and by edits."""

from paddlish.jit.language import Array, Part, inline, kernel, share

# The columns of a table with a row for each tag. The tag outside all chunks has the type -1.
TYPE, OPENS, CLOSES, COUNTED = range(4)


@kernel
def differs(part: Part, y: Array, a: Array, b: Array) -> None:
    for i in share(part, len(y)):
        y[i, 0] = a[i, 0] != b[i, 0]


@inline
def _is_edge(tags: Array, t: int, table: Array) -> bool:
    """Whether no chunk runs on from token `t - 1` to token `t`."""
    if t == 0 or t == len(tags):
        return True
    before, after = table[tags[t - 1, 0]], table[tags[t, 0]]
    return bool(before[TYPE] != after[TYPE] or before[CLOSES] or after[OPENS])


@kernel
def chunk_counts(
    part: Part, counts: Array, tags: Array, label: Array, spans: Array, table: Array
) -> int:
    """Counts the true, found and correct chunks.

    Returns the number, plus one, of a sequence with a tag that is not in `table`.
    """
    for s in share(part, len(spans)):
        ours, theirs = tags[spans[s, 0] : spans[s, 1]], label[spans[s, 0] : spans[s, 1]]
        for t in range(len(ours)):
            if not (0 <= ours[t, 0] < len(table) and 0 <= theirs[t, 0] < len(table)):
                return s + 1
        true = found = correct = 0
        matching = False
        for t in range(len(ours) + 1):
            our_edge, their_edge = _is_edge(ours, t, table), _is_edge(theirs, t, table)
            if our_edge or their_edge:
                correct += matching and our_edge and their_edge
                matching = False
            if t < len(ours):
                our, their = table[ours[t, 0]], table[theirs[t, 0]]
                found += our[COUNTED] if our_edge else 0
                true += their[COUNTED] if their_edge else 0
                if our_edge and their_edge:
                    matching = our[COUNTED] > 0 and our[TYPE] == their[TYPE]
        counts[s, 0], counts[s, 1], counts[s, 2] = true, found, correct
    return 0


@inline
def _extend(column: Array, label: Array, symbol: int, read: int) -> tuple[int, int]:
    """Move a column of the distance table on by `symbol`, which follows `read` others.

    A cell holds its distance, and the deletions on the way back from it, so the table need not
    be kept for that walk. Returns the last cell.
    """
    diagonal, diagonal_deletions = read, 0
    distance, deletions = read + 1, 0
    for i in range(len(label)):
        above, left, left_deletions = distance, column[i, 0], column[i, 1]
        distance = min(diagonal + (label[i, 0] != symbol), above + 1, left + 1)
        if distance >= diagonal:
            deletions = diagonal_deletions
        elif distance == above + 1:
            deletions += 1
        else:
            deletions = left_deletions
        column[i, 0], column[i, 1] = distance, deletions
        diagonal, diagonal_deletions = left, left_deletions
    return distance, deletions


@kernel
def edit_errors(
    part: Part,
    errors: Array,
    columns: Array,
    frames: Array,
    spans: Array,
    labels: Array,
    label_spans: Array,
    blank: int,
) -> None:
    """The shares of deletions, insertions and substitutions, and whether there is any."""
    for s in share(part, len(spans)):
        start, stop = label_spans[s, 0], label_spans[s, 1]
        label, column = labels[start:stop], columns[start:stop]
        for i in range(len(label)):
            column[i, 0] = column[i, 1] = i + 1
        distance = deletions = len(label)
        read, previous = 0, blank
        for t in range(spans[s, 0], spans[s, 1]):
            if frames[t, 0] != blank and frames[t, 0] != previous:
                distance, deletions = _extend(column, label, frames[t, 0], read)
                read += 1
            previous = frames[t, 0]
        insertions = deletions + read - len(label)
        longer = max(read, len(label), 1)
        errors[s, 0], errors[s, 1] = deletions / longer, insertions / longer
        errors[s, 2], errors[s, 3] = (distance - deletions - insertions) / longer, distance > 0
