"""Connectionist temporal classification (CTC)."""

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.ir import Value, apply
from paddlish.layers.activations import LinearActivation
from paddlish.layers.core.layer_builder import LayerAttr, LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput

__all__ = ["ctc_layer", "warp_ctc_layer"]


def label_spans(label: Value) -> Value:
    """The span of each sample in a label that has a length of its own."""
    if label.rows.parent is None:
        raise ConfigError("needs a sequence as its label, but got one id for each sample")
    return ragged.sample_spans(label.rows)


def _ctc_classes(layer: LayerBuilder, size: int | None) -> int:
    input, label = layer.inputs
    classes = label.size + 1
    wanted = f"{classes}, which is the label's size and one for the blank"
    layer.require(input.size == classes, f"needs an input of size {wanted}, got {input.size}")
    layer.require(
        size is None or layer.int_arg(size, "size") == classes, f"needs size {wanted}, got {size}"
    )
    return classes


def _ctc(p: Value, label: Value, blank: int, norm_by_times: bool) -> Value:
    limit = p.width - (blank == p.width - 1)
    fn.check_ids_below(label, limit, "the number of classes other than the blank", role="its label")
    logits = fn.detach(p.node[p.op.x]) if isinstance(p.op, ops.Softmax) else None
    inputs = [p, ragged.sequence_spans(p.rows), label, label_spans(label), logits]
    return apply(ops.CtcCost(blank, bool(norm_by_times)), inputs, p.rows.root, 1)


def ctc_layer(
    input: LayerOutput,
    label: LayerOutput,
    size: int | None = None,
    name: str | None = None,
    norm_by_times: bool = False,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """The CTC loss: -ln of the probability of all alignments that give `label`, with repeats merged
    and then blanks removed.

    `input` holds probabilities of `label.size + 1` classes, and the last is the blank. A label too
    long for its frames costs 0. `norm_by_times` divides the gradient alone by the number of frames.

    PyTorch: `nn.CTCLoss(blank=label.size, reduction="sum", zero_infinity=True)`, which takes
    log-probabilities.
    """
    layer = LayerBuilder("ctc_layer", name, input, label)
    classes = _ctc_classes(layer, size)
    return layer.finish_cost(
        lambda p, ids: _ctc(fn.check_dense(p, classes), ids, classes - 1, norm_by_times),
        attr=layer_attr,
    )


def warp_ctc_layer(
    input: LayerOutput,
    label: LayerOutput,
    size: int | None = None,
    name: str | None = None,
    blank: int = 0,
    norm_by_times: bool = False,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """`ctc_layer` on the softmax of a linear `input`, with class `blank` as the blank.

    The label's ids are class numbers as they stand, so none may be `blank`.
    """
    layer = LayerBuilder("warp_ctc_layer", name, input, label)
    classes, blank = _ctc_classes(layer, size), layer.int_arg(blank, "blank", minimum=0)
    layer.require(blank < classes, f"needs a blank below its size, {classes}, got {blank}")
    layer.require(
        isinstance(input.activation, LinearActivation),
        f"takes the softmax itself, so it needs LinearActivation(), but {input} has "
        f"{input.activation}",
    )

    def compute(x: Value, ids: Value) -> Value:
        return _ctc(fn.softmax(fn.check_dense(x, classes)), ids, blank, norm_by_times)

    return layer.finish_cost(compute, attr=layer_attr)
