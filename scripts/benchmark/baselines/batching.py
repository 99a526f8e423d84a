"""How the baselines hold their samples, and gather batches from them."""

from pathlib import Path

import numpy as np
import samples
from catalogue import WORKLOADS, Sizes
from samples import Columns


class Ragged:
    """Id sequences of unequal length, from which batches are gathered."""

    def __init__(self, values: np.ndarray, lengths: np.ndarray) -> None:
        self.rows = samples.split(values.astype(np.int64), lengths)
        self.lengths = lengths

    @classmethod
    def of(cls, rows: list[np.ndarray]) -> "Ragged":
        return cls(np.concatenate(rows), np.array([len(row) for row in rows]))

    def __len__(self) -> int:
        return len(self.rows)

    def joined(self, index: np.ndarray) -> np.ndarray:
        return np.concatenate([self.rows[i] for i in index.tolist()])

    def padded(self, index: np.ndarray, multiple: int = 1, fill: int = 0) -> np.ndarray:
        """[step, sample], with the number of steps rounded up to `multiple`."""
        lengths = self.lengths[index]
        out = np.full((len(index), round_up(lengths.max(), multiple)), fill)
        out[np.arange(out.shape[1]) < lengths[:, None]] = self.joined(index)
        return np.ascontiguousarray(out.T)

    def longest_first(self, index: np.ndarray) -> np.ndarray:
        return index[np.argsort(-self.lengths[index], kind="stable")]


def round_up(count: int, multiple: int) -> int:
    return int(-(-count // multiple) * multiple)


def load(workload: str, data: Path, part: str, sizes: Sizes) -> Columns:
    columns = WORKLOADS[workload].read(WORKLOADS[workload].path(data, part), part, sizes)
    if workload == "ctr":
        return one_table(columns, sizes.rows)
    return {name: Ragged.of(c) if isinstance(c, list) else c for name, c in columns.items()}


def one_table(columns: Columns, rows: int) -> Columns:
    """Renumber the click fields into one table, so that a batch needs a single lookup."""
    values, counts = [], []
    for i, name in enumerate(samples.FIELDS):
        field = columns[name]
        is_bag = isinstance(field, list)
        values.append((np.concatenate(field) if is_bag else field) + i * rows)
        counts.append([len(ids) for ids in field] if is_bag else np.ones_like(field))
    lengths = np.stack(counts, 1)
    segment_ids = np.concatenate(
        [np.repeat(np.arange(len(lengths)), column) for column in lengths.T]
    )
    ids = Ragged(np.concatenate(values)[np.argsort(segment_ids, kind="stable")], lengths.sum(1))
    return {"ids": ids, "bag_lengths": lengths, "label": columns["label"]}


def batches(columns: Columns, size: int, seed: int | None = None) -> list[np.ndarray]:
    """Sample indices per batch: shuffled by `seed`, or in order without one."""
    count = len(next(iter(columns.values())))
    order = np.arange(count) if seed is None else np.random.default_rng(seed).permutation(count)
    return [order[start : start + size] for start in range(0, count, size)]
