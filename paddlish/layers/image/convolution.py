"""2-D convolution, as a layer and as a term of `mixed_layer`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph.functional import strided_copy
from paddlish.graph.functional.image import conv2d
from paddlish.graph.ir import Value
from paddlish.graph.model import Parameter
from paddlish.graph.ops import Conv2d, ConvAxis, LoopDim
from paddlish.layers.activations import ReluActivation
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import (
    Act,
    Attr,
    BiasAttr,
    LayerAttr,
    LayerBuilder,
    check_layer,
)
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.dense.mixed import Term
from paddlish.layers.image.shapes import (
    ImageShape,
    finish_image,
    image_shape_of,
    window_axis,
    yx_pair,
)

__all__ = ["conv_operator", "conv_projection", "img_conv_layer"]

IntOrPair: TypeAlias = int | Sequence[int]
"""One number, or a pair (x, y)."""


def _convolution(
    consumer: object,
    input: LayerOutput,
    num_channels: int | None,
    num_filters: int,
    groups: int,
    trans: bool,
    dilations: tuple[int, int] = (1, 1),
    **geometry: tuple[IntOrPair, int | None],
) -> Conv2d:
    image = image_shape_of(consumer, check_layer(input, consumer), num_channels)
    filters = arguments.int_arg(num_filters, f"num_filters of {consumer}")
    groups = arguments.int_arg(groups, f"groups of {consumer}")
    if image.channels % groups or filters % groups:
        raise ConfigError(
            f"{consumer} cannot share {image.channels} channels and {filters} filters "
            f"among {groups} groups"
        )

    def make_axis(size: int, window: int, stride: int, padding: int, dilation: int) -> ConvAxis:
        window = (window - 1) * dilation + 1
        if not trans:
            return window_axis(consumer, size, window, stride, padding, ceil=False)
        full_size = (size - 1) * stride + window
        if full_size <= 2 * padding:
            raise ConfigError(
                f"{consumer} takes a padding of {padding} off both ends of only {full_size}"
            )
        return ConvAxis(full_size - 2 * padding, window, stride, padding, size)

    given = (
        yx_pair(consumer, name, *pair, int(name != "padding")) for name, pair in geometry.items()
    )
    y_axis, x_axis = map(make_axis, (image.height, image.width), *given, dilations)
    if trans:
        return Conv2d(y_axis, x_axis, filters, image.channels, groups, transposed=True)
    return Conv2d(y_axis, x_axis, image.channels, filters, groups)


def _filters(layer: LayerBuilder, index: int, op: Conv2d, attr: Attr) -> Parameter:
    std = math.sqrt(2 / (op.x_axis.kernel_size**2 * op.input_shape[0]))
    return layer.create_weight(index, op.filter_shape, attr, std)


def _undilated(op: Conv2d, dilations: tuple[int, int]) -> Conv2d:
    y_axis, x_axis = (
        axis._replace(kernel_size=(axis.kernel_size - 1) // dilation + 1)
        for axis, dilation in zip((op.y_axis, op.x_axis), dilations, strict=True)
    )
    return replace(op, y_axis=y_axis, x_axis=x_axis)


def _dilated(w: Value, op: Conv2d, dilations: tuple[int, int]) -> Value:
    """The filters of `op`, which have zeros between those of `w`."""
    plain = _undilated(op, dilations)
    height, width = plain.y_axis.kernel_size, plain.x_axis.kernel_size
    loops = (
        LoopDim(w.width // plain.taps, op.taps, plain.taps),
        LoopDim(height, dilations[0] * op.x_axis.kernel_size, width),
        LoopDim(width, dilations[1], 1),
    )
    return w if plain == op else strided_copy.copy(w, op.filter_shape[1], 1, *loops)


def img_conv_layer(
    input: LayerOutput,
    filter_size: IntOrPair,
    num_filters: int,
    name: str | None = None,
    num_channels: int | None = None,
    act: Act = None,
    groups: int = 1,
    stride: IntOrPair = 1,
    padding: IntOrPair = 0,
    bias_attr: BiasAttr = None,
    param_attr: Attr = None,
    shared_biases: bool = True,
    layer_attr: LayerAttr = None,
    filter_size_y: int | None = None,
    stride_y: int | None = None,
    padding_y: int | None = None,
    trans: bool = False,
    layer_type: str | None = None,
    *,
    dilation: IntOrPair = 1,
    dilation_y: int | None = None,
) -> LayerOutput:
    """act(each window of the zero-padded image times each filter + b), with ReLU by default.

    A side becomes (side + 2 * padding - filter_size) // stride + 1. Sizes may be pairs (x, y). The
    weight is [filter][channel of its group][y][x], and the bias has a value for each filter or,
    without `shared_biases`, for each output. `trans` gives the adjoint: a side becomes
    (side - 1) * stride + filter_size - 2 * padding, and the weight is [channel][filter][y][x].
    Taps lie `dilation` pixels apart, which costs as much as a full filter of that reach.

    PyTorch: `nn.Conv2d`, or `nn.ConvTranspose2d` with `trans`. A row is an image in CHW order.
    """
    layer = LayerBuilder("img_conv_layer", name, input, name_prefix="conv")
    layer_types = [base + "t" * bool(trans) for base in ("exconv", "cudnn_conv")]
    layer.require(
        layer_type in (None, *layer_types),
        f"needs layer_type {' or '.join(layer_types)}, got {layer_type!r}",
    )
    dilations = yx_pair(layer.output, "dilation", dilation, dilation_y)
    op = _convolution(
        layer.output,
        input,
        num_channels,
        num_filters,
        groups,
        trans,
        dilations,
        filter_size=(filter_size, filter_size_y),
        stride=(stride, stride_y),
        padding=(padding, padding_y),
    )
    image, w = (
        ImageShape(*op.output_shape),
        _filters(layer, 0, _undilated(op, dilations), param_attr),
    )
    biases = image.channels if shared_biases else image.size
    bias = layer.create_bias(bias_attr, biases, default=True, std=biases**-0.5)
    shared, unshared = (bias, None) if shared_biases else (None, bias)
    return finish_image(
        layer,
        image,
        lambda x: conv2d(
            op, x, _dilated(fn.weight(w), op, dilations), shared and fn.weight(shared)
        ),
        bias=unshared,
        act=layer.activation_arg(act, ReluActivation),
        attr=layer_attr,
    )


def _term(
    function: str,
    inputs: list[LayerOutput],
    op: Conv2d,
    bind: Callable[[LayerBuilder, int, int], Callable[..., Value]],
) -> Term:
    size = arguments.int_arg(math.prod(op.output_shape), f"the size of {function}")
    return Term(function, inputs, size, bind, *op.output_shape)


def conv_projection(
    input: LayerOutput,
    filter_size: IntOrPair,
    num_filters: int,
    num_channels: int | None = None,
    stride: IntOrPair = 1,
    padding: IntOrPair = 0,
    filter_size_y: int | None = None,
    stride_y: int | None = None,
    padding_y: int | None = None,
    groups: int = 1,
    param_attr: Attr = None,
    trans: bool = False,
) -> Term:
    """The convolution of `img_conv_layer`. If it comes first, the layer has a bias per filter."""
    op = _convolution(
        "conv_projection",
        input,
        num_channels,
        num_filters,
        groups,
        trans,
        filter_size=(filter_size, filter_size_y),
        stride=(stride, stride_y),
        padding=(padding, padding_y),
    )

    def bind(layer: LayerBuilder, index: int, size: int) -> Callable[..., Value]:
        w = _filters(layer, index, op, param_attr)
        return lambda x: conv2d(op, fn.check_dense(x, input.size), fn.weight(w))

    return _term("conv_projection", [input], op, bind)


def conv_operator(
    img: LayerOutput,
    filter: LayerOutput,
    filter_size: IntOrPair,
    num_filters: int,
    num_channels: int | None = None,
    stride: IntOrPair = 1,
    padding: IntOrPair = 0,
    filter_size_y: int | None = None,
    stride_y: int | None = None,
    padding_y: int | None = None,
    trans: bool = False,
) -> Term:
    """Like `conv_projection`, but each sample's filters are its own row of the layer `filter`.

    This is a dynamic convolution.
    """
    op = _convolution(
        "conv_operator",
        img,
        num_channels,
        num_filters,
        1,
        trans,
        filter_size=(filter_size, filter_size_y),
        stride=(stride, stride_y),
        padding=(padding, padding_y),
    )
    weight_size = math.prod(op.filter_shape)

    def bind(layer: LayerBuilder, index: int, size: int) -> Callable[..., Value]:
        layer.require(
            filter.size == weight_size,
            f"needs size {weight_size} for the filters of its conv_operator, "
            f"but {filter} has size {filter.size}",
        )
        return lambda x, w: conv2d(
            op, fn.check_dense(x, img.size), fn.check_dense(w, weight_size, "its filter")
        )

    return _term("conv_operator", [img, filter], op, bind)
