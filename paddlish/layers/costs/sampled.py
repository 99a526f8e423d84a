"""Approximations of a large softmax, which score only a few classes for each row."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph.functional import asserts, labels, ragged, sampled_softmax
from paddlish.graph.ir import Value
from paddlish.kernels import formulas, losses
from paddlish.layers.activations import (
    BaseActivation,
    ExpActivation,
    LogActivation,
    SigmoidActivation,
    SoftReluActivation,
)
from paddlish.layers.core.layer_builder import Act, Attrs, BiasAttr, LayerAttr, LayerBuilder, Layers
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.core.parameters import DEFAULT_STD
from paddlish.layers.costs.basic import clamped_logistic

__all__ = ["hsigmoid", "nce_layer"]

_TINY = 1e-30
"""Stands in for a score or a probability of 0, whose logarithm would give a NaN."""


def hsigmoid(
    input: Layers,
    label: LayerOutput,
    num_classes: int | None = None,
    name: str | None = None,
    bias_attr: BiasAttr = None,
    param_attr: Attrs = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """Hierarchical softmax: -ln of the label's probability as a leaf of a tree of sigmoids.

    With K classes, by default the label's size, the path runs from c = label + K and halves c down
    to 1. Each step scores z = the sum of x . W[c // 2 - 1] + b[c // 2 - 1], clamped to [-40, 40],
    and costs ln(1 + exp(z)) - (c mod 2) * z.
    """
    layer = LayerBuilder("hsigmoid", name)
    inputs = layer.add_input_list(input)
    layer.add_inputs(label)
    classes = layer.int_arg(label.size if num_classes is None else num_classes, "num_classes", 2)
    tables = layer.create_weights([(classes - 1, x.size) for x in inputs], param_attr)
    bias = layer.create_bias(bias_attr, classes - 1, default=True)

    def compute(*values: Value) -> Value:
        *xs, target = values
        nodes, branches = sampled_softmax.tree_path(fn.class_label(target, xs[0], classes), classes)
        costs = clamped_logistic(sampled_softmax.sampled_logits(nodes, xs, tables, bias), branches)
        return fn.segment_reduce(costs, ragged.inner_spans(nodes.rows), "sum")

    return layer.finish_cost(compute, attr=layer_attr)


def nce_layer(
    input: Layers,
    label: LayerOutput,
    num_classes: int | None = None,
    act: Act = None,
    weight: LayerOutput | None = None,
    num_neg_samples: int = 10,
    neg_distribution: Sequence[float] | None = None,
    name: str | None = None,
    bias_attr: BiasAttr = None,
    layer_attr: LayerAttr = None,
    *,
    seed: int | None = None,
    param_attr: Attrs = None,
) -> LayerOutput:
    """Noise-contrastive estimation (NCE), which is random in testing too.

    Class c scores o = act(the sum of x . W[c] + b[c]), with a sigmoid by default. Its noise q is
    `num_neg_samples` times its probability in `neg_distribution`, by default uniform. The label, an
    id or a sparse set, costs -ln(o / (o + q)) for each member. Each row also draws
    `num_neg_samples` classes of its own, which cost -ln(q / (o + q)) each.
    `num_classes` is by default the label's size.
    """
    layer = LayerBuilder("nce_layer", name, seed=seed)
    inputs = layer.add_input_list(input)
    layer.add_inputs(label)
    classes = layer.int_arg(label.size if num_classes is None else num_classes, "num_classes")
    num_negatives = layer.int_arg(num_neg_samples, "num_neg_samples")
    activation = layer.activation_arg(act, SigmoidActivation)
    layer.require(
        activation.is_elementwise, f"scores each class alone, so it cannot use {activation}"
    )
    noise = None if neg_distribution is None else _distribution(layer, neg_distribution, classes)
    tables = layer.create_weights([(classes, x.size) for x in inputs], param_attr, DEFAULT_STD)
    bias = layer.create_bias(bias_attr, classes, default=True)

    def compute(*values: Value) -> Value:
        *xs, target = values
        spans, true_ids, weights = labels.to_sparse(target, xs[0], classes)
        if weights:
            raise ConfigError("needs an id or a sparse_binary_vector as its label, with no values")
        ids, is_true = sampled_softmax.negative_sample(
            true_ids, spans, num_negatives, classes, noise
        )
        log_score = _log_of(activation, sampled_softmax.sampled_logits(ids, xs, tables, bias))
        if noise is None:
            log_odds = fn.affine(log_score, 1, -math.log(num_negatives / classes))
        else:
            log_noise = fn.constant(np.log(np.maximum(num_negatives * noise, _TINY))[:, None])
            log_odds = fn.sub(log_score, ragged.gather(log_noise, ids))
        return fn.segment_reduce(
            fn.binary(losses.BinaryCrossEntropyWithLogits(), log_odds, is_true),
            ragged.inner_spans(ids.rows),
            "sum",
        )

    return layer.finish_cost(compute, weight=weight, attr=layer_attr)


def _distribution(layer: LayerBuilder, given: Sequence[float], classes: int) -> NDArray[np.float64]:
    try:
        probabilities = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise layer.error("needs neg_distribution to be a list of numbers") from None
    layer.require(
        probabilities.shape == (classes,),
        f"has {classes} classes, but its neg_distribution has {probabilities.size} entries",
    )
    layer.require(
        bool((probabilities >= 0).all()), "needs every entry of neg_distribution to be 0 or more"
    )
    total = float(probabilities.sum())
    layer.require(abs(total - 1) < 1e-3, f"needs neg_distribution to sum to 1, got {total:g}")
    return probabilities / total


def _log_of(activation: BaseActivation, z: Value) -> Value:
    """ln(activation(z)). For exp and sigmoid it avoids the score itself, which could overflow."""
    if activation == ExpActivation():
        return z
    if activation == SigmoidActivation():
        return fn.affine(SoftReluActivation().apply(fn.affine(z, -1)), -1)
    score = activation.apply(z)
    positive = asserts.assert_in_range(
        score, "got a negative score; choose an act that gives none", 0
    )
    checked = asserts.with_dependency(positive, score)
    return LogActivation().apply(fn.unary(formulas.StraightThroughClamp(_TINY, math.inf), checked))
