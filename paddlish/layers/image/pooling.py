"""Layers that pool the pixels or the channels of an image."""

from collections.abc import Callable

from paddlish.graph import functional as fn
from paddlish.graph.functional import image as images
from paddlish.graph.ir import Value
from paddlish.graph.ops import ConvAxis, WindowAxis
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import LayerAttr, LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.image.shapes import (
    ImageShape,
    finish_image,
    image_shape_of,
    window_axis,
    yx_pair,
)
from paddlish.layers.pooling_types import (
    AvgPooling,
    BasePoolingType,
    CudnnAvgInclPadPooling,
    MaxPooling,
)

__all__ = ["img_pool_layer", "maxout_layer", "spp_layer"]

_AREA_POWERS = {"sum": 0.0, "average": 1.0, "squarerootn": 0.5}
MAX_PYRAMID_HEIGHT = 16


def _weighted_windows(axis: ConvAxis, step: int, power: float, excludes: bool | None) -> WindowAxis:
    """By default padding counts towards the area of a window, but overhang beyond it does not."""
    windows = []
    for position in range(axis.output_size):
        length = min(axis.kernel_size, axis.input_size + axis.padding - axis.start(position))
        if excludes is not None:
            length = len(axis.pixels(position)) if excludes else axis.kernel_size
        windows.append(tuple((at * step, length**-power) for at in axis.pixels(position)))
    return tuple(windows)


def _pooling(
    layer: LayerBuilder,
    pool_type: BasePoolingType | None,
    channels: int,
    excludes: bool | None = None,
) -> Callable[[Value, ConvAxis, ConvAxis], Value]:
    """A function from an NHWC image to the pooled one in NCHW."""
    pooling = MaxPooling() if pool_type is None else pool_type
    arguments.instance_arg(
        pooling, BasePoolingType, f"pool_type of {layer.output}", "a pooling type"
    )
    if isinstance(pooling, CudnnAvgInclPadPooling):
        layer.require(not excludes, "counts the padding, so it cannot take exclude_mode=True")
        excludes = False
    if isinstance(pooling, AvgPooling):
        reduce, power = images.window_sum, _AREA_POWERS[pooling.strategy]
    else:
        is_plain = isinstance(pooling, MaxPooling) and not pooling.output_max_index
        layer.require(is_plain, "pools by the maximum, without output_max_index, or by a sum")
        reduce, power = images.max_pool2d, 0.0

    def pool(x: Value, y_axis: ConvAxis, x_axis: ConvAxis) -> Value:
        y = reduce(
            x,
            _weighted_windows(y_axis, x_axis.input_size, power, excludes),
            _weighted_windows(x_axis, 1, power, excludes),
            channels,
        )
        return images.to_channels_first(y, channels)

    return pool


def img_pool_layer(
    input: LayerOutput,
    pool_size: int,
    name: str | None = None,
    num_channels: int | None = None,
    pool_type: BasePoolingType | None = None,
    stride: int = 1,
    padding: int = 0,
    layer_attr: LayerAttr = None,
    pool_size_y: int | None = None,
    stride_y: int | None = None,
    padding_y: int | None = None,
    ceil_mode: bool = True,
    *,
    exclude_mode: bool | None = None,
) -> LayerOutput:
    """Pools each window of each channel, by default to its maximum. The default stride is 1.

    A side becomes (side + 2 * padding - pool_size) / stride + 1, rounded up if `ceil_mode`. A
    maximum sees only real pixels, and is 0 if there are none. An average counts the padding, but
    not what overhangs it. With an `exclude_mode` of True it counts only real pixels, and with False
    the whole window.

    PyTorch: `nn.MaxPool2d` or `nn.AvgPool2d`, whose default stride and `ceil_mode` differ.
    """
    layer = LayerBuilder("img_pool_layer", name, input, name_prefix="pool")
    consumer = layer.output
    channels, *sizes = image_shape_of(consumer, input, num_channels)
    y_axis, x_axis = (
        window_axis(consumer, *geometry, ceil=bool(ceil_mode))
        for geometry in zip(
            sizes,
            yx_pair(consumer, "pool_size", pool_size, pool_size_y),
            yx_pair(consumer, "stride", stride, stride_y),
            yx_pair(consumer, "padding", padding, padding_y, minimum=0),
            strict=True,
        )
    )
    pool = _pooling(layer, pool_type, channels, exclude_mode)
    return finish_image(
        layer,
        ImageShape(channels, y_axis.output_size, x_axis.output_size),
        lambda x: pool(images.to_channels_last(x, channels), y_axis, x_axis),
        attr=layer_attr,
    )


def spp_layer(
    input: LayerOutput,
    name: str | None = None,
    num_channels: int | None = None,
    pool_type: BasePoolingType | None = None,
    pyramid_height: int | None = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """Spatial pyramid pooling: 1 x 1, 2 x 2, 4 x 4, ... bins, one level after another.

    There are `pyramid_height` levels, each [channel][y][x]. The default pooling is the maximum.
    """
    layer = LayerBuilder("spp_layer", name, input, name_prefix="spp")
    image = image_shape_of(layer.output, input, num_channels)
    height = layer.int_arg(pyramid_height, "pyramid_height")
    layer.require(
        height <= MAX_PYRAMID_HEIGHT, f"takes a pyramid_height of at most {MAX_PYRAMID_HEIGHT}"
    )
    levels = [2**level for level in range(height)]
    pool = _pooling(layer, pool_type, image.channels)

    def make_axis(size: int, bins: int) -> ConvAxis:
        window = -(-size // bins)
        return ConvAxis(size, window, window, (window * bins - size + 1) // 2, bins)

    def compute(x: Value) -> Value:
        x = images.to_channels_last(x, image.channels)
        return fn.concat(
            [pool(x, make_axis(image.height, n), make_axis(image.width, n)) for n in levels]
        )

    pooled = ImageShape(image.channels, 1, sum(bins * bins for bins in levels))
    return finish_image(layer, pooled, compute, attr=layer_attr)


def maxout_layer(
    input: LayerOutput,
    groups: int,
    num_channels: int | None = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """For each pixel, the maximum of each `groups` consecutive channels."""
    layer = LayerBuilder("maxout_layer", name, input)
    image, group_size = (
        image_shape_of(layer.output, input, num_channels),
        layer.int_arg(groups, "groups"),
    )
    layer.require(
        image.channels % group_size == 0,
        f"cannot cut {image.channels} channels into groups of {group_size}",
    )
    channel_groups = images.unweighted_axis(
        range(first, first + group_size) for first in range(0, image.channels, group_size)
    )
    return finish_image(
        layer,
        image._replace(channels=len(channel_groups)),
        lambda x: images.max_pool2d(x, channel_groups, images.UNIT_AXIS, image.pixels),
        set_num_filters=False,
        attr=layer_attr,
    )
