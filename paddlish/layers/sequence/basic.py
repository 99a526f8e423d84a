"""Layers that reduce, expand and reshape sequences."""

import logging
from collections.abc import Callable
from typing import Any

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import ragged, strided_copy
from paddlish.graph.ir import Rows, Value, apply
from paddlish.kernels.cpu import ragged as kernels
from paddlish.kernels.cpu import slices as slice_kernels
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import Act, Attr, BiasAttr, LayerAttr, LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.pooling_types import AvgPooling, BasePoolingType, MaxPooling

__all__ = [
    "AggregateLevel",
    "ExpandLevel",
    "expand_layer",
    "first_seq",
    "last_seq",
    "pooling_layer",
    "resize_layer",
    "row_conv_layer",
    "seq_concat_layer",
    "seq_reshape_layer",
]


class AggregateLevel:
    """What is reduced to one row: a whole sample, or each inner sequence of a nested one."""

    EACH_TIMESTEP = TO_NO_SEQUENCE = "non-seq"
    EACH_SEQUENCE = TO_SEQUENCE = "seq"


class ExpandLevel:
    """What each row that is expanded stands for: a whole sample, or an inner sequence."""

    FROM_TIMESTEP = FROM_NO_SEQUENCE = AggregateLevel.EACH_TIMESTEP
    FROM_SEQUENCE = AggregateLevel.EACH_SEQUENCE


def _spans_at(layer: LayerBuilder, level: str, argument: str) -> Callable[[Rows], Value]:
    levels = (AggregateLevel.EACH_TIMESTEP, AggregateLevel.EACH_SEQUENCE)
    layer.require(
        level in levels, f"needs {argument} to be {levels[0]!r} or {levels[1]!r}, got {level!r}"
    )

    def inner_spans(rows: Rows) -> Value:
        if rows.level < 2:
            raise ConfigError(
                f"needs a nested sequence for this {argument}, but its input is not one"
            )
        return ragged.inner_spans(rows)

    return ragged.sequence_spans if level == AggregateLevel.EACH_TIMESTEP else inner_spans


def _stride_arg(layer: LayerBuilder, stride: int, level: str) -> int:
    stride = layer.int_arg(stride, "stride", minimum=-1)
    layer.require(
        stride <= 0 or level == AggregateLevel.EACH_TIMESTEP,
        "takes a stride only at the default agg_level",
    )
    return stride


def _windows(x: Value, stride: int) -> Value:
    """For each sequence, the span of its windows."""
    if x.rows.level > 1:
        raise ConfigError("takes a stride only on a flat sequence, but its input is nested")
    spans = ragged.sequence_spans(x.rows)
    return ragged.index_op(kernels.strided_spans, [spans], spans.rows, 2, stride)


def pooling_layer(
    input: LayerOutput,
    pooling_type: BasePoolingType | None = None,
    name: str | None = None,
    bias_attr: BiasAttr = None,
    agg_level: str = AggregateLevel.EACH_TIMESTEP,
    layer_attr: LayerAttr = None,
    *,
    stride: int = -1,
) -> LayerOutput:
    """Each sequence as one row: by default the maximum of each column. An empty one gives zeros.

    With a `stride`, each window of that many rows gives one, and the last may be shorter.

    Pooling over time. PyTorch: `torch.segment_reduce`.
    """
    layer = LayerBuilder("pooling_layer", name, input, name_prefix="seq_pooling")
    spans_of = _spans_at(layer, agg_level, "agg_level")
    stride = _stride_arg(layer, stride, agg_level)
    pooling: Any = arguments.instance_arg(
        pooling_type or MaxPooling(), BasePoolingType, "pooling_type", "a pooling type"
    )
    gives_index = isinstance(pooling, MaxPooling) and bool(pooling.output_max_index)
    bias = layer.create_bias(bias_attr, input.size, default=False)
    layer.require(not (gives_index and bias), "gives positions, so it can have no bias")

    def compute(x: Value) -> Value:
        spans = spans_of(fn.check_dense(x).rows)
        if stride > 0:
            windows = _windows(x, stride)
            rows = ragged.child_rows(windows)
            spans = ragged.index_op(slice_kernels.stride_windows, [windows, spans], rows, 2, stride)
        if isinstance(pooling, AvgPooling):
            return fn.segment_reduce(x, spans, pooling.strategy)  # type: ignore[arg-type]
        y, argmax = fn.segment_max(x, spans)
        return (
            fn.to_float(ragged.index_op(kernels.offsets_in_spans, [argmax, spans], y.rows, y.width))
            if gives_index
            else y
        )

    return layer.finish(input.size, compute, bias=bias, attr=layer_attr)


def last_seq(
    input: LayerOutput,
    name: str | None = None,
    agg_level: str = AggregateLevel.EACH_TIMESTEP,
    stride: int = -1,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """The last row of each sequence or, with a stride, of each window of that many rows."""
    return _first_or_last(
        LayerBuilder("last_seq", name, input), agg_level, stride, layer_attr, last=True
    )


def first_seq(
    input: LayerOutput,
    name: str | None = None,
    agg_level: str = AggregateLevel.EACH_TIMESTEP,
    stride: int = -1,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """The first row of each sequence or, with a stride, of each window counted from its end."""
    return _first_or_last(
        LayerBuilder("first_seq", name, input), agg_level, stride, layer_attr, last=False
    )


def _first_or_last(
    layer: LayerBuilder, level: str, stride: int, attr: LayerAttr, *, last: bool
) -> LayerOutput:
    (input,) = layer.inputs
    spans_of = _spans_at(layer, level, "agg_level")
    stride = _stride_arg(layer, stride, level)
    if input.reverse is last:
        logging.getLogger("paddlish").warning(
            "%s: %s reads the step at which %s starts, so it sees one token only",
            layer.output.place,
            layer.output,
            input,
        )

    def compute(x: Value) -> Value:
        spans = spans_of(x.rows)
        if stride <= 0:
            return ragged.gather(x, ragged.span_ends(spans, last=last))
        windows = _windows(x, stride)
        return ragged.gather(
            x,
            ragged.index_op(
                kernels.strided_rows,
                [windows, spans],
                ragged.child_rows(windows),
                1,
                stride,
                int(last),
            ),
        )

    return layer.finish(input.size, compute, attr=attr)


def expand_layer(
    input: LayerOutput,
    expand_as: LayerOutput,
    name: str | None = None,
    bias_attr: BiasAttr = False,
    expand_level: str = ExpandLevel.FROM_TIMESTEP,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """The row of each sample, or of each inner sequence, copied to its tokens in `expand_as`.

    PyTorch: `torch.repeat_interleave`, by the lengths of `expand_as`.
    """
    layer = LayerBuilder("expand_layer", name, input, expand_as)
    spans_of = _spans_at(layer, expand_level, "expand_level")

    def compute(x: Value, like: Value) -> Value:
        spans = spans_of(like.rows)
        return ragged.gather(
            ragged.align(x, spans.rows, "its input and the sequences of expand_as"),
            ragged.segment_ids(like.rows, spans),
        )

    return layer.finish(
        input.size,
        compute,
        bias=layer.create_bias(bias_attr, input.size, default=False),
        attr=layer_attr,
    )


def seq_concat_layer(
    a: LayerOutput,
    b: LayerOutput,
    act: Act = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
    bias_attr: BiasAttr = None,
) -> LayerOutput:
    """For each sample, the rows of `a` and then those of `b`, as one flat sequence."""
    layer = LayerBuilder("seq_concat_layer", name, a, b, name_prefix="seqconcat")
    size = layer.common_size(a, b)

    def compute(*operands: Value) -> Value:
        return strided_copy.concat_sequences(*(fn.check_dense(x, size) for x in operands))

    return layer.finish(
        size,
        compute,
        bias=layer.create_bias(bias_attr, size, default=False),
        act=act,
        attr=layer_attr,
    )


def seq_reshape_layer(
    input: LayerOutput,
    reshape_size: int,
    act: Act = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
    bias_attr: BiasAttr = None,
) -> LayerOutput:
    """The numbers of each sequence in the same order, in rows of `reshape_size`."""
    layer = LayerBuilder("seq_reshape_layer", name, input, name_prefix="seqreshape")
    size = layer.int_arg(reshape_size, "reshape_size")

    def compute(x: Value) -> Value:
        return _recut(x, ragged.sequence_spans(fn.check_dense(x).rows), size)

    bias = layer.create_bias(bias_attr, size, default=False)
    return layer.finish(size, compute, bias=bias, act=act, attr=layer_attr, keep_image_shape=False)


def resize_layer(input: LayerOutput, size: int, name: str | None = None) -> LayerOutput:
    """The numbers of each sample, be it a row or a sequence, as a sequence of rows of `size`.

    A row never takes numbers from two samples.
    """
    layer = LayerBuilder("resize_layer", name, input, name_prefix="resize")
    size = layer.int_arg(size, "size")

    def compute(x: Value) -> Value:
        is_same = fn.check_dense(x).width == size and not x.rows.level
        return x if is_same else _recut(x, ragged.sample_spans(x.rows), size)

    return layer.finish(size, compute, keep_image_shape=False)


def _recut(x: Value, spans: Value, size: int) -> Value:
    message = f"cannot cut this sequence, with rows of {x.width}, into rows of {size}"
    new = ragged.index_op(
        kernels.reshaped_spans, [spans], spans.rows, 2, x.width, size, error_message=message
    )
    return apply(ops.Reshape(), [x], ragged.child_rows(new), size)


def row_conv_layer(
    input: LayerOutput,
    context_len: int,
    act: Act = None,
    name: str | None = None,
    param_attr: Attr = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """act(the sum over j of w[j] * x[t + j]), column by column, and by default linear.

    j goes from 0 to below `context_len`, or to the sequence's end. This is the lookahead
    convolution of Deep Speech 2.
    """
    layer = LayerBuilder("row_conv_layer", name, input)
    count, size = layer.int_arg(context_len, "context_len"), input.size
    w = layer.create_weight(0, (count, size), param_attr)

    def compute(x: Value) -> Value:
        ahead = ragged.gather(fn.check_dense(x, size), ragged.context_index(x.rows, 0, count))
        terms = fn.mul(ahead, fn.reshape(fn.weight(w), 1, count * size))
        return fn.add(*(fn.slice_columns(terms, j * size, size) for j in range(count)))

    return layer.finish(size, compute, act=act, attr=layer_attr)
