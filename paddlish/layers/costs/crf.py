"""Linear-chain conditional random fields (CRF): the likelihood cost, and Viterbi decoding."""

from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import ragged, unknown_labels
from paddlish.graph.ir import Kind, Value, apply
from paddlish.graph.model import Parameter
from paddlish.layers.core.layer_builder import Attr, LayerAttr, LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput

__all__ = ["crf_decoding_layer", "crf_layer"]


def _transitions(layer: LayerBuilder, size: int | None, attr: Attr) -> Parameter:
    tags = layer.inputs[0].size
    given = tags if size is None else layer.int_arg(size, "size")
    layer.require(given == tags, f"of size {given} needs an input of size {given}, got {tags}")
    layer.require(tags >= 2, f"needs at least 2 tags, got {tags}")
    return layer.create_weight(0, (tags + 2, tags), attr)


def _crf_inputs(x: Value, w: Parameter) -> list[Value]:
    return [fn.check_dense(x, w.shape[1]), ragged.sequence_spans(x.rows), fn.weight(w)]


def viterbi_path(x: Value, w: Parameter) -> Value:
    path = apply(ops.CrfDecode(), _crf_inputs(x, w), x.rows, 1, Kind.IDS)
    path.id_range = x.width
    return path


def crf_layer(
    input: LayerOutput,
    label: LayerOutput,
    size: int | None = None,
    weight: LayerOutput | None = None,
    param_attr: Attr = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
    *,
    coeff: float = 1.0,
) -> LayerOutput:
    """The CRF loss of each sequence: ln(sum over all paths of exp(score)) - score(label).

    A path's score adds up `input` at its tags, and from the parameter, which is [size + 2, size]:
    row 0 at its first tag, row 1 at its last, and row 2 + i, column j for a transition from i to
    j. `weight` has one number for each sequence. `coeff` scales the gradient alone.
    """
    layer = LayerBuilder("crf_layer", name, input, label)
    layer.common_size(input, label)
    w = _transitions(layer, size, param_attr)

    def compute(x: Value, tags: Value) -> Value:
        inputs = [*_crf_inputs(x, w), fn.class_label(tags, x)]
        return apply(ops.CrfCost(), inputs, x.rows.root, 1)

    return layer.finish_cost(compute, weight=weight, coeff=coeff, attr=layer_attr)


def crf_decoding_layer(
    input: LayerOutput,
    size: int,
    label: LayerOutput | None = None,
    param_attr: Attr = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """Viterbi decoding: the best path's tags under `crf_layer`'s score. Ties go to the lower tag.

    Share the parameter by naming it. With a `label`, each token also has a value, 1 if its tag is
    wrong and 0 if it is right, which `sum_evaluator` and the prediction file use.
    """
    layer = LayerBuilder("crf_decoding_layer", name, input, *filter(None, [label]))
    w = _transitions(layer, size, param_attr)

    def compute(x: Value, tags: Value | None = None) -> Value:
        path = viterbi_path(x, w)
        if tags:
            pair = [path, fn.class_label(tags, x)]
            wrong = apply(ops.NotEqual(), pair, x.rows, 1)
            path.extras["value"] = unknown_labels.wrong_if_unknown(wrong, tags)
        return path

    return layer.finish(input.size, compute, attr=layer_attr, keep_image_shape=False)
