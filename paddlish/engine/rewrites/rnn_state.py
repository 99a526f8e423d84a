"""`--prev_batch_state`: start each memory from where its place in the last batch ended."""

from paddlish.errors import ConfigError
from paddlish.graph.ir import Loop, Node, apply, walk
from paddlish.graph.lowering import Graph
from paddlish.graph.ops import core as ops
from paddlish.graph.ops import ragged


def carry_state(graph: Graph) -> None:
    for node in graph.nodes():
        if (
            not isinstance(node.op, ops.Recall)
            or not isinstance(node.op.loop, Loop)
            or node.op.loop.outer
        ):
            continue
        loop, memory = node.op.loop, node.outputs[0]
        if loop.reverse or memory.rows is not loop.rows:
            kind = "is reversed" if loop.reverse else "remembers a sequence"
            message = f"{node.owner} {kind}, so --prev_batch_state cannot carry its state"
            raise ConfigError(message, node.owner.place if node.owner else "")
        samples = loop.tokens.root
        carried = apply(
            ops.Carried(node.op.fill), [node.inputs[3]], samples, memory.width, memory.kind
        )
        node.inputs[3] = carried
        last = ragged.gather(
            loop.position, ragged.span_ends(ragged.sample_spans(loop.tokens), last=True)
        )
        graph.roots.append(Node(ops.Carry(), [carried, node.input(0), last]))
        for new in walk(graph.roots[-1:], known=lambda other: other.owner is not None):
            new.owner = node.owner
