"""`paddle.utils.preprocess_util`: lists of files, and the settings of a data set's builder."""

import os
import pickle
from collections.abc import Iterable
from pathlib import Path

_IMAGES = (".jpg", ".jpeg", ".png", ".bmp")


def save_file(data: object, filename: str) -> None:
    Path(filename).write_bytes(pickle.dumps(data))


def save_list(l: Iterable[str], outfile: str) -> None:  # noqa: E741
    Path(outfile).write_text("\n".join(l), "utf-8")


def _entries(path: str) -> list[str]:
    names = sorted(x for x in os.listdir(path) if not x.startswith(".") and not x.endswith("~"))
    return [os.path.join(path, name) for name in names]


def list_dirs(path: str) -> list[str]:
    return list(filter(os.path.isdir, _entries(path)))


def list_files(path: str) -> list[str]:
    return list(filter(os.path.isfile, _entries(path)))


def list_images(path: str) -> list[str]:
    return [file for file in list_files(path) if file.lower().endswith(_IMAGES)]


def get_label_set_from_dir(path: str) -> dict[str, int]:
    return {os.path.basename(folder): number for number, folder in enumerate(list_dirs(path))}


class DatasetCreater:
    def __init__(self, data_path: str) -> None:
        self.data_path = data_path
        self.train_dir_name, self.test_dir_name, self.batch_dir_name = "train", "test", "batches"
        self.output_path = os.path.join(data_path, self.batch_dir_name)
        self.num_per_batch, self.overwrite = 50_000, False
        self.meta_filename, self.label_set_name = "batches.meta", "labels.pkl"
        self.train_list_name, self.test_list_name = "train.list", "test.list"
