"""Overlapping windows of sequences that start and end with a special token.

A window has both special tokens, and a run of those between. Window k is `stride` tokens on from
the one before, but the last ends with its sequence, so all are equally long.
"""

from paddlish.jit.language import Array, Out, inline, kernel
from paddlish.kernels.cpu.ragged import append_span, span_length


@inline
def window_shift(number: int, length: int, size: int, stride: int) -> int:
    """How many tokens of its sequence a window passes over."""
    return max(0, min(number * stride, length - size))


@kernel
def window_spans(windows: Out, spans: Array, size: int, stride: int) -> None:
    """For each sequence, the span of its windows."""
    for i in range(len(spans)):
        append_span(windows, i, 1 + (max(0, span_length(spans, i) - size) + stride - 1) // stride)


@kernel
def window_token_spans(tokens: Out, windows: Array, spans: Array, size: int) -> int:
    """For each window, the span of its tokens."""
    for i in range(len(spans)):
        for w in range(windows[i, 0], windows[i, 1]):
            if append_span(tokens, w, min(size, span_length(spans, i))):
                return i + 1
    return 0


@kernel
def window_tokens(
    index: Out, tokens: Array, windows: Array, spans: Array, size: int, stride: int
) -> None:
    """For each token of a window, its row in the sequences."""
    for i in range(len(spans)):
        for w in range(windows[i, 0], windows[i, 1]):
            first, stop = tokens[w, 0], tokens[w, 1]
            shift = window_shift(w - windows[i, 0], span_length(spans, i), size, stride)
            for t in range(first, stop):
                index[t, 0] = spans[i, 0] + shift + t - first
            if first < stop:
                index[first, 0], index[stop - 1, 0] = spans[i, 0], spans[i, 1] - 1


@kernel
def word_spans(words: Out, outer: Array) -> int:
    """For each sample, a span with a row for each inner sequence but the first and the last."""
    for i in range(len(outer)):
        if span_length(outer, i) < 2:
            return i + 1
        append_span(words, i, span_length(outer, i) - 2)
    return 0


@kernel
def word_rows(
    index: Out,
    words: Array,
    outer: Array,
    inner: Array,
    spans: Array,
    windows: Array,
    tokens: Array,
    size: int,
    stride: int,
) -> None:
    """For each word, its first token's row in the window where it is far from both ends.

    An empty word has -1.
    """
    for i in range(len(words)):
        length, last = span_length(spans, i), span_length(windows, i) - 1
        for k in range(words[i, 0], words[i, 1]):
            word = outer[i, 0] + 1 + k - words[i, 0]
            position = inner[word, 0] - spans[i, 0]
            number = min(last, max(0, position - (size - stride) // 2) // stride)
            row = tokens[windows[i, 0] + number, 0] + position
            shift = window_shift(number, length, size, stride)
            index[k, 0] = row - shift if span_length(inner, word) else -1
