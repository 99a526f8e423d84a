"""A recurrence as an ONNX `Scan` over the ops of its step.

ONNX's own LSTM and GRU would fit only some of the cells that a config can build. Only here are rows
padded: a loop has one for every sample at every step. Padding follows a sequence's last step in
either direction, so it affects no real row.
"""

from typing import Any

from onnx import helper

from paddlish.engine.schedule import Cycle
from paddlish.export.onnx.builder import FLOAT, INT, Tensor, matrix_info
from paddlish.export.onnx.translation import Translation, translates, translates_kernel, unsupported
from paddlish.graph import ops
from paddlish.graph.ir import Kind, Loop, Node, Value
from paddlish.kernels.cpu import ragged

_ROW_BY_ROW = "a step may not read whole sequences, or hold another recurrence"


@translates_kernel(ragged.pack_sequences)
def pack_sequences_onnx(
    g: Translation, node: Node, op: ops.IndexOp, spans: Tensor, outer: Tensor | None, _: None
) -> list[Tensor]:
    if outer:
        raise unsupported(node, _ROW_BY_ROW)
    reverse, samples = bool(op.constants[0]), g.height(spans)
    order = g.Reshape(g.Transpose(g.padded_index(spans, reverse=reverse)), [-1, 1])
    rows = g.Unsqueeze(g.arange(g.height(order)), [1])
    is_first = g.Less(rows, samples)
    segment_ids, positions = g.segment_positions(spans)
    if reverse:
        last = g.Sub(g.Squeeze(g.Gather(g.lengths(spans), segment_ids), [2]), 1)
        positions = g.Sub(last, positions)
    return [
        order,
        g.Mod(rows, samples),
        g.Where(is_first, -1, g.Sub(rows, samples)),
        g.Where(is_first, rows, -1),
        g.Add(g.Mul(positions, samples), segment_ids),
        spans,  # Only the schedule of an inner loop, which is unsupported, reads these two.
        spans,
    ]


@translates(ops.Delay)
def delay_onnx(g: Translation, node: Node, op: ops.Delay) -> Tensor:
    """A memory that lies on no cycle is its source, shifted by one step."""
    earlier = g.Concat(_initial_state(g, node, op), g[op.source], axis=0)
    return g.Slice(earlier, [0], g.height(g[op.previous]))


def _initial_state(g: Translation, memory: Node, op: ops.Delay) -> Tensor:
    y, boot, loop = memory.outputs[0], memory[op.boot], op.loop
    if y.rows is not loop.rows:
        raise unsupported(memory, _ROW_BY_ROW)
    fill = float(op.fill) if y.kind is Kind.DENSE else op.fill
    return g.Expand(g.tensors[boot] if boot else fill, g.shape(g.count(loop.samples), y.width))


def scan(g: Translation, cycle: Cycle, read_later: set[Value]) -> None:
    loop, body = cycle.loop, _step_nodes(cycle)
    if not isinstance(loop, Loop):
        raise unsupported(body[0])
    memories = {node: node.op for node in body if isinstance(node.op, ops.Delay)}
    compute_nodes = [node for node in body if node not in memories]
    produced = [y for node in body for y in node.outputs]
    read = [x for node in compute_nodes for x in node.inputs if x and x not in produced]
    scanned = [x for x in dict.fromkeys([loop.order, *read]) if x.rows is loop.rows]
    states = [node.outputs[0] for node in memories]
    results = [y for y in produced if y in read_later]

    samples = g.height(g.tensors[loop.spans])
    steps = g.Shape(g.padded_index(g.tensors[loop.spans]), start=1)
    inputs = [_initial_state(g, node, op) for node, op in memories.items()]
    inputs += [g.reshape(g.tensors[x], steps, samples, x.width) for x in scanned]

    outside = dict(g.tensors)
    with g.subgraph() as nodes:
        g.tensors |= {x: g.name("step") for x in (*states, *scanned)}
        body_inputs = [_info(g.tensors[x], x) for x in (*states, *scanned)]
        g.heights[loop.rows] = samples
        for node in compute_nodes:
            g.translate(node)
        del g.heights[loop.rows]
        sources = [node[ops.Delay.source] for node in memories]
        body_outputs = [_info(g.Identity(g.tensors[y]), y) for y in (*sources, *results)]
    step = helper.make_graph(nodes, g.name("step"), body_inputs, body_outputs)
    outputs = g.node("Scan", inputs, len(body_outputs), body=step, num_scan_inputs=len(scanned))
    stacks = zip(results, outputs[len(states) :], strict=True)
    g.tensors = outside | {y: g.Flatten(stack, axis=2) for y, stack in stacks}


def _step_nodes(cycle: Cycle) -> list[Node]:
    """The nodes of a step, each of which must work on the step's own rows."""
    nodes = []
    for node in cycle.body:
        if isinstance(node, Cycle):
            raise unsupported(_step_nodes(node)[0], _ROW_BY_ROW)
        is_memory = isinstance(node.op, ops.Delay)
        values = [*node.outputs, *(x for x in node.inputs if x and not is_memory)]
        if any(x.rows is not cycle.loop.rows and not x.rows.count for x in values):
            raise unsupported(node, _ROW_BY_ROW)
        nodes.append(node)
    return nodes


def _info(name: Tensor, value: Value) -> Any:
    return matrix_info(name, FLOAT if value.kind is Kind.DENSE else INT)
