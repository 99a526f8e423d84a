"""Stateful RNNs (`--prev_batch_state`): start each memory from its last state in the last batch."""

from paddlish.errors import ConfigError
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.ir import Loop, Node, apply, topological_sort
from paddlish.graph.lowering import Graph


def make_stateful(graph: Graph) -> None:
    for node in graph.nodes():
        op = node.op
        if not isinstance(op, ops.Delay) or not isinstance(op.loop, Loop) or op.loop.outer:
            continue
        loop, memory = op.loop, node.outputs[0]
        if loop.reverse or memory.rows is not loop.rows:
            reason = "is reversed" if loop.reverse else "remembers a sequence"
            message = f"{node.owner} {reason}, so --prev_batch_state cannot carry its state"
            raise ConfigError(message, node.owner.place if node.owner else "")
        samples = loop.tokens.root
        loaded = apply(ops.LoadState(op.fill), [node[op.boot]], samples, memory.width, memory.kind)
        node[op.boot] = loaded
        last = ragged.gather(
            loop.position, ragged.span_ends(ragged.sample_spans(loop.tokens), last=True)
        )
        graph.roots.append(Node(ops.StoreState(), [loaded, node[op.source], last]))
        for new in topological_sort(graph.roots[-1:], known=lambda other: other.owner is not None):
            new.owner = node.owner
