"""Lowering of the counts that compare a sequence of ids with its label."""

import numpy as np

from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.ragged import data_error_handler
from paddlish.engine.ops.registry import forward
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.kernels.cpu.sequence import metrics
from paddlish.runtime.tape import WORK_PER_ELEMENT

TOKEN_WORK = 100_000
"""Picoseconds that a token costs against a typical sequence of frames."""


@forward(ops.NotEqual)
def not_equal_forward(emit: Emitter, node: Node, op: ops.NotEqual) -> None:
    a, b = emit.read(node[op.a]), emit.read(node[op.b])
    emit.call(metrics.not_equal, emit.write(node.outputs[0]), a, b)


@forward(ops.ChunkCounts)
def chunk_counts_forward(emit: Emitter, node: Node, op: ops.ChunkCounts) -> None:
    tags, spans, label = node[op.tags], node[op.spans], node[op.label]
    inside = [
        (chunk_type, position in "BS", position in "ES", counted)
        for chunk_type, counted in enumerate(op.counted)
        for position in op.positions
    ]
    tag_info = np.array([*inside, (-1, True, True, False)], np.int32)
    emit.call(
        metrics.chunk_counts,
        *(emit.write(node.outputs[0]), emit.all_rows(tags), emit.all_rows(label), emit.read(spans)),
        tag_info,
        rows=emit.read(tags),
        work=25 * WORK_PER_ELEMENT,
        on_stop=data_error_handler(
            emit, node, f"needs ids from 0 to {len(inside)}, the id outside chunks"
        ),
    )


@forward(ops.EditDistance)
def edit_distance_forward(emit: Emitter, node: Node, op: ops.EditDistance) -> None:
    frames, spans, label, label_spans = (
        node[op.frames],
        node[op.spans],
        node[op.label],
        node[op.label_spans],
    )
    emit.call(
        metrics.edit_errors,
        *(emit.write(node.outputs[0]), emit.scratch(label.rows, 2, np.int32)),
        *(emit.all_rows(frames), emit.read(spans), emit.all_rows(label), emit.read(label_spans)),
        op.blank,
        rows=emit.read(label),
        work=TOKEN_WORK,
    )
