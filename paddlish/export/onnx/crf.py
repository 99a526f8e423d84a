"""Viterbi decoding as two ONNX `Scan`s: forward for the scores, and backward for the tags."""

from collections.abc import Callable, Mapping

from onnx import TensorProto, helper

from paddlish.export.onnx.builder import FLOAT, INT, Tensor, matrix_info
from paddlish.export.onnx.translation import Translation, translates
from paddlish.graph import ops
from paddlish.graph.ir import Node
from paddlish.kernels.cpu.sequence.crf import END, START, TRANSITIONS


@translates(ops.CrfDecode)
def crf_decode_onnx(g: Translation, node: Node, op: ops.CrfDecode) -> Tensor:
    spans, w, tags = g[op.spans], g[op.w], node[op.x].width
    start, end = (g.Gather(w, [row]) for row in (START, END))
    transitions = g.Slice(w, [TRANSITIONS], [TRANSITIONS + tags])
    transitions_to = g.Transpose(transitions)

    def forward(incoming: Tensor, emissions: Tensor) -> list[Tensor]:
        scores = g.Add(incoming, emissions)
        scores = g.Sub(scores, g.ReduceMax(scores, [1]))  # Large totals would round gaps away.
        paths = g.Add(g.Unsqueeze(scores, [2]), transitions)
        return [g.ReduceMax(paths, [1], keepdims=0), scores]

    def backward(outgoing: Tensor, scores: Tensor, is_padding: Tensor) -> list[Tensor]:
        tag = g.ArgMax(g.Add(scores, outgoing), axis=1)
        return [g.Where(is_padding, end, g.Flatten(g.Gather(transitions_to, tag))), tag]

    rows, shape = g.Transpose(g.padded_index(spans)), g.shape(g.height(spans), tags)
    emissions, is_padding = g.gather_or_fill(g[op.x], rows, 0.0), g.Unsqueeze(g.Less(rows, 0), [2])
    scores = _scan(g, forward, g.Expand(start, shape), {emissions: FLOAT}, FLOAT)
    scanned = {scores: FLOAT, is_padding: TensorProto.BOOL}
    path = _scan(g, backward, g.Expand(end, shape), scanned, INT, reverse=True)
    segment_ids, positions = g.segment_positions(spans)
    return g.GatherND(path, g.Concat(positions, segment_ids, axis=1))


def _scan(
    g: Translation,
    step: Callable[..., list[Tensor]],
    state: Tensor,
    scanned: Mapping[Tensor, int],
    result_type: int,
    *,
    reverse: bool = False,
) -> Tensor:
    """Stacks the results of `step`, which gives the next state and a result.

    It takes the state, and a slice of each of `scanned`, which maps tensors to their types.
    """
    with g.subgraph() as nodes:
        inputs = [matrix_info(g.name("step"), x) for x in (FLOAT, *scanned.values())]
        outputs = list(map(matrix_info, step(*(x.name for x in inputs)), (FLOAT, result_type)))
    return g.node(
        "Scan",
        [state, *scanned],
        2,
        body=helper.make_graph(nodes, g.name("step"), inputs, outputs),
        num_scan_inputs=len(scanned),
        scan_input_directions=[int(reverse)] * len(scanned),
        scan_output_directions=[int(reverse)],
    )[1]
