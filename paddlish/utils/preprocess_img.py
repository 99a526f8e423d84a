"""`paddle.utils.preprocess_img`: turns folders of images into pickled batches of JPEGs."""

import io
import os
import random
from collections.abc import Mapping

import numpy as np

from paddlish.errors import DataError
from paddlish.utils import preprocess_util as util
from paddlish.utils.image_util import crop_img, decode_jpeg, resize_image

Sample = tuple[str, int]


class ImageClassificationDatasetCreater(util.DatasetCreater):
    """Reads `train/CLASS/*` and `test/CLASS/*` under `data_path`."""

    def __init__(self, data_path: str, target_size: int, color: bool = True) -> None:
        super().__init__(data_path)
        self.target_size, self.color = target_size, color

    def create_batches(self) -> str:
        """Returns the folder of the batches, which is left alone if it is complete."""
        folder = os.path.join(self.data_path, self.batch_dir_name)
        train_list = os.path.join(folder, self.train_list_name)
        if os.path.exists(train_list) and not self.overwrite:
            return folder
        train, test = (
            os.path.join(self.data_path, x) for x in (self.train_dir_name, self.test_dir_name)
        )
        labels = util.get_label_set_from_dir(train)
        if odd := labels.keys() ^ util.get_label_set_from_dir(test).keys():
            raise DataError(f"only one of {train} and {test} has the class {min(odd)!r}")
        if not (samples := _shuffled(train, labels)):
            raise DataError(f"{train} has no images in a folder for each class")
        os.makedirs(folder, exist_ok=True)
        train_batches, total = self._write(samples, os.path.join(folder, "train"))
        test_batches, _ = self._write(_shuffled(test, labels), os.path.join(folder, "test"))
        meta = {
            "data_mean": (total // len(samples)).astype(np.int32).ravel(),
            "image_size": self.target_size,
            "mean_image_size": self.target_size,
            "num_classes": len(labels),
            "color": self.color,
        }
        util.save_file(meta, os.path.join(folder, self.meta_filename))
        util.save_file(labels, os.path.join(folder, self.label_set_name))
        util.save_list(test_batches, os.path.join(folder, self.test_list_name))
        util.save_list(train_batches, train_list)  # Last, as it marks the folder complete.
        return folder

    def _write(self, samples: list[Sample], prefix: str) -> tuple[list[str], np.ndarray]:
        """The batches' paths, and the sum of the images' centre squares."""
        size, paths = self.target_size, list[str]()
        total = np.zeros((3,) * bool(self.color) + (size, size), np.int64)
        for start in range(0, len(samples), self.num_per_batch):
            files, labels = zip(*samples[start : start + self.num_per_batch], strict=True)
            images = list(map(self._jpeg, files))
            for image in images:
                total += crop_img(decode_jpeg(image), size, self.color).astype(np.int64)
            paths.append(f"{prefix}_batch_{len(paths):03}")
            util.save_file({"images": images, "labels": list(labels)}, paths[-1])
        return paths, total

    def _jpeg(self, path: str) -> bytes:
        from PIL import Image  # By now, image_util has said how to get it.

        try:
            with Image.open(path) as image:
                resized = resize_image(
                    image.convert("RGB" if self.color else "L"), self.target_size
                )
        except OSError as error:
            raise DataError(f"cannot read the image {path}: {error}") from None
        resized.save(data := io.BytesIO(), "jpeg")
        return data.getvalue()


def _shuffled(folder: str, labels: Mapping[str, int]) -> list[Sample]:
    """Each class is spread evenly, so that every batch has its share."""
    generator, placed = random.Random(0), []
    for name, label in labels.items():
        files = util.list_images(os.path.join(folder, name))
        generator.shuffle(files)
        placed += [((i + generator.random()) / len(files), x, label) for i, x in enumerate(files)]
    return [(file, label) for _, file, label in sorted(placed)]
