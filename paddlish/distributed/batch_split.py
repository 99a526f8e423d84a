"""A rank's part of batches that every rank reads."""

import zlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from paddlish.data.packed import Batches
from paddlish.errors import DataError
from paddlish.training.process_group import Team

_MOST_SAMPLES = 1 << 16
"""To cut at a time, unless one batch has more."""


def parts_of(runs: Iterable[Batches], team: Team, sequences: Sequence[str]) -> Iterator[Batches]:
    """Ranks may read their runs in different lengths, but all get them in the same ones."""
    for run in runs:
        while len(run):
            fitting = int(run.bounds.searchsorted(run.bounds[0] + _MOST_SAMPLES, "right")) - 1
            count = _agreed_count(team, max(1, fitting), run)
            head, run = run.between(0, count), run.between(count, len(run))
            _require_same(team, zlib.crc32(head.sizes.tobytes()), head)
            yield _part(head, team, sequences)
    _agreed_count(team, 0, None)


def _agreed_count(team: Team, count: int, run: Batches | None) -> int:
    counts, marks = zip(*team.share((count, run and _mark(run))), strict=True)
    if marks[team.rank] != marks[0]:
        raise _difference(run)
    if len(set(marks)) > 1:
        team.share(None)  # A rank that differs is about to end the job.
    return int(min(counts))


def _require_same(team: Team, mark: int, run: Batches) -> None:
    if team.decide(mark) != mark:
        raise _difference(run)


def _mark(run: Batches) -> int:
    """A checksum of the first sample, which stands for the run."""
    mark = 0
    for column in run.samples.columns.values():
        start = run.order[run.bounds[0]]
        stop = start + 1
        for offsets in column.offsets:
            start, stop = offsets[start], offsets[stop]
        mark = zlib.crc32(column.values[start:stop].tobytes(), mark)
    return mark


def _difference(run: Batches | None) -> DataError:
    place = f"from {run.samples.origin(int(run.order[run.bounds[0]]))}" if run else "at their end"
    return DataError(
        f"its batches differ from those of rank 0, {place}. All ranks read this list, so its files "
        "must be the same on every host, and the provider must give their samples in the same order"
    )


def _part(run: Batches, team: Team, sequences: Sequence[str]) -> Batches:
    order = run.order[run.bounds[0] : run.bounds[-1]]
    bounds = run.bounds - run.bounds[0]
    ranks = team.size if team.divides_batches else 1
    is_mine = _owners(_work(run, order, sequences), bounds, ranks) == team.rank
    return Batches(run.samples, order[is_mine], np.append(0, is_mine.cumsum())[bounds], run.sizes)


def _work(run: Batches, order: NDArray[np.int64], sequences: Sequence[str]) -> NDArray[np.int64]:
    work = np.ones(len(order), np.int64)
    for column in filter(None, map(run.samples.columns.get, sequences)):
        start, stop = order, order + 1
        for offsets in column.offsets:
            start, stop = offsets[start], offsets[stop]
        work += stop - start
    return work


def _owners(work: NDArray[np.int64], bounds: NDArray[np.int64], ranks: int) -> NDArray[np.int64]:
    """Each batch is cut into stretches of equal work, and a sample goes where its middle lies."""
    before, counts = np.append(0, work.cumsum()), np.diff(bounds)
    middles = 2 * (before[:-1] - before[bounds[:-1]].repeat(counts)) + work
    return np.asarray(middles * ranks // (2 * np.diff(before[bounds]).repeat(counts)))
