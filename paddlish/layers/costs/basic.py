"""Costs of a prediction against a label, with one value for each row."""

import inspect
from collections.abc import Callable, Sequence

from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import labels, ragged, selected_columns
from paddlish.graph.ir import Kind, Value, apply
from paddlish.kernels import formulas, losses
from paddlish.layers.activations import LogActivation, SoftmaxActivation, SquareActivation
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import BiasAttr, LayerAttr, LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.costs.threshold import create_threshold, threshold_cost
from paddlish.layers.evaluators.basic import classification_error_evaluator

__all__ = [
    "classification_cost",
    "cross_entropy",
    "cross_entropy_with_selfnorm",
    "huber_classification_cost",
    "huber_cost",
    "huber_regression_cost",
    "mse_cost",
    "multi_binary_label_cross_entropy",
    "rank_cost",
    "regression_cost",
    "smooth_l1_cost",
    "square_error_cost",
    "sum_cost",
]

LOGIT_LIMIT = 40


def clamped_logistic(z: Value, target: Value) -> Value:
    """ln(1 + exp(z)) - target * z. The clamp on z bounds the cost, and passes the gradient.

    This is binary cross entropy with logits.
    """
    clamped = fn.unary(formulas.StraightThroughClamp(-LOGIT_LIMIT, LOGIT_LIMIT), z)
    return fn.binary(losses.BinaryCrossEntropyWithLogits(), clamped, target)


def _cross_entropy(p: Value, label: Value) -> Value:
    if picked := selected_columns.at_label(p, label):
        return fn.affine(LogActivation().apply(picked), -1)
    return fn.cross_entropy(p, label)


def class_weights(
    layer: LayerBuilder, given: Sequence[float] | None, classes: int, argument: str = "class_weight"
) -> list[float] | None:
    if given is None:
        return None
    weights = [layer.float_arg(x, argument, minimum=0) for x in arguments.as_list(given)]
    layer.require(
        len(weights) == classes,
        f"needs a {argument} for each of {classes} class(es), got {len(weights)}",
    )
    return weights


def weighted_by_class(cost: Value, label: Value, weights: Sequence[float] | None) -> Value:
    if weights is None:
        return cost
    column = fn.constant([[x] for x in weights])
    return fn.mul(cost, ragged.gather(column, fn.class_label(label, cost, len(weights))))


def _smoothed_cross_entropy(
    layer: LayerBuilder, label_smoothing: float, class_weight: Sequence[float] | None
) -> Callable[[Value, Value], Value]:
    smoothing = layer.float_arg(label_smoothing, "label_smoothing", minimum=0, below=1)
    weights = class_weights(layer, class_weight, layer.inputs[0].size)

    def compute(p: Value, label: Value) -> Value:
        if not smoothing:
            return weighted_by_class(_cross_entropy(p, label), label, weights)
        row = fn.constant(weights or [1.0] * p.width)
        inputs = [fn.check_dense(p, row.width), fn.class_label(label, p), row]
        return apply(ops.SmoothedCrossEntropy(smoothing), inputs, p.rows, 1)

    return compute


def _by_column(formula: formulas.BinaryFormula, x: Value, label: Value) -> Value:
    """The sum over the columns of a formula of the prediction and the label."""
    x = selected_columns.as_dense(x, label.width)
    return fn.row_sum(fn.binary(formula, x, labels.to_dense(label, x)))


def mse_cost(
    input: LayerOutput,
    label: LayerOutput,
    weight: LayerOutput | None = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
    *,
    coeff: float = 1.0,
) -> LayerOutput:
    """The sum of (x - label) squared, neither halved nor averaged. The label may be sparse.

    PyTorch: `nn.MSELoss(reduction="sum")`.
    """
    layer = LayerBuilder("mse_cost", name, input, label)
    return _squared_error(layer, weight, coeff, layer_attr)


def square_error_cost(
    input: LayerOutput,
    label: LayerOutput,
    weight: LayerOutput | None = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """`mse_cost`, under its later name."""
    layer = LayerBuilder("square_error_cost", name, input, label)
    return _squared_error(layer, weight, coeff, layer_attr)


def _squared_error(
    layer: LayerBuilder, weight: LayerOutput | None, coeff: float, attr: LayerAttr
) -> LayerOutput:
    def compute(x: Value, target: Value) -> Value:
        fn.check_kind(target, Kind.DENSE, Kind.SPARSE, role="its label")
        return _by_column(losses.SquaredError(), x, target)

    return layer.finish_cost(compute, weight=weight, coeff=coeff, attr=attr)


regression_cost = mse_cost


def huber_regression_cost(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    delta: float = 1.0,
    coeff: float = 1.0,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """With d = abs(x - label): the sum of d² / 2 up to `delta`, or else delta * (d - delta / 2).

    PyTorch: `nn.HuberLoss(reduction="sum")`.
    """
    layer = LayerBuilder("huber_regression_cost", name, input, label)
    return _huber(layer, layer.float_arg(delta, "delta", minimum=0), coeff, layer_attr)


def smooth_l1_cost(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """`huber_regression_cost` with a `delta` of 1.

    PyTorch: `nn.SmoothL1Loss(reduction="sum")`.
    """
    return _huber(LayerBuilder("smooth_l1_cost", name, input, label), 1.0, coeff, layer_attr)


def _huber(layer: LayerBuilder, delta: float, coeff: float, attr: LayerAttr) -> LayerOutput:
    layer.common_size(*layer.inputs)

    def compute(x: Value, target: Value) -> Value:
        return _by_column(losses.Huber(delta), x, fn.check_dense(target, role="its label"))

    return layer.finish_cost(compute, coeff=coeff, attr=attr)


def cross_entropy(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    coeff: float = 1.0,
    weight: LayerOutput | None = None,
    layer_attr: LayerAttr = None,
    *,
    label_smoothing: float = 0.0,
    class_weight: Sequence[float] | None = None,
) -> LayerOutput:
    """-ln input[label]. `coeff` scales the gradient, but not the reported cost.

    The input holds probabilities, not logits. The last two arguments are `classification_cost`'s.

    PyTorch: `nn.NLLLoss(reduction="sum")` of their logarithm.
    """
    layer = LayerBuilder("cross_entropy", name, input, label)
    compute = _smoothed_cross_entropy(layer, label_smoothing, class_weight)
    return layer.finish_cost(compute, weight=weight, coeff=coeff, attr=layer_attr)


def classification_cost(
    input: LayerOutput,
    label: LayerOutput,
    weight: LayerOutput | None = None,
    name: str | None = None,
    top_k: int | None = None,
    evaluator: Callable[..., None] | Sequence[Callable[..., None]] = classification_error_evaluator,
    layer_attr: LayerAttr = None,
    *,
    label_smoothing: float = 0.0,
    class_weight: Sequence[float] | None = None,
    coeff: float = 1.0,
) -> LayerOutput:
    """-ln input[label] for a softmax input.

    `label_smoothing` spreads that part of the target evenly over all classes. `class_weight` has a
    factor for each class, by id, and the layer `weight` one for each sample. Tests report the cost
    with all three.

    It also declares each `evaluator`, with `weight`, and with `top_k` if it takes one.

    PyTorch: `nn.CrossEntropyLoss(reduction="sum")`, which includes the softmax.
    """
    layer = LayerBuilder("classification_cost", name, input, label, name_prefix="cost")
    layer.require(
        isinstance(input.activation, SoftmaxActivation),
        f"needs an input with SoftmaxActivation(), but {input} has {input.activation}",
    )
    compute = _smoothed_cross_entropy(layer, label_smoothing, class_weight)
    cost = layer.finish_cost(compute, weight=weight, coeff=coeff, attr=layer_attr)
    functions = arguments.as_list(evaluator)
    layer.require(
        all(map(inspect.isfunction, functions)),
        f"needs functions such as auc_evaluator as its evaluator, got {evaluator!r}",
    )
    with_top_k = [f for f in functions if "top_k" in inspect.signature(f).parameters]
    layer.require(top_k is None or bool(with_top_k), "has a top_k, but no evaluator that takes one")
    for function in functions:
        options = {"weight": weight, "top_k": top_k if function in with_top_k else None}
        given = {key: value for key, value in options.items() if value is not None}
        function(name=function.__name__, input=input, label=label, **given)
    return cost


def cross_entropy_with_selfnorm(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    coeff: float = 1.0,
    softmax_selfnorm_alpha: float = 0.1,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """-ln input[label] + ln Z + alpha * (ln Z) squared, where Z is the sum of a positive input.

    Cross entropy with a self-normalization penalty.
    """
    layer = LayerBuilder("cross_entropy_with_selfnorm", name, input, label)
    alpha = layer.float_arg(softmax_selfnorm_alpha, "softmax_selfnorm_alpha")

    def compute(p: Value, target: Value) -> Value:
        log_sum = LogActivation().apply(selected_columns.row_sum(p))
        penalty = fn.affine(SquareActivation().apply(log_sum), alpha)
        return fn.add(_cross_entropy(p, target), log_sum, penalty)

    return layer.finish_cost(compute, coeff=coeff, attr=layer_attr)


def multi_binary_label_cross_entropy(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: LayerAttr = None,
    *,
    weight: LayerOutput | None = None,
    threshold_attr: BiasAttr = None,
) -> LayerOutput:
    """The sum of -ln x over the columns that are on, and of -ln(1 - x) over the rest.

    The label is a sparse set, one id, or a dense row in which a column is on if above 0.5.
    `binary_cross_entropy_with_logits` is the more precise, and takes soft targets.

    A label is predicted if x is above 0.5. With a `threshold_attr` (True or a `ParamAttr`), the
    model learns the threshold that gives the best micro F1, for prediction and `f1_evaluator`. Then
    x should be calibrated, as a `blend_layer` of out-of-fold scores is.

    Multi-label binary cross entropy. PyTorch: `nn.BCELoss(reduction="sum")`.
    """
    layer = LayerBuilder("multi_binary_label_cross_entropy", name, input, label)
    threshold = create_threshold(layer, threshold_attr)

    def compute(p: Value, target: Value) -> Value:
        p = selected_columns.as_dense(p, label.size)
        cost = _by_column(losses.BinaryCrossEntropy(), p, target)
        return fn.add(cost, threshold_cost(p, target, threshold)) if threshold else cost

    return layer.finish_cost(compute, weight=weight, coeff=coeff, attr=layer_attr)


def huber_cost(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: LayerAttr = None,
    *,
    weight: LayerOutput | None = None,
) -> LayerOutput:
    """For one score and the label 0 or 1, with the margin m = x * (2 * label - 1).

    The cost is -4m below -1, then (1 - m) squared up to 1, and then 0.

    This is the modified Huber loss for classification, not PyTorch's `nn.HuberLoss`.
    """
    layer = LayerBuilder("huber_cost", name, input, label)
    return _modified_huber(layer, weight, coeff, layer_attr)


def huber_classification_cost(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """`huber_cost`, under its later name."""
    layer = LayerBuilder("huber_classification_cost", name, input, label)
    return _modified_huber(layer, None, coeff, layer_attr)


def _modified_huber(
    layer: LayerBuilder, weight: LayerOutput | None, coeff: float, attr: LayerAttr
) -> LayerOutput:
    size = layer.inputs[0].size
    layer.require(size == 1, f"needs an input of size 1, got {size}")

    def compute(x: Value, target: Value) -> Value:
        sign = fn.affine(labels.binary_label(target, fn.check_dense(x, 1)), 2, -1)
        return fn.unary(losses.ModifiedHuber(), fn.mul(x, sign))

    return layer.finish_cost(compute, weight=weight, coeff=coeff, attr=attr)


def rank_cost(
    left: LayerOutput,
    right: LayerOutput,
    label: LayerOutput,
    weight: LayerOutput | None = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """ln(1 + exp(d)) - label * d, where d = left - right, clamped to [-40, 40].

    The label is the probability that `left` ranks higher: a number, or the id 0 or 1.

    The pairwise loss of RankNet.
    """
    layer = LayerBuilder("rank_cost", name, left, right, label)
    layer.require(
        left.size == right.size == 1, f"needs scores of size 1, got {left.size} and {right.size}"
    )

    def compute(a: Value, b: Value, target: Value) -> Value:
        difference = fn.sub(fn.check_dense(a, 1, "left"), fn.check_dense(b, 1, "right"))
        return clamped_logistic(difference, labels.binary_label(target, difference))

    return layer.finish_cost(compute, weight=weight, coeff=coeff, attr=layer_attr)


def sum_cost(
    input: LayerOutput, name: str | None = None, layer_attr: LayerAttr = None
) -> LayerOutput:
    """The sum of x."""
    return LayerBuilder("sum_cost", name, input).finish_cost(
        selected_columns.row_sum, attr=layer_attr
    )
