"""What image layers share: the shape of their input, their windows, and recording their output."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph.ir import Value
from paddlish.graph.ops.image import Side
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import Draft
from paddlish.layers.core.model_builder import LayerOutput


class Image(NamedTuple):
    channels: int
    height: int
    width: int

    @property
    def size(self) -> int:
        return math.prod(self)

    @property
    def pixels(self) -> int:
        return self.height * self.width


def channels_of(user: object, input: LayerOutput, num_channels: int | None) -> int | None:
    given = input.num_filters if num_channels is None else num_channels
    if given is None:
        return None
    channels = arguments.whole(given, f"num_channels of {user}")
    if input.size % channels:
        raise ConfigError(
            f"{user} cannot cut {input}, of size {input.size}, into {channels} channels"
        )
    return channels


def image_of(user: object, input: LayerOutput, num_channels: int | None = None) -> Image:
    """Either the channels or the height and width may be unknown. Unknown sides are near equal."""
    channels = channels_of(user, input, num_channels)
    if input.height and input.width:
        pixels = input.height * input.width
        image = Image(channels or max(1, input.size // pixels), input.height, input.width)
    elif channels:
        width = math.isqrt(input.size // channels)
        image = Image(channels, input.size // channels // width, width)
    else:
        raise ConfigError(
            f"{user} cannot tell the shape of {input}; "
            "give num_channels, or the data layer's height and width"
        )
    if image.size != input.size:
        raise ConfigError(
            f"{user} takes {input} for {image.channels} channel(s) of {image.height} x "
            f"{image.width}, which is size {image.size}, but it has size {input.size}; "
            "check num_channels and the data layer's height and width"
        )
    return image


def both_ways(user: object, argument: str, x: Any, y: Any, least: int = 1) -> tuple[int, int]:
    """(down, across), from an argument for x or a pair (x, y), and an optional one for y."""
    if y is None:
        x, y = x if isinstance(x, list | tuple) and len(x) == 2 else (x, x)
    across = arguments.whole(x, f"{argument} of {user}", least)
    return arguments.whole(y, f"{argument}_y of {user}", least), across


def slide(user: object, size: int, window: int, stride: int, padding: int, *, ceil: bool) -> Side:
    """With `ceil`, a last window that overhangs the padding counts too."""
    total = (size + 2 * padding - window + (stride - 1) * ceil) // stride + 1
    if total < 1:
        raise ConfigError(
            f"{user} has a window of {window}, but a side of its input is only "
            f"{size + 2 * padding} with padding"
        )
    return Side(size, window, stride, padding, total)


def finish_image(
    layer: Draft,
    image: Image,
    compute: Callable[[Value], Value],
    *,
    tells_channels: bool = True,
    **options: Any,
) -> LayerOutput:
    """`Draft.finish` for a layer from one dense input to `image`."""
    size, given = layer.whole(image.size, "the size"), layer.inputs[0].size
    output = layer.finish(size, lambda x: compute(fn.dense(x, given)), **options)
    output.height, output.width = image.height, image.width
    output.num_filters = image.channels if tells_channels else None
    return output
