"""Layers for plain numbers: a piecewise-linear code, and a regression's standardized target."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from paddlish.graph import functional as fn
from paddlish.graph.functional import bmm
from paddlish.graph.ir import Value
from paddlish.kernels import formulas
from paddlish.layers.core.layer_builder import LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput, current_builder

__all__ = ["piecewise_linear_layer", "standardize_layer"]

_MAX_BINS = 1024


def piecewise_linear_layer(
    input: LayerOutput, bins: int = 16, limit: float = 2.5, name: str | None = None
) -> LayerOutput:
    """Each number as `bins` pieces: how much of the way from 0 to x lies in each bin.

    The bins divide the range from -`limit` to `limit` evenly, so within it the pieces sum to x. A
    weighted sum of them can be any piecewise-linear curve, which helps a network to learn steps
    and bends. It suits numbers that a provider has scaled by quantiles.

    The piecewise-linear encoding of Gorishniy and others (2022).
    """
    layer = LayerBuilder("piecewise_linear_layer", name, input, name_prefix="piecewise_linear")
    bins, limit = layer.int_arg(bins, "bins"), layer.float_arg(limit, "limit")
    layer.require(bins <= _MAX_BINS, f"takes at most {_MAX_BINS} bins, got {bins}")
    layer.require(limit > 0, f"needs a limit above 0, got {limit}")
    radius = limit / bins

    def compute(x: Value) -> Value:
        centres = np.tile(np.linspace(radius - limit, limit - radius, bins), input.size)
        repeated = bmm.repeat_interleave(fn.check_dense(x, input.size), bins)
        pieces = fn.unary(formulas.Clamp(-radius, radius), fn.add(repeated, fn.constant(-centres)))
        return fn.add(pieces, fn.constant(centres.clip(-radius, radius)))

    return layer.finish(input.size * bins, compute, keep_image_shape=False)


@dataclass(eq=False, repr=False)
class Standardized(LayerOutput):
    mean: list[float] = field(default_factory=list)
    deviation: list[float] = field(default_factory=list)
    bounds: list[list[float]] = field(default_factory=list)

    def restore(self, x: Value) -> Value:
        """An estimate of this layer, in the units of its input and within any bounds."""
        scaled = fn.mul(fn.check_dense(x, self.size), fn.constant(self.deviation))
        y = fn.add(scaled, fn.constant(self.mean))
        columns = [
            fn.unary(formulas.Clamp(*ends), fn.slice_columns(y, index, 1))
            for index, ends in enumerate(self.bounds)
        ]
        return fn.concat(columns) if columns else y


def standardize_layer(
    input: LayerOutput,
    mean: Sequence[float] | None = None,
    deviation: Sequence[float] | None = None,
    bounds: bool | Sequence[Sequence[float]] = False,
    name: str | None = None,
) -> LayerOutput:
    """(x - mean) / deviation, by column. By default a `target` slot gives those of training.

    Where it is the label of `mse_cost`, the model learns in these units but predicts in those of
    x, in which `rmse_evaluator` and `mae_evaluator` report too. `bounds` has the least and the
    greatest prediction for each column; True takes the range of the training data.

    scikit-learn: `TransformedTargetRegressor` with a `StandardScaler`.
    """
    layer = LayerBuilder("standardize_layer", name, input, output_type=Standardized)
    output, builder = cast(Standardized, layer.output), current_builder()
    given = {"mean": mean, "deviation": deviation, "bounds": None if bounds is True else bounds}
    if lacking := [key for key, value in given.items() if value is None]:
        ask = builder.slot_summary if input.expand is None else None
        learnt = ask(input.name, builder.train_data, builder.test_data) if ask else {}
        layer.require(
            learnt.keys() >= set(lacking),
            f"needs its {' and '.join(lacking)}, unless it reads a slot of the type target",
        )
        output.learnt_arguments = {key: learnt[key] for key in lacking}
        given |= output.learnt_arguments

    def numbers(key: str, *shape: int) -> list[Any]:
        array = np.array(given[key], float, ndmin=len(shape))
        each = "two numbers" if len(shape) > 1 else "a number"
        layer.require(array.shape == shape, f"needs {each} as {key} for each of {shape[0]} columns")
        return list(array.tolist())

    output.mean, output.deviation = numbers("mean", input.size), numbers("deviation", input.size)
    output.bounds = [] if given["bounds"] is False else numbers("bounds", input.size, 2)
    layer.require(min(output.deviation) > 0, "needs each deviation to be above 0")
    layer.require(all(low <= high for low, high in output.bounds), "has bounds in the wrong order")

    def compute(x: Value) -> Value:
        centred = fn.sub(fn.check_dense(x, input.size), fn.constant(output.mean))
        return fn.div(centred, fn.constant(output.deviation))

    return layer.finish(input.size, compute)
