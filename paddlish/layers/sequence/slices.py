"""Layers that pick parts of sequences by positions that other layers give."""

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.ir import Kind, Value, apply
from paddlish.kernels.cpu import ragged as ragged_kernels
from paddlish.kernels.cpu import slices as kernels
from paddlish.layers.core.layer_builder import Act, BiasAttr, LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput

__all__ = ["kmax_seq_score_layer", "seq_slice_layer", "sub_nested_seq_layer", "sub_seq_layer"]


def kmax_seq_score_layer(
    input: LayerOutput, name: str | None = None, beam_size: int = 1
) -> LayerOutput:
    """The positions of each sequence's `beam_size` highest scores, best first, and then -1.

    A nested input gives a row for each inner sequence. There is no gradient.

    PyTorch: the indices of `torch.topk`.
    """
    layer = LayerBuilder("kmax_seq_score_layer", name, input)
    layer.require(input.size == 1, f"needs an input of size 1, got {input.size}")
    count = layer.int_arg(beam_size, "beam_size")

    def compute(x: Value) -> Value:
        spans = ragged.inner_spans(fn.check_dense(x, 1).rows)
        inputs = [spans, fn.detach(x)]
        return fn.to_float(ragged.index_op(kernels.top_positions, inputs, spans.rows, count))

    return layer.finish(count, compute, keep_image_shape=False)


def sub_nested_seq_layer(
    input: LayerOutput, selected_indices: LayerOutput, name: str | None = None
) -> LayerOutput:
    """The inner sequences that the sample's row of `selected_indices` names, up to the first -1."""
    layer = LayerBuilder("sub_nested_seq_layer", name, input, selected_indices)

    def compute(x: Value, indices: Value) -> Value:
        if x.rows.level < 2 or not x.rows.parent:
            raise ConfigError("needs a nested sequence, but its input is not one")
        chosen = _slice_ranges(ragged.inner_spans(x.rows.parent), indices, indices)
        index = ragged.span_ends(chosen, last=False)
        return ragged.gather(x, ragged.select_sequences(x.rows, index))

    return layer.finish(input.size, compute)


def seq_slice_layer(
    input: LayerOutput,
    starts: LayerOutput | None,
    ends: LayerOutput | None,
    name: str | None = None,
) -> LayerOutput:
    """The steps from `starts` to `ends`, both included, of each sequence. None is that edge.

    Each has a dense row for each sequence or, if the input is nested, for each inner one. A nested
    input may have a slice for each column, up to the first -1, and the slices become its sample's
    inner sequences. A flat input takes one column.
    """
    bounds = [x for x in (starts, ends) if x is not None]
    layer = LayerBuilder("seq_slice_layer", name, input, *bounds)
    layer.require(bool(bounds), "needs starts or ends")
    layer.common_size(*bounds)

    def compute(x: Value, *given: Value) -> Value:
        if x.rows.level == 1 and given[0].width > 1:
            raise ConfigError(
                "would make several samples of one flat sequence; use a layer for each slice, or "
                "give it a nested sequence"
            )
        return _slices(x, None if starts is None else given[0], None if ends is None else given[-1])

    return layer.finish(input.size, compute)


def sub_seq_layer(
    input: LayerOutput,
    offsets: LayerOutput,
    sizes: LayerOutput,
    act: Act = None,
    bias_attr: BiasAttr = None,
    name: str | None = None,
) -> LayerOutput:
    """`sizes` steps of each sequence, from `offsets` on. Both have one id for each sample."""
    layer = LayerBuilder("sub_seq_layer", name, input, offsets, sizes, name_prefix="sub_seq")

    def compute(x: Value, *given: Value) -> Value:
        first, count = (
            fn.to_float(ragged.align(fn.check_kind(ids, Kind.IDS, width=1), x.rows.root))
            for ids in given
        )
        flat = _flattened(fn.check_dense(x, input.size))
        return _slices(flat, first, fn.affine(fn.add(first, count), 1, -1))

    bias = layer.create_bias(bias_attr, input.size, default=False)
    return layer.finish(input.size, compute, bias=bias, act=act)


def _slice_ranges(spans: Value, starts: Value | None, ends: Value | None) -> Value:
    """The [start, stop) of each slice of `spans`. Its rows are the slices of each sample."""
    what, samples = "its positions and its sequences", spans.rows.root
    bounds = [
        x and fn.detach(ragged.align(fn.check_dense(x), spans.rows, what)) for x in (starts, ends)
    ]
    # A missing bound is stood in for by the other, and marked.
    inputs = [ragged.sample_spans(spans.rows), bounds[0] or bounds[1], bounds[1] or bounds[0]]
    given = int(starts is not None), int(ends is not None)
    message = "has a position that is not a whole number within its sequence"
    inputs.append(spans)
    counts = ragged.index_op(
        kernels.slice_counts, inputs, samples, 2, *given, error_message=message
    )
    rows = ragged.child_rows(counts)
    return ragged.index_op(kernels.slice_ranges, [counts, *inputs], rows, 2, *given)


def _slices(x: Value, starts: Value | None, ends: Value | None) -> Value:
    ranges = _slice_ranges(ragged.inner_spans(x.rows), starts, ends)
    each = ragged.index_op(ragged_kernels.row_numbers, [], ranges.rows, 1)
    y = ragged.gather(x, ragged.select_sequences(x.rows, each, ranges))
    return y if x.rows.level > 1 else _flattened(y)


def _flattened(x: Value) -> Value:
    if x.rows.level < 2:
        return x
    rows = ragged.child_rows(ragged.sample_spans(x.rows))
    y = apply(ops.Reshape(), [x], rows, x.width, x.kind)
    y.id_range = x.id_range
    return y
