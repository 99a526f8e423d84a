"""Layers that pool the pixels or the channels of an image."""

from collections.abc import Callable

from paddlish.graph import functional as fn
from paddlish.graph.ir import Value
from paddlish.graph.ops import image as images
from paddlish.graph.ops.image import Axis, Side
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import Draft, LayerAttr
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.image.shapes import Image, both_ways, finish_image, image_of, slide
from paddlish.layers.pooling_types import AvgPooling, BasePoolingType, MaxPooling

__all__ = ["img_pool_layer", "maxout_layer", "spp_layer"]

_AREA_POWERS = {"sum": 0.0, "average": 1.0, "squarerootn": 0.5}
TALLEST_PYRAMID = 16


def _axis(side: Side, step: int, power: float) -> Axis:
    """Padding counts towards the area of a window, but overhang beyond it does not."""
    windows = []
    for position in range(side.total):
        length = min(side.window, side.size + side.padding - side.start(position))
        windows.append(tuple((at * step, length**-power) for at in side.pixels(position)))
    return tuple(windows)


def _pooling(
    layer: Draft, pool_type: BasePoolingType | None, channels: int
) -> Callable[[Value, Side, Side], Value]:
    """A function from an image with channels last to the pooled one with channels first."""
    kind = MaxPooling() if pool_type is None else pool_type
    arguments.instance(kind, BasePoolingType, f"pool_type of {layer.output}", "a pooling type")
    if isinstance(kind, AvgPooling):
        reduce, power = images.window_sum, _AREA_POWERS[kind.strategy]
    else:
        is_plain = isinstance(kind, MaxPooling) and not kind.output_max_index
        layer.require(is_plain, "pools by the maximum, without output_max_index, or by a sum")
        reduce, power = images.window_max, 0.0

    def pool(x: Value, down: Side, across: Side) -> Value:
        y = reduce(x, _axis(down, across.size, power), _axis(across, 1, power), channels)
        return images.channels_first(y, channels)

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
) -> LayerOutput:
    """Pools each window of each channel, by default to its maximum. The default stride is 1.

    A side becomes (side + 2 * padding - pool_size) / stride + 1, rounded up if `ceil_mode`. A
    maximum sees only real pixels, and is 0 if there are none. An average counts the padding.
    """
    layer = Draft("img_pool_layer", name, input, stem="pool")
    user = layer.output
    channels, *sizes = image_of(user, input, num_channels)
    down, across = (
        slide(user, *side, ceil=bool(ceil_mode))
        for side in zip(
            sizes,
            both_ways(user, "pool_size", pool_size, pool_size_y),
            both_ways(user, "stride", stride, stride_y),
            both_ways(user, "padding", padding, padding_y, least=0),
            strict=True,
        )
    )
    pool = _pooling(layer, pool_type, channels)
    return finish_image(
        layer,
        Image(channels, down.total, across.total),
        lambda x: pool(images.channels_last(x, channels), down, across),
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
    """The image pooled into 1 x 1, 2 x 2, 4 x 4, ... bins, one level after another.

    There are `pyramid_height` levels, each [channel][y][x]. The default pooling is the maximum.
    """
    layer = Draft("spp_layer", name, input, stem="spp")
    image = image_of(layer.output, input, num_channels)
    height = layer.whole(pyramid_height, "pyramid_height")
    layer.require(height <= TALLEST_PYRAMID, f"takes a pyramid_height of at most {TALLEST_PYRAMID}")
    levels = [2**level for level in range(height)]
    pool = _pooling(layer, pool_type, image.channels)

    def side(size: int, bins: int) -> Side:
        window = -(-size // bins)
        return Side(size, window, window, (window * bins - size + 1) // 2, bins)

    def compute(x: Value) -> Value:
        x = images.channels_last(x, image.channels)
        return fn.concat([pool(x, side(image.height, n), side(image.width, n)) for n in levels])

    pooled = Image(image.channels, 1, sum(bins * bins for bins in levels))
    return finish_image(layer, pooled, compute, attr=layer_attr)


def maxout_layer(
    input: LayerOutput,
    groups: int,
    num_channels: int | None = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """For each pixel, the maximum of each run of `groups` channels."""
    layer = Draft("maxout_layer", name, input)
    image, run = image_of(layer.output, input, num_channels), layer.whole(groups, "groups")
    layer.require(
        image.channels % run == 0, f"cannot cut {image.channels} channels into groups of {run}"
    )
    runs = images.axis(range(first, first + run) for first in range(0, image.channels, run))
    return finish_image(
        layer,
        image._replace(channels=len(runs)),
        lambda x: images.window_max(x, runs, images.SINGLE, image.pixels),
        tells_channels=False,
        attr=layer_attr,
    )
