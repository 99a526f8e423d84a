"""A learned decision threshold for several labels."""

from collections.abc import Iterable
from dataclasses import replace

from paddlish.graph import functional as fn
from paddlish.graph.functional import labels
from paddlish.graph.ir import Value
from paddlish.graph.model import Layer, Parameter
from paddlish.kernels.formulas import Greater, StraightThroughZero
from paddlish.layers.core.attributes import ParamAttr
from paddlish.layers.core.layer_builder import BiasAttr, LayerBuilder

THRESHOLD = 0.5
"""A label is predicted if its probability is above this, unless the model learns a threshold."""
_KEY = "threshold"


def create_threshold(layer: LayerBuilder, attr: BiasAttr) -> Parameter | None:
    if not attr:
        return None
    attr = ParamAttr() if attr is True else attr
    if isinstance(attr, ParamAttr) and attr.initial_std is None and attr.initial_min is None:
        mean = THRESHOLD if attr.initial_mean is None else attr.initial_mean
        attr = replace(attr, initial_mean=mean, initial_std=0.0)
    return layer.create_weight(_KEY, (1, 1), attr, decays=False)


def threshold_name(layers: Iterable[Layer], probabilities: Layer) -> str | None:
    """The parameter that a cost among `layers` learns as the threshold of `probabilities`."""
    costs = (x for x in layers if x.function == "multi_binary_label_cross_entropy")
    found = (x.parameters.get(_KEY) for x in costs if x.inputs[0] is probabilities)
    return next(filter(None, found), None)


def is_above(p: Value, threshold: Parameter) -> Value:
    return fn.unary(
        Greater(0), fn.add(fn.detach(p), fn.affine(fn.detach(fn.weight(threshold)), -1))
    )


def threshold_cost(p: Value, label: Value, threshold: Parameter) -> Value:
    """Zero for each row, with a gradient that leads the threshold to half of the micro F1.

    That is the best threshold for calibrated probabilities (Lipton, Elkan and Naryanaswamy, 2014).
    The gradient is threshold * (predicted + true labels) - correct labels.
    """
    predicted = is_above(p, threshold)
    truth = fn.unary(Greater(THRESHOLD), labels.to_dense(label, p))
    value, correct = fn.weight(threshold), fn.row_sum(fn.mul(predicted, truth))
    expected = fn.mul(fn.row_sum(fn.add(predicted, truth)), value)
    gradient = fn.detach(fn.add(expected, fn.affine(correct, -1)))
    return fn.unary(StraightThroughZero(), fn.mul(gradient, value))
