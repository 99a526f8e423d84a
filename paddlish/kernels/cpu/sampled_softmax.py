"""Kernels for NCE and the hierarchical sigmoid, which score a few classes for each row.

A row with a negative label has no true class.
"""

from paddlish.jit.language import Array, Out, Part, inline, kernel, thread_range
from paddlish.kernels.cpu.bmm import dot
from paddlish.kernels.cpu.ragged import append_span
from paddlish.kernels.rng import stream_key, uniform


@kernel
def sampled_dot(part: Part, y: Out, table: Array, spans: Array, ids: Array, x: Array) -> None:
    """y[t] = x[i] . table[ids[t]] for each t of span i: a sampled dense-dense matmul (SDDMM)."""
    for i in thread_range(part, len(spans)):
        for t in range(spans[i, 0], spans[i, 1]):
            y[t, 0] = dot(x[i], table[ids[t, 0]])


@kernel
def tree_path_spans(spans: Out, label: Array, classes: int) -> int:
    """A span for each label's path in the tree. As in a heap, its leaf is label + classes."""
    for i in range(len(spans)):
        code, depth = label[i, 0] + classes if label[i, 0] >= 0 else 1, 0
        while code >> depth > 1:
            depth += 1
        if append_span(spans, i, depth):
            return i + 1
    return 0


@kernel
def tree_path_nodes(steps: Out, spans: Array, label: Array, classes: int, sides: int) -> None:
    """From the leaf up: each parent's row in the table or, with `sides`, the child's side."""
    for i in range(len(spans)):
        code = label[i, 0] + classes
        for t in range(spans[i, 0], spans[i, 1]):
            steps[t, 0] = code & 1 if sides else (code >> 1) - 1
            code >>= 1


@kernel
def negative_sample_spans(spans: Out, true_spans: Array, true_ids: Array, draws: int) -> int:
    """A span for each row's true ids and `draws` negative samples."""
    for i in range(len(spans)):
        count = draws
        for t in range(true_spans[i, 0], true_spans[i, 1]):
            count += true_ids[t, 0] >= 0
        if append_span(spans, i, count):
            return i + 1
    return 0


@inline
def _noise_class(u: float, classes: int, cumulative: Array, guide: Array) -> int:
    """The first class whose cumulative probability exceeds u, by the guide table method.

    The search starts from an entry of `guide`, which is one or two classes short of the result.
    """
    found = int(u * classes)
    if cumulative is not None:
        found = guide[found]
        while cumulative[found] <= u:
            found += 1
    return found


@kernel
def negative_sample(
    part: Part,
    ids: Out,
    is_true: Out,
    spans: Array,
    true_spans: Array,
    true_ids: Array,
    row_keys: Array,
    classes: int,
    cumulative: Array,
    guide: Array,
    seed: int,
    step: Array,
) -> None:
    """Fill each span with its true ids, and then with samples of the noise distribution."""
    for i in thread_range(part, len(spans)):
        at, key = spans[i, 0], stream_key(seed, step[0], i if row_keys is None else row_keys[i, 0])
        for t in range(true_spans[i, 0], true_spans[i, 1]):
            if true_ids[t, 0] >= 0:
                ids[at, 0], is_true[at, 0] = true_ids[t, 0], 1
                at += 1
        for t in range(at, spans[i, 1]):
            ids[t, 0] = _noise_class(uniform(key, t - at), classes, cumulative, guide)
            is_true[t, 0] = 0
