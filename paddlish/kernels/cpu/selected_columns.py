"""Kernels on the outputs of selected columns (CSR): each span of a flat array is one row."""

from paddlish.jit.language import Array, Out, Part, as_matrix, inline, kernel, thread_range
from paddlish.kernels.cpu import softmax
from paddlish.kernels.cpu.ragged import span_length


@inline
def _row(values: Array, spans: Array, i: int) -> Array:
    return as_matrix(values[spans[i, 0] :], 1, span_length(spans, i))


@kernel
def span_lengths(lengths: Out, spans: Array) -> None:
    for i in range(len(spans)):
        lengths[i, 0] = span_length(spans, i)


@kernel
def span_rows(index: Out, spans: Array, positions: Array) -> None:
    """Turn positions within each span into row numbers. A negative position gives -1."""
    for i in range(len(index)):
        for j in range(index.shape[1]):
            index[i, j] = spans[i, 0] + positions[i, j] if positions[i, j] >= 0 else -1


@kernel
def top_k_error(part: Part, wrong: Out, values: Array, spans: Array, label: Array, k: int) -> None:
    for i in thread_range(part, len(spans)):
        wrong[i, 0] = 1
        if label[i, 0] >= 0:
            softmax.top_k_error(Part(0, 1), wrong[i:], _row(values, spans, i), label[i:], k)


@kernel
def top_k(part: Part, ids: Out, best: Out, values: Array, spans: Array) -> None:
    for i in thread_range(part, len(spans)):
        softmax.top_k(Part(0, 1), ids[i:], best[i:], _row(values, spans, i))
