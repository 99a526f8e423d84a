"""Lowering for data parallelism: global row indices, and values gathered from all ranks."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.engine.collectives import Collectives
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.registry import forward
from paddlish.graph import ops
from paddlish.graph.ir import Node

Ids = NDArray[np.int32]


@forward(ops.GlobalRowIndex)
def global_row_index_forward(emit: Emitter, node: Node, op: ops.GlobalRowIndex) -> None:
    given = {spec.name: emit.all_rows(x) for spec, x in node.declared_inputs()}

    def compute_indices(indices: Ids, segments: Ids, *arrays: Ids) -> None:
        if not (inputs := dict(zip(given, arrays, strict=True))):
            offset = sum(emit.collectives.all_gather(len(indices))[: emit.collectives.rank])
            indices[:, 0], segments[:] = offset + np.arange(len(indices)), 0
            return
        keys = _step_keys(op.reverse, **inputs) if node[op.order] else _token_keys(**inputs)
        indices[:, 0], segments[:, 0] = _global_indices(emit.collectives, keys)

    emit.tape.call_host(compute_indices, *map(emit.write, node.outputs), *given.values())


def _token_keys(outer_segments: Ids, spans: Ids) -> NDArray[Any]:
    return np.repeat(outer_segments[:, 0], spans[:, 1] - spans[:, 0])


def _step_keys(
    reverse: bool, sample_ids: Ids, order: Ids, spans: Ids, outer_segments: Ids | None = None
) -> NDArray[Any]:
    sample, token = sample_ids[:, 0], order[:, 0]
    step: Ids = spans[sample, 1] - 1 - token if reverse else token - spans[sample, 0]
    return (
        step if outer_segments is None else outer_segments[sample, 0].astype(np.int64) << 32 | step
    )


def _global_indices(
    collectives: Collectives, keys: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The global index and segment of each row, given a sorted key for each row's segment."""
    local_keys, counts = np.unique(keys, return_counts=True)
    all_keys, all_counts = zip(
        *(per_rank := collectives.all_gather((local_keys, counts))), strict=True
    )
    joined, sizes = np.concatenate(all_keys), np.concatenate(all_counts)
    order = joined.argsort(kind="stable")
    starts = np.empty_like(sizes)
    starts[order] = sizes[order].cumsum() - sizes[order]
    first = sum(len(rank_keys) for rank_keys, _ in per_rank[: collectives.rank])
    shifts = starts[first : first + len(local_keys)] - (counts.cumsum() - counts)
    segments = np.unique(joined).searchsorted(local_keys)
    return np.repeat(shifts, counts) + np.arange(len(keys)), np.repeat(segments, counts)


def gather_to_root(
    collectives: Collectives, formats: Sequence[str], arrays: Sequence[NDArray[Any]]
) -> list[NDArray[Any]] | None:
    """On rank 0, what a single process would see. `arrays` are values, then global row indices."""
    if not (per_rank := collectives.gather(list(arrays))):
        return None
    join = partial(_concatenated, per_rank)
    return [
        _merge(gather_format, join(at), join(len(formats) + at)[:, 0])
        for at, gather_format in enumerate(formats)
    ]


def _concatenated(per_rank: Sequence[Sequence[NDArray[Any]]], at: int) -> NDArray[Any]:
    return np.concatenate([arrays[at] for arrays in per_rank])


def _merge(gather_format: str, rows: NDArray[Any], indices: Ids) -> NDArray[Any]:
    rows = rows[np.unique(indices, return_index=True)[1]]  # Fixed rows come from every rank.
    if gather_format == "numbers":
        return np.arange(len(rows))[:, None]
    if gather_format == "spans":
        lengths = rows[:, 1] - rows[:, 0]
        return np.stack([lengths.cumsum() - lengths, lengths.cumsum()], axis=1)
    return rows
