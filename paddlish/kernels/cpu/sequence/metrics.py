"""Sequence metrics: token errors, the counts behind chunk F1, and edit distance."""

from paddlish.jit.language import Array, Out, Part, inline, kernel, thread_range

# The columns of `tag_info`, which has a row for each tag. The O tag has the type -1.
TYPE, OPENS, CLOSES, COUNTED = range(4)


@kernel
def not_equal(part: Part, y: Out, a: Array, b: Array) -> None:
    for i in thread_range(part, len(y)):
        y[i, 0] = a[i, 0] != b[i, 0]


@inline
def _is_boundary(tags: Array, t: int, tag_info: Array) -> bool:
    """Whether no chunk runs on from token `t - 1` to token `t`."""
    if t == 0 or t == len(tags):
        return True
    before, after = tag_info[tags[t - 1, 0]], tag_info[tags[t, 0]]
    return bool(before[TYPE] != after[TYPE] or before[CLOSES] or after[OPENS])


@kernel
def chunk_counts(
    part: Part, counts: Out, tags: Array, label: Array, spans: Array, tag_info: Array
) -> int:
    """Counts the gold, predicted and correct chunks.

    Returns the number, plus one, of a sequence with a tag that is not in `tag_info`.
    """
    for s in thread_range(part, len(spans)):
        predicted, gold = tags[spans[s, 0] : spans[s, 1]], label[spans[s, 0] : spans[s, 1]]
        for t in range(len(predicted)):
            if not (0 <= predicted[t, 0] < len(tag_info) and 0 <= gold[t, 0] < len(tag_info)):
                return s + 1
        true = found = correct = 0
        matching = False
        for t in range(len(predicted) + 1):
            predicted_boundary, gold_boundary = (
                _is_boundary(predicted, t, tag_info),
                _is_boundary(gold, t, tag_info),
            )
            if predicted_boundary or gold_boundary:
                correct += matching and predicted_boundary and gold_boundary
                matching = False
            if t < len(predicted):
                predicted_info, gold_info = tag_info[predicted[t, 0]], tag_info[gold[t, 0]]
                found += predicted_info[COUNTED] if predicted_boundary else 0
                true += gold_info[COUNTED] if gold_boundary else 0
                if predicted_boundary and gold_boundary:
                    matching = (
                        predicted_info[COUNTED] > 0 and predicted_info[TYPE] == gold_info[TYPE]
                    )
        counts[s, 0], counts[s, 1], counts[s, 2] = true, found, correct
    return 0


@inline
def _advance_column(column: Array, label: Array, symbol: int, decoded: int) -> tuple[int, int]:
    """Advance a column of the Levenshtein matrix by `symbol`, which follows `decoded` others.

    An entry holds its distance and the deletions on its backtrace, so the matrix need not be kept.
    Returns the last entry.
    """
    diagonal, diagonal_deletions = decoded, 0
    distance, deletions = decoded + 1, 0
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
    errors: Out,
    columns: Out,
    frames: Array,
    spans: Array,
    labels: Array,
    label_spans: Array,
    blank: int,
) -> None:
    """The deletion, insertion and substitution rates of a greedy CTC decoding, and 1 if any."""
    for s in thread_range(part, len(spans)):
        start, stop = label_spans[s, 0], label_spans[s, 1]
        label, column = labels[start:stop], columns[start:stop]
        for i in range(len(label)):
            column[i, 0] = column[i, 1] = i + 1
        distance = deletions = len(label)
        decoded, previous = 0, blank
        for t in range(spans[s, 0], spans[s, 1]):
            if frames[t, 0] != blank and frames[t, 0] != previous:
                distance, deletions = _advance_column(column, label, frames[t, 0], decoded)
                decoded += 1
            previous = frames[t, 0]
        insertions = deletions + decoded - len(label)
        longer = max(decoded, len(label), 1)
        errors[s, 0], errors[s, 1] = deletions / longer, insertions / longer
        errors[s, 2], errors[s, 3] = (distance - deletions - insertions) / longer, distance > 0
