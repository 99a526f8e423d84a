"""Writes synthetic ad clicks. No real user is behind them."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from preparing import command_line, write_lines

VALUES = 1_000_000
MAX_VALUES = {
    "user": 1,
    "ad": 1,
    "site": 1,
    "device": 1,
    "region": 1,
    "interests": 4,
    "keywords": 8,
    "history": 16,
}
"""In each field, a sample has from one value to this many."""
SAMPLES = {"train": 262_144, "test": 32_768}


class Field(NamedTuple):
    values: np.ndarray
    """Those of all samples, joined."""
    lengths: np.ndarray


def synthetic_clicks() -> Iterator[tuple[str, list[Field], np.ndarray]]:
    """The name, fields and labels of each part.

    Values follow Zipf's law, and each has a hidden effect. The first two fields also interact.
    """
    random = np.random.RandomState(0)
    cumulative = np.cumsum(np.arange(1, VALUES + 1) ** -1.1)
    effects = [random.normal(0, 0.7, VALUES) for _ in MAX_VALUES]
    values = [random.permutation(VALUES).astype(np.int32) for _ in MAX_VALUES]
    for name, count in SAMPLES.items():
        fields, scores = [], []
        for field, most in enumerate(MAX_VALUES.values()):
            lengths = random.randint(1, most + 1, count).astype(np.int32)
            ranks = np.searchsorted(cumulative, random.uniform(0, cumulative[-1], lengths.sum()))
            fields.append(Field(values[field][ranks], lengths))
            sums = np.add.reduceat(effects[field][ranks], lengths.cumsum() - lengths)
            scores.append(sums / np.sqrt(lengths))
        logits = sum(scores) + 2 * scores[0] * scores[1]
        noisy = logits - np.median(logits) + random.logistic(0, 0.5, count)
        yield name, fields, (noisy > 0).astype(np.int32)


def format_field(field: Field) -> list[str]:
    words = [f"{value:05x}" for value in field.values.tolist()]
    bounds = [0, *field.lengths.cumsum().tolist()]
    return [" ".join(words[start:end]) for start, end in pairwise(bounds)]


def main() -> None:
    folder = command_line(__doc__, "clicks").parse_args().out
    for name, fields, labels in synthetic_clicks():
        rows = zip(map(str, labels.tolist()), *map(format_field, fields), strict=True)
        write_lines(folder / f"{name}.tsv", map("\t".join, [("clicked", *MAX_VALUES), *rows]))


if __name__ == "__main__":
    main()
