"""The data and sizes of each workload, which its config and its baselines both read."""

from collections.abc import Callable, Mapping
from pathlib import Path
from types import SimpleNamespace as Sizes
from typing import NamedTuple

import numpy as np
import samples

TAGS, LETTERS, PHONEMES = 23, 26, 71
ADAM_RATE, MOMENTUM_RATE, ADAGRAD_RATE = 2e-3, 0.02, 0.01
ADAGRAD_EPSILON = 1e-6
"""The default of paddlish, which adds it under the square root."""


class Workload(NamedTuple):
    data_set: str
    reader: Callable[[samples.Arrays, int, Sizes], samples.Columns]
    sizes: Sizes

    def path(self, data: Path, part: str) -> Path:
        return data / self.data_set / f"{part}.npz"

    def read(self, path: Path, part: str, sizes: Sizes) -> samples.Columns:
        with np.load(path) as arrays:
            return self.reader(arrays, getattr(sizes, f"{part}_samples"), sizes)


WORKLOADS = {
    "lr": Workload(
        "imdb",
        samples.bags,
        Sizes(train_samples=20_480, test_samples=4520, batch_size=128, vocab=50_000),
    ),
    "emb": Workload(
        "imdb",
        samples.reviews,
        Sizes(train_samples=20_480, test_samples=4520, batch_size=128, vocab=30_000, embedding=128),
    ),
    "cnn": Workload(
        "imdb",
        samples.reviews,
        Sizes(
            train_samples=2048,
            test_samples=1024,
            batch_size=128,
            vocab=30_000,
            embedding=128,
            hidden=512,
        ),
    ),
    "lstm": Workload(
        "imdb",
        samples.reviews,
        Sizes(
            train_samples=2048,
            test_samples=1024,
            batch_size=128,
            vocab=30_000,
            embedding=128,
            hidden=128,
        ),
    ),
    "lstm2": Workload(
        "imdb",
        samples.endings,
        Sizes(
            train_samples=1024,
            test_samples=512,
            batch_size=64,
            vocab=30_000,
            length=100,
            embedding=128,
            hidden=256,
            depth=2,
        ),
    ),
    "mlp": Workload(
        "fashion",
        samples.images,
        Sizes(
            train_samples=59_904,
            test_samples=10_000,
            batch_size=128,
            hidden1=128,
            hidden2=64,
            classes=10,
        ),
    ),
    "convnet": Workload(
        "fashion",
        samples.images,
        Sizes(train_samples=12_800, test_samples=2048, batch_size=128, filters1=32, filters2=64),
    ),
    "ctr": Workload(
        "ctr",
        samples.clicks,
        Sizes(
            train_samples=262_144,
            test_samples=32_768,
            batch_size=512,
            rows=1_000_000,
            embedding=16,
            hidden1=128,
            hidden2=64,
        ),
    ),
    "tagger": Workload(
        "conll",
        samples.chunks,
        Sizes(
            train_samples=2048,
            test_samples=1024,
            batch_size=32,
            vocab=8000,
            embedding=128,
            hidden=128,
        ),
    ),
    "g2p": Workload(
        "cmudict",
        samples.pronunciations,
        Sizes(train_samples=8192, test_samples=2048, batch_size=64, embedding=64, hidden=128),
    ),
}


def parse_sizes(text: str) -> dict[str, int]:
    """From `name=value,...`."""
    pairs = (pair.split("=") for pair in text.split(",") if pair)
    return {name: int(value) for name, value in pairs}


def sizes_of(workload: str, changes: Mapping[str, int]) -> Sizes:
    defaults = vars(WORKLOADS[workload].sizes)
    return Sizes(**{name: changes.get(name, size) for name, size in defaults.items()})
