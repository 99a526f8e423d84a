"""Where a rank's rows would lie on one machine, and values that are put together from all ranks."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.engine.collectives import Ranks
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import forward
from paddlish.engine.rewrites.data_parallel import Place
from paddlish.graph.ir import Node

Ids = NDArray[np.int32]


@forward(Place)
def _(emit: Emitter, node: Node, op: Place) -> None:
    def place(numbers: Ids, segments: Ids, *given: Ids) -> None:
        if not given:
            before = sum(emit.ranks.share(len(numbers))[: emit.ranks.rank])
            numbers[:, 0], segments[:] = before + np.arange(len(numbers)), 0
            return
        keys = _token_keys(*given) if len(given) == 2 else _step_keys(op.reverse, *given[::-1])
        numbers[:, 0], segments[:, 0] = _placed(emit.ranks, keys)

    given = map(emit.whole, filter(None, node.inputs))
    emit.tape.host(place, *map(emit.write, node.outputs), *given)


def _token_keys(above: Ids, spans: Ids) -> NDArray[Any]:
    return np.repeat(above[:, 0], spans[:, 1] - spans[:, 0])


def _step_keys(
    reverse: bool, owner: Ids, order: Ids, spans: Ids, above: Ids | None = None
) -> NDArray[Any]:
    sample, token = owner[:, 0], order[:, 0]
    step: Ids = spans[sample, 1] - 1 - token if reverse else token - spans[sample, 0]
    return step if above is None else above[sample, 0].astype(np.int64) << 32 | step


def _placed(ranks: Ranks, keys: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The number and the segment of each row, given rising keys that tell the segments apart."""
    own, counts = np.unique(keys, return_counts=True)
    all_keys, all_counts = zip(*(each := ranks.share((own, counts))), strict=True)
    joined, sizes = np.concatenate(all_keys), np.concatenate(all_counts)
    order = joined.argsort(kind="stable")
    starts = np.empty_like(sizes)
    starts[order] = sizes[order].cumsum() - sizes[order]
    first = sum(len(theirs) for theirs, _ in each[: ranks.rank])
    shifts = starts[first : first + len(own)] - (counts.cumsum() - counts)
    segments = np.unique(joined).searchsorted(own)
    return np.repeat(shifts, counts) + np.arange(len(keys)), np.repeat(segments, counts)


def assembled(
    ranks: Ranks, forms: Sequence[str], arrays: Sequence[NDArray[Any]]
) -> list[NDArray[Any]] | None:
    """On rank 0, what one machine would watch. `arrays` are the values, and then their places."""
    if not (each := ranks.collect(list(arrays))):
        return None
    join = partial(_joined, each)
    return [_whole(form, join(at), join(len(forms) + at)[:, 0]) for at, form in enumerate(forms)]


def _joined(each: Sequence[Sequence[NDArray[Any]]], at: int) -> NDArray[Any]:
    return np.concatenate([arrays[at] for arrays in each])


def _whole(form: str, rows: NDArray[Any], places: Ids) -> NDArray[Any]:
    rows = rows[np.unique(places, return_index=True)[1]]  # Fixed rows come from every rank.
    if form == "numbers":
        return np.arange(len(rows))[:, None]
    if form == "spans":
        lengths = rows[:, 1] - rows[:, 0]
        return np.stack([lengths.cumsum() - lengths, lengths.cumsum()], axis=1)
    return rows
