"""Readers of prepare.py's files, for the provider and the baselines alike.

Each gives the first `count` samples, as a column for each data layer. If the file has fewer, they
repeat.
"""

from collections.abc import Mapping
from itertools import pairwise
from types import SimpleNamespace as Sizes
from typing import Any

import numpy as np

Arrays = Mapping[str, np.ndarray]
Columns = dict[str, Any]

FIELDS = [f"field{i}" for i in range(8)]
SINGLE_FIELDS = FIELDS[:5]


def first(array: np.ndarray, count: int) -> np.ndarray:
    return array[:count] if count <= len(array) else np.resize(array, (count, *array.shape[1:]))


def split(values: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    return [values[start:end] for start, end in pairwise([0, *np.cumsum(lengths).tolist()])]


def joined(data: Arrays, name: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    lengths = first(data[f"{name}_lengths"], count)
    return first(data[name], lengths.sum()), lengths


def words(data: Arrays, count: int, vocab: int) -> list[np.ndarray]:
    """Ids from `vocab` up become 0, the unknown word."""
    ids, lengths = joined(data, "words", count)
    return split(np.where(ids < vocab, ids, 0), lengths)


def reviews(data: Arrays, count: int, sizes: Sizes) -> Columns:
    return {"words": words(data, count, sizes.vocab), "label": first(data["label"], count)}


def bags(data: Arrays, count: int, sizes: Sizes) -> Columns:
    columns = reviews(data, count, sizes)
    return columns | {"words": [np.unique(review) for review in columns["words"]]}


def endings(data: Arrays, count: int, sizes: Sizes) -> Columns:
    """The last words of each review, padded in front with the unknown word."""
    columns = reviews(data, count, sizes)
    padding = np.zeros(sizes.length, np.int32)
    padded = [np.append(padding, review)[-sizes.length :] for review in columns["words"]]
    return columns | {"words": np.stack(padded)}


def images(data: Arrays, count: int, sizes: Sizes) -> Columns:
    pixels = first(data["pixels"], count).astype(np.float32)
    pixels /= 255
    return {"pixels": pixels, "label": first(data["label"], count)}


def clicks(data: Arrays, count: int, sizes: Sizes) -> Columns:
    columns = {"label": first(data["label"], count)}
    for name in FIELDS:
        values, lengths = joined(data, name, count)
        ids = values % sizes.rows
        columns[name] = ids if name in SINGLE_FIELDS else split(ids, lengths)
    return columns


def chunks(data: Arrays, count: int, sizes: Sizes) -> Columns:
    return {"words": words(data, count, sizes.vocab), "tags": split(*joined(data, "tags", count))}


def pronunciations(data: Arrays, count: int, sizes: Sizes) -> Columns:
    return {name: split(*joined(data, name, count)) for name in ("letters", "previous", "label")}
