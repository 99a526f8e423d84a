"""Costs of a whole sequence: conditional random fields, CTC and ranked lists."""

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph.ir import Kind, Value, apply
from paddlish.graph.model import Parameter
from paddlish.graph.ops import core as ops
from paddlish.graph.ops import ragged, structured
from paddlish.layers.activations import LinearActivation
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import Attr, Draft, LayerAttr
from paddlish.layers.core.model_builder import LayerOutput

__all__ = ["crf_decoding_layer", "crf_layer", "ctc_layer", "lambda_cost", "warp_ctc_layer"]


def label_spans(label: Value) -> Value:
    """The span of each sample in a label that has a length of its own."""
    if label.rows.parent is None:
        raise ConfigError("needs a sequence as its label, but got one id for each sample")
    return ragged.sample_spans(label.rows)


def _transitions(layer: Draft, size: int | None, attr: Attr) -> Parameter:
    tags = layer.inputs[0].size
    given = tags if size is None else layer.whole(size, "size")
    layer.require(given == tags, f"of size {given} needs an input of size {given}, got {tags}")
    layer.require(tags >= 2, f"needs at least 2 tags, got {tags}")
    return layer.weight(0, (tags + 2, tags), attr)


def _chain_inputs(x: Value, w: Parameter) -> list[Value]:
    return [fn.dense(x, w.shape[1]), ragged.sequence_spans(x.rows), fn.weight(w)]


def best_path(x: Value, w: Parameter) -> Value:
    path = apply(structured.CrfPath(), _chain_inputs(x, w), x.rows, 1, Kind.IDS)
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
    """For each sequence, ln(sum over all paths of exp(score)) - score(label).

    A path's score adds up `input` at its tags, and from the parameter, which is [size + 2, size]:
    row 0 at its first tag, row 1 at its last, and row 2 + i, column j for each move from i to j.
    `weight` has one number for each sequence. `coeff` scales the gradient alone.
    """
    layer = Draft("crf_layer", name, input, label)
    layer.common_size(input, label)
    w = _transitions(layer, size, param_attr)

    def compute(x: Value, tags: Value) -> Value:
        inputs = [*_chain_inputs(x, w), fn.class_label(tags, x)]
        return apply(structured.CrfCost(), inputs, x.rows.root, 1)

    return layer.finish_cost(compute, weight=weight, coeff=coeff, attr=layer_attr)


def crf_decoding_layer(
    input: LayerOutput,
    size: int,
    label: LayerOutput | None = None,
    param_attr: Attr = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """The tags of the best path under `crf_layer`'s score; ties go to the lower tag.

    Share the parameter by naming it. With a `label`, each token also has a value, 1 if its tag is
    wrong and 0 if it is right, which `sum_evaluator` and the prediction file use.
    """
    layer = Draft("crf_decoding_layer", name, input, *filter(None, [label]))
    w = _transitions(layer, size, param_attr)

    def compute(x: Value, tags: Value | None = None) -> Value:
        path = best_path(x, w)
        if tags:
            pair = [path, fn.class_label(tags, x)]
            path.extras["value"] = apply(structured.Differs(), pair, x.rows, 1)
        return path

    return layer.finish(input.size, compute, attr=layer_attr, keeps_shape=False)


def _ctc_classes(layer: Draft, size: int | None) -> int:
    input, label = layer.inputs
    classes = label.size + 1
    wanted = f"{classes}, which is the label's size and one for the blank"
    layer.require(input.size == classes, f"needs an input of size {wanted}, got {input.size}")
    layer.require(
        size is None or layer.whole(size, "size") == classes, f"needs size {wanted}, got {size}"
    )
    return classes


def _ctc(p: Value, label: Value, blank: int, norm_by_times: bool) -> Value:
    limit = p.width - (blank == p.width - 1)
    fn.ids_below(label, limit, "the number of classes other than the blank", role="its label")
    logits = fn.detach(p.node.input(0)) if isinstance(p.op, ops.Softmax) else None
    inputs = [p, ragged.sequence_spans(p.rows), label, label_spans(label), logits]
    return apply(structured.CtcCost(blank, bool(norm_by_times)), inputs, p.rows.root, 1)


def ctc_layer(
    input: LayerOutput,
    label: LayerOutput,
    size: int | None = None,
    name: str | None = None,
    norm_by_times: bool = False,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """-ln of the probability of all frame paths that give `label`, with repeats merged and then
    blanks removed.

    `input` holds probabilities of `label.size + 1` classes, and the last is the blank. A label too
    long for its frames costs 0. `norm_by_times` divides the gradient alone by the number of frames.
    """
    layer = Draft("ctc_layer", name, input, label)
    classes = _ctc_classes(layer, size)
    return layer.finish_cost(
        lambda p, ids: _ctc(fn.dense(p, classes), ids, classes - 1, norm_by_times), attr=layer_attr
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
    layer = Draft("warp_ctc_layer", name, input, label)
    classes, blank = _ctc_classes(layer, size), layer.whole(blank, "blank", least=0)
    layer.require(blank < classes, f"needs a blank below its size, {classes}, got {blank}")
    layer.require(
        isinstance(input.activation, LinearActivation),
        f"takes the softmax itself, so it needs LinearActivation(), but {input} has "
        f"{input.activation}",
    )

    def compute(x: Value, ids: Value) -> Value:
        return _ctc(fn.activate("softmax", fn.dense(x, classes)), ids, blank, norm_by_times)

    return layer.finish_cost(compute, attr=layer_attr)


def lambda_cost(
    input: LayerOutput,
    score: LayerOutput,
    name: str | None = None,
    NDCG_num: int = 5,
    max_sort_size: int = -1,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """LambdaRank. Each sequence is a list, ranked by `input`, and `score` is the true relevance.

    The value, on every row, is the list's NDCG over its first `NDCG_num` ranks, so it rises as the
    model improves. An item's gain g is 2**score - 1, and rank r has the discount d = 1 / ln(r + 2).
    In order of `score`, the gradient pushes each pair i < j apart by
    |(g[i] - g[j]) * (d[i] - d[j])| / (best DCG * (1 + exp(input[i] - input[j]))).
    Unless `max_sort_size` is -1, the ranks from there on have no discount.
    """
    layer = Draft("lambda_cost", name, input, score)
    for given, role in ((input, "an input"), (score, "a score")):
        layer.require(given.size == 1, f"needs {role} of size 1, got {given.size}")
    depth = layer.whole(NDCG_num, "NDCG_num")
    sorted_size = arguments.LARGEST_SIZE
    if max_sort_size != -1:
        sorted_size = layer.whole(max_sort_size, "max_sort_size, unless it is -1,", least=depth)

    def compute(x: Value, scores: Value) -> Value:
        spans = ragged.sequence_spans(fn.dense(x, 1).rows)
        relevance = ragged.align(fn.dense(scores, 1, "its score"), x.rows, "its input and score")
        op = structured.LambdaRank(depth, sorted_size)
        return apply(op, [x, spans, fn.detach(relevance)], x.rows, 1)

    return layer.finish_cost(compute, attr=layer_attr)
