"""`paddle.utils.image_util`: cropping, mirroring and centring, for providers and scripts.

Arrays are [channel][y][x], or [y][x] if they are grey. The star import also gives `np` and `Image`.
"""

import io
import os
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from paddlish.errors import DataError
from paddlish.extras import require_extra
from paddlish.trainer.python2 import cPickle

require_extra("images", "PIL", "paddle.utils.image_util")

from PIL import Image  # noqa: E402

Pixels: TypeAlias = NDArray[Any]


def load_image(img_path: str | os.PathLike[str], is_color: bool = True) -> Image.Image:
    """The image in a file, with three channels or with one."""
    with Image.open(img_path) as image:
        return image.convert("RGB" if is_color else "L")


def decode_jpeg(jpeg_string: bytes | str) -> Pixels:
    """A string is what `pickle.load(encoding="latin1")` makes of Python 2's bytes."""
    if isinstance(jpeg_string, str):
        jpeg_string = jpeg_string.encode("latin-1")
    pixels = np.array(Image.open(io.BytesIO(jpeg_string)))
    return np.moveaxis(pixels, 2, 0) if pixels.ndim == 3 else pixels


def resize_image(img: Image.Image, target_size: int) -> Image.Image:
    """Scale an image so that its shorter side is `target_size`."""
    width, height = (int(side * target_size / min(img.size) + 0.5) for side in img.size)
    return img.resize((width, height), Image.Resampling.LANCZOS)


def flip(im: Pixels) -> Pixels:
    """Swap left and right."""
    return im[..., ::-1]


def crop_img(im: Pixels, inner_size: int, color: bool = True, test: bool = True) -> Pixels:
    """The middle square or, unless `test`, a random one that is mirrored half of the time.

    A side that is too short is first padded with zeros at both ends.
    """
    if im.ndim != (3 if color else 2):
        raise DataError(f"an image with color={color} cannot have the shape {im.shape}")
    shortfall = [max(0, inner_size - side) for side in im.shape[-2:]]
    margins = [(0, 0)] * (im.ndim - 2) + [(count // 2, count - count // 2) for count in shortfall]
    padded = np.pad(im.astype(np.float32), margins)
    spare = [side - inner_size for side in padded.shape[-2:]]
    top, left = (count // 2 if test else np.random.randint(count + 1) for count in spare)
    square = padded[..., top : top + inner_size, left : left + inner_size]
    return square if test or np.random.randint(2) else flip(square)


def preprocess_img(
    im: Pixels, img_mean: Pixels, crop_size: int, is_train: bool, color: bool = True
) -> Pixels:
    """A crop, less the mean image, as one row."""
    return np.ravel(crop_img(im, crop_size, color, test=not is_train) - img_mean)


def load_meta(
    meta_path: str | os.PathLike[str], mean_img_size: int, crop_size: int, color: bool = True
) -> Pixels:
    """The middle of the mean image, which an `.npz` file or a pickle holds as `data_mean`."""
    with open(meta_path, "rb") as file:
        is_pickle = not file.peek(2).startswith(b"PK")
        mean = (cPickle.load(file) if is_pickle else np.load(file))["data_mean"]
    shape = (3,) * bool(color) + (mean_img_size, mean_img_size)
    return crop_img(mean.reshape(shape), crop_size, color)


def oversample(img: Sequence[Pixels], crop_dims: Sequence[int]) -> Pixels:
    """Ten crops of each [y][x][channel] image: the corners and the middle, then their mirrors.

    torchvision: `TenCrop`.
    """
    height, width = crop_dims
    crops = []
    for image in img:
        max_top, max_left = image.shape[0] - height, image.shape[1] - width
        starts = (
            (0, 0),
            (0, max_left),
            (max_top, 0),
            (max_top, max_left),
            (max_top // 2, max_left // 2),
        )
        five = [image[top : top + height, left : left + width] for top, left in starts]
        crops += five + [crop[:, ::-1] for crop in five]
    return np.array(crops, np.float32)


class ImageTransformer:
    """Reorders an image's axes, then its channels, and then subtracts a mean."""

    def __init__(
        self,
        transpose: Sequence[int] | None = None,
        channel_swap: Sequence[int] | None = None,
        mean: Pixels | None = None,
        is_color: bool = True,
    ) -> None:
        self.is_color = is_color
        self.set_transpose(transpose)
        self.set_channel_swap(channel_swap)
        self.set_mean(mean)

    def set_transpose(self, order: Sequence[int] | None) -> None:
        self.transpose = order

    def set_channel_swap(self, order: Sequence[int] | None) -> None:
        self.channel_swap = order

    def set_mean(self, mean: Pixels | None) -> None:
        """An entire image, or one number for each channel."""
        self.mean = mean.reshape(-1, 1, 1) if mean is not None and mean.ndim == 1 else mean

    def transformer(self, data: Pixels) -> Pixels:
        if self.transpose is not None:
            data = data.transpose(self.transpose)
        if self.channel_swap is not None:
            data = data[list(self.channel_swap)]
        return data if self.mean is None else np.subtract(data, self.mean, dtype=np.float32)
