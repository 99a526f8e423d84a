"""Shape inference for image layers: their input, their sliding windows and their output."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph.ir import Value
from paddlish.graph.ops import ConvAxis
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput


class ImageShape(NamedTuple):
    channels: int
    height: int
    width: int

    @property
    def size(self) -> int:
        return math.prod(self)

    @property
    def pixels(self) -> int:
        return self.height * self.width


def channels_of(consumer: object, input: LayerOutput, num_channels: int | None) -> int | None:
    given = input.num_filters if num_channels is None else num_channels
    if given is None:
        return None
    channels = arguments.int_arg(given, f"num_channels of {consumer}")
    if input.size % channels:
        raise ConfigError(
            f"{consumer} cannot cut {input}, of size {input.size}, into {channels} channels"
        )
    return channels


def image_shape_of(
    consumer: object, input: LayerOutput, num_channels: int | None = None
) -> ImageShape:
    """Either the channels or the height and width may be unknown. Unknown sides are near square."""
    channels = channels_of(consumer, input, num_channels)
    if input.height and input.width:
        pixels = input.height * input.width
        image = ImageShape(channels or max(1, input.size // pixels), input.height, input.width)
    elif channels:
        width = math.isqrt(input.size // channels)
        image = ImageShape(channels, input.size // channels // width, width)
    else:
        raise ConfigError(
            f"{consumer} cannot tell the shape of {input}; "
            "give num_channels, or the data layer's height and width"
        )
    if image.size != input.size:
        raise ConfigError(
            f"{consumer} takes {input} for {image.channels} channel(s) of {image.height} x "
            f"{image.width}, which is size {image.size}, but it has size {input.size}; "
            "check num_channels and the data layer's height and width"
        )
    return image


def yx_pair(consumer: object, argument: str, x: Any, y: Any, minimum: int = 1) -> tuple[int, int]:
    """(y, x), from an argument for x or a pair (x, y), and an optional one for y."""
    if y is None:
        x, y = x if isinstance(x, list | tuple) and len(x) == 2 else (x, x)
    along_x = arguments.int_arg(x, f"{argument} of {consumer}", minimum)
    return arguments.int_arg(y, f"{argument}_y of {consumer}", minimum), along_x


def window_axis(
    consumer: object, size: int, window: int, stride: int, padding: int, *, ceil: bool
) -> ConvAxis:
    """A sliding window on one axis. With `ceil`, a last one may overhang the padding."""
    total = (size + 2 * padding - window + (stride - 1) * ceil) // stride + 1
    if total < 1:
        raise ConfigError(
            f"{consumer} has a window of {window}, but a side of its input is only "
            f"{size + 2 * padding} with padding"
        )
    return ConvAxis(size, window, stride, padding, total)


def finish_image(
    layer: LayerBuilder,
    image: ImageShape,
    compute: Callable[[Value], Value],
    *,
    set_num_filters: bool = True,
    **options: Any,
) -> LayerOutput:
    """`LayerBuilder.finish` for a layer from one dense input to `image`."""
    size, given = layer.int_arg(image.size, "the size"), layer.inputs[0].size
    output = layer.finish(size, lambda x: compute(fn.check_dense(x, given)), **options)
    output.height, output.width = image.height, image.width
    output.num_filters = image.channels if set_num_filters else None
    return output
