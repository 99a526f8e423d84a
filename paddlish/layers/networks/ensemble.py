"""Ensembles: copies of a network that train side by side, and a learned blend of scores."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from paddlish.graph import functional as fn
from paddlish.graph.functional import bmm, labels, ragged
from paddlish.graph.ir import Kind, Value
from paddlish.kernels import formulas, losses
from paddlish.layers.activations import ExpActivation, LinearActivation
from paddlish.layers.core.attributes import ParamAttr
from paddlish.layers.core.layer_builder import (
    Act,
    Attr,
    BiasAttr,
    LayerBuilder,
    Layers,
    check_layer,
)
from paddlish.layers.core.model_builder import LayerOutput, Member, current_builder

__all__ = ["blend_layer", "ensemble"]

_MAX_MEMBERS = 256


def ensemble(
    step: Callable[..., LayerOutput],
    count: int | None = None,
    fold: LayerOutput | None = None,
    label: LayerOutput | None = None,
    name: str | None = None,
    weight: LayerOutput | None = None,
) -> LayerOutput:
    """The mean of `count` members, each of which is the layer that one call of `step()` returns.

    A member's layers are named `NAME.0.LAYER` and so on. They may read any earlier layer. Members
    learn from the costs that `step` makes. With a `label`, they give linear scores, and get the
    cost that suits it: softmax cross entropy for an id, binary cross entropy for a set, or squared
    error for numbers, times each sample's `weight`. No gradient passes back through the mean.

    `fold` is an id from 0 to k for each sample, as the slot type `fold` gives. Member i does not
    learn from fold i % k, and only such members answer for that fold's samples. So later layers
    learn from out-of-fold scores. The id k stands for new data. `count` is a multiple of k, by
    default k itself. Layers made outside `step`, and named parameters, are shared by all members.

    This is bagging by cross-validation, as in stacking.
    """
    layer, builder = LayerBuilder("ensemble", name), current_builder()
    layer.require(
        not builder.member and not builder.scope.suffix,
        "cannot stand inside a recurrent group or another ensemble",
    )
    layer.require(not weight or bool(label), "has a weight, so it needs a label")
    folds = check_layer(fold, layer.output).size - 1 if fold else 1
    layer.require(not fold or folds > 1, f"needs a fold of size 3 or more, got {folds + 1}")
    layer.require(bool(fold) or count is not None, "needs a count or a fold")
    count = folds if count is None else layer.int_arg(count, "count")
    layer.require(count <= _MAX_MEMBERS, f"takes at most {_MAX_MEMBERS} members, got {count}")
    layer.require(count % folds == 0, f"needs a count that is a multiple of its {folds} folds")
    is_held_out = np.arange(folds + 1)[:, None] == np.arange(count) % folds

    first = len(builder.layers)
    for index in range(count):
        learns_from = ~is_held_out[:, [index]]
        layer.add_inputs(_member(layer, index, step, fold, learns_from, label, weight))
    size, members = layer.common_size(*layer.inputs), list(layer.inputs)
    answers = is_held_out | ~is_held_out.any(1, keepdims=True)

    def compute(*values: Value) -> Value:
        scores = [fn.detach(fn.check_dense(x, size)) for x in values[:count]]
        if not fold:
            return fn.affine(fn.add(*scores), 1 / count)
        weights = _row_for_fold(answers / answers.sum(1, keepdims=True), values[count])
        weights = ragged.broadcast_samples(weights, scores[0].rows)
        return bmm.batched_vecmat(weights, fn.concat(scores))

    layer.add_inputs(*[fold] if fold else [])
    mean = layer.finish(size, compute)
    # The mean of probabilities is a probability. The costs' labels are inputs of the model.
    mean.activation = members[0].activation
    mean.parents += [x for x in builder.layers[first:] if x.is_cost]
    return mean


def _member(
    owner: LayerBuilder,
    index: int,
    step: Callable[..., LayerOutput],
    fold: LayerOutput | None,
    learns_from: NDArray[np.bool_],
    label: LayerOutput | None,
    weight: LayerOutput | None,
) -> LayerOutput:
    builder = current_builder()
    builder.member = member = Member(f"{owner.output.name}.{index}.", None)
    try:
        if fold:
            mask = LayerBuilder("fold_weight", None, fold)
            member.weight = mask.finish(1, lambda ids: _row_for_fold(learns_from, ids))
        first = len(builder.layers)
        scores = check_layer(step(), owner.output)
        owner.require(not scores.is_cost, "needs its step to return scores, and not a cost")
        if label:
            owner.require(
                isinstance(scores.activation, LinearActivation),
                f"has a label, so it needs linear scores, but {scores} has {scores.activation}",
            )
            cost = LayerBuilder("member_cost", None, scores, label)
            cost.finish_cost(_cost_for_label, weight=weight)
        has_cost = any(x.is_cost for x in builder.layers[first:])
        owner.require(has_cost, "needs a label, or a step that makes a cost")
        return scores
    finally:
        builder.member = None


def _row_for_fold(table: NDArray[np.generic], fold: Value) -> Value:
    fn.check_kind(fold, Kind.IDS, role="its fold")
    fn.check_ids_below(fold, len(table), "the size of the fold's layer")
    return ragged.gather(fn.constant(table.astype(float)), fold)


def _cost_for_label(scores: Value, label: Value) -> Value:
    if label.kind is Kind.IDS:
        return fn.cross_entropy(fn.softmax(scores), label)
    target = labels.to_dense(label, scores)
    if label.kind is Kind.DENSE:
        return fn.row_sum(fn.binary(losses.SquaredError(), scores, target))
    target = fn.unary(formulas.Greater(0), target)
    return fn.row_sum(fn.binary(losses.BinaryCrossEntropyWithLogits(), scores, target))


def blend_layer(
    input: Layers,
    act: Act = None,
    name: str | None = None,
    param_attr: Attr = None,
    bias_attr: BiasAttr = None,
) -> LayerOutput:
    """act(the mean over the inputs of exp(w[i]) * x[i], + b), by default linear.

    It starts as their plain mean, and weight decay draws it back there. Trained on out-of-fold
    scores, it learns how far to trust each model, and calibrates the result. With one input and
    no bias, it is temperature scaling.
    """
    layer = LayerBuilder("blend_layer", name, name_prefix="blend")
    size = layer.common_size(*layer.add_input_list(input))
    count, attr = len(layer.inputs), param_attr or ParamAttr()
    if attr.initial_std is None and attr.initial_min is None:
        attr = replace(attr, initial_std=0.0)
    logarithms = layer.create_weight(0, (1, count), attr)

    def compute(*scores: Value) -> Value:
        weights = fn.affine(ExpActivation().apply(fn.weight(logarithms)), 1 / count)
        scaled = (
            fn.mul(fn.check_dense(x, size), fn.slice_columns(weights, i, 1))
            for i, x in enumerate(scores)
        )
        return fn.add(*scaled)

    bias = layer.create_bias(bias_attr, size, default=True)
    return layer.finish(size, compute, bias=bias, act=act)
