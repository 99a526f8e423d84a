"""Sequences of words, as overlapping windows of their tokens and back as a row for each word."""

from paddlish.errors import ConfigError
from paddlish.graph.functional import ragged
from paddlish.graph.ir import Rows, Value
from paddlish.kernels.cpu.sequence import windows as kernels

MIN_SIZE = 8
_LAYOUT = "an inner sequence of ids for each word, and one for the special token at each end"


def to_windows(x: Value, size: int) -> Value:
    """Windows of at most `size` of the tokens of `x`. Later layers see each as a sample."""
    return ragged.gather(x, _indices(x.rows, size)[0])


def first_of_words(windows: Value, source: Rows, size: int) -> Value:
    """From rows like those that `to_windows` made of `source`, that of each word's first token."""
    return ragged.gather(windows, _indices(source, size)[1])


def _indices(rows: Rows, size: int) -> tuple[Value, Value]:
    if rows.level != 2 or not rows.parent:
        raise ConfigError(f"needs {_LAYOUT}, as a text slot with the option sequence gives")
    inner, outer = ragged.inner_spans(rows), ragged.inner_spans(rows.parent)
    shape = size, (size - 2) * 3 // 4  # So a word has an eighth of a window on either side.

    def make() -> tuple[Value, Value]:
        spans = ragged.sample_spans(rows)
        windows = ragged.index_op(kernels.window_spans, [spans], spans.rows, 2, *shape)
        samples = Rows(spans=windows, height_source=windows)  # With no parent, they are a root.
        tokens = ragged.index_op(kernels.window_token_spans, [windows, spans], samples, 2, size)
        inputs = [tokens, windows, spans]
        index = ragged.index_op(kernels.window_tokens, inputs, ragged.child_rows(tokens), 1, *shape)
        words = ragged.index_op(
            kernels.word_spans, [outer], spans.rows, 2, error_message=f"needs {_LAYOUT}"
        )
        inputs = [words, outer, inner, spans, windows, tokens]
        return index, ragged.index_op(
            kernels.word_rows, inputs, ragged.child_rows(words), 1, *shape
        )

    return rows.cached(("windows", size), make)
