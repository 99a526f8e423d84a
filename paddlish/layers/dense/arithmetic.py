"""Layers without parameters that scale, combine and compare rows."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import asserts, bmm, ragged
from paddlish.graph.ir import Rows, Value, apply
from paddlish.kernels import formulas
from paddlish.kernels.cpu import asserts as kernels
from paddlish.layers.core.layer_builder import Act, LayerAttr, LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput

__all__ = [
    "conv_shift_layer",
    "convex_comb_layer",
    "cos_sim",
    "interpolation_layer",
    "linear_comb_layer",
    "out_prod_layer",
    "power_layer",
    "repeat_layer",
    "scaling_layer",
    "slope_intercept_layer",
    "sum_to_one_norm_layer",
    "trans_layer",
]


def _finish(
    layer: LayerBuilder,
    size: int,
    compute: Callable[..., Value],
    attr: LayerAttr,
    *,
    keep_image_shape: bool = False,
) -> LayerOutput:
    """`LayerBuilder.finish`, where `compute` gets dense rows of the declared sizes."""

    def checked(*values: Value) -> Value:
        return compute(
            *(
                fn.check_dense(x, source.size)
                for x, source in zip(values, layer.inputs, strict=True)
            )
        )

    return layer.finish(size, checked, attr=attr, keep_image_shape=keep_image_shape)


def _add_weight_input(layer: LayerBuilder, weight: LayerOutput) -> None:
    layer.add_inputs(weight)
    layer.require(weight.size == 1, f"needs a weight of size 1, got {weight.size}")


def _weight_first(layer: LayerOutput) -> LayerOutput:
    """Put the weight first in slot order, which is how providers that yield lists give it."""
    layer.parents.insert(0, layer.parents.pop())
    return layer


def slope_intercept_layer(
    input: LayerOutput,
    name: str | None = None,
    slope: float = 1.0,
    intercept: float = 0.0,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """slope * x + intercept."""
    layer = LayerBuilder("slope_intercept_layer", name, input)
    coefficients = layer.float_arg(slope, "slope"), layer.float_arg(intercept, "intercept")
    return _finish(
        layer, input.size, lambda x: fn.affine(x, *coefficients), layer_attr, keep_image_shape=True
    )


def scaling_layer(
    input: LayerOutput, weight: LayerOutput, name: str | None = None, layer_attr: LayerAttr = None
) -> LayerOutput:
    """w * x, for a `weight` of size 1."""
    layer = LayerBuilder("scaling_layer", name, input)
    _add_weight_input(layer, weight)
    return _weight_first(_finish(layer, input.size, fn.mul, layer_attr, keep_image_shape=True))


def power_layer(
    input: LayerOutput, weight: LayerOutput, name: str | None = None, layer_attr: LayerAttr = None
) -> LayerOutput:
    """x to the power w, for a `weight` of size 1. A trained weight needs x not to be negative.

    PyTorch: `torch.pow`.
    """
    layer = LayerBuilder("power_layer", name, input)
    _add_weight_input(layer, weight)
    return _finish(
        layer, input.size, partial(fn.binary, formulas.Power()), layer_attr, keep_image_shape=True
    )


def interpolation_layer(
    input: Sequence[LayerOutput],
    weight: LayerOutput,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """w * a + (1 - w) * b, for `input=[a, b]` and a `weight` of size 1.

    PyTorch: `torch.lerp(b, a, w)`.
    """
    layer = LayerBuilder("interpolation_layer", name)
    endpoints = layer.add_input_list(input)
    layer.require(len(endpoints) == 2, f"needs two inputs, got {len(endpoints)}")
    _add_weight_input(layer, weight)

    def compute(a: Value, b: Value, w: Value) -> Value:
        return fn.add(fn.mul(a, w), fn.mul(b, fn.affine(w, -1, 1)))

    size = layer.common_size(*endpoints)
    return _weight_first(_finish(layer, size, compute, layer_attr, keep_image_shape=True))


def sum_to_one_norm_layer(
    input: LayerOutput, name: str | None = None, layer_attr: LayerAttr = None
) -> LayerOutput:
    """x divided by its sum, which must be positive.

    L1 normalization, if x is not negative.
    """
    layer = LayerBuilder("sum_to_one_norm_layer", name, input)

    def compute(x: Value) -> Value:
        total = fn.row_sum(x)
        positive = asserts.assert_in_range(
            total, "got a row whose sum is not positive", asserts.ABOVE_ZERO
        )
        return fn.div(x, asserts.with_dependency(positive, total))

    return _finish(layer, input.size, compute, layer_attr, keep_image_shape=True)


def cos_sim(
    a: LayerOutput,
    b: LayerOutput,
    scale: float = 1,
    size: int = 1,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """`scale` times the cosine of a with each of the `size` parts of b. None may be all zeros.

    PyTorch: `F.cosine_similarity`.
    """
    layer = LayerBuilder("cos_sim", name, a, b)
    size, scale = layer.int_arg(size, "size"), layer.float_arg(scale, "scale")
    layer.require(
        b.size == size * a.size,
        f"needs b to have size {size * a.size}, which is {size} time(s) that of a, got {b.size}",
    )
    return _finish(
        layer, size, lambda x, y: fn.affine(bmm.cosine_similarity(x, y), scale), layer_attr
    )


def out_prod_layer(
    input1: LayerOutput, input2: LayerOutput, name: str | None = None, layer_attr: LayerAttr = None
) -> LayerOutput:
    """The outer product as a row: y[i * n + j] = x1[i] * x2[j], where n is the size of x2.

    PyTorch: `torch.outer` for each row, flattened.
    """
    layer = LayerBuilder("out_prod_layer", name, input1, input2)
    return _finish(
        layer, layer.int_arg(input1.size * input2.size, "size"), bmm.batched_outer, layer_attr
    )


def linear_comb_layer(
    weights: LayerOutput,
    vectors: LayerOutput,
    size: int | None = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """y[j] = the sum over i of weights[i] * vectors[i * size + j]. `size` can be left out.

    A vector-matrix product for each row. PyTorch: `torch.bmm`.
    """
    layer = LayerBuilder("linear_comb_layer", name, weights, vectors)
    size = vectors.size // weights.size if size is None else layer.int_arg(size, "size")
    layer.require(
        size * weights.size == vectors.size,
        f"needs vectors to hold {weights.size} pieces, one for each weight, of size {size or 1}; "
        f"got size {vectors.size}",
    )
    return _finish(layer, size, bmm.batched_vecmat, layer_attr)


convex_comb_layer = linear_comb_layer


def conv_shift_layer(
    a: LayerOutput, b: LayerOutput, name: str | None = None, layer_attr: LayerAttr = None
) -> LayerOutput:
    """y[i] = the sum over j of b[j] * a[(i + j - (m - 1) / 2) mod n]. The size m of b is odd.

    Circular convolution, as in a Neural Turing Machine.
    """
    layer = LayerBuilder("conv_shift_layer", name, a, b)
    layer.require(b.size % 2 == 1, f"needs b to have an odd size, got {b.size}")
    return _finish(layer, a.size, bmm.circular_convolution, layer_attr, keep_image_shape=True)


def repeat_layer(
    input: LayerOutput,
    num_repeats: int,
    name: str | None = None,
    layer_attr: LayerAttr = None,
    *,
    as_row_vector: bool = True,
    act: Act = None,
) -> LayerOutput:
    """The whole row `num_repeats` times: [1, 2] becomes [1, 2, 1, 2].

    Without `as_row_vector`, it becomes [1, 1, 2, 2].

    PyTorch: `Tensor.repeat`.
    """
    layer = LayerBuilder("repeat_layer", name, input)
    count = layer.int_arg(num_repeats, "num_repeats")

    def compute(x: Value) -> Value:
        if not as_row_vector:
            return bmm.repeat_interleave(fn.check_dense(x, input.size), count)
        return bmm.batched_outer(fn.constant(np.ones(count), x.rows), fn.check_dense(x, input.size))

    size = layer.int_arg(count * input.size, "size")
    return layer.finish(size, compute, act=act, attr=layer_attr, keep_image_shape=as_row_vector)


def trans_layer(
    input: LayerOutput, name: str | None = None, layer_attr: LayerAttr = None
) -> LayerOutput:
    """The transpose of the batch's matrix.

    Its size stays that of x, so other layers can read it only if the batch has that many rows.
    """
    layer = LayerBuilder("trans_layer", name, input)
    layer.require(not layer.output.scope, "cannot stand inside a recurrent group")

    def compute(x: Value) -> Value:
        if isinstance(x.op, ops.Transpose):
            return x.node[x.op.x]
        message = f"has size {x.width}, so later layers need a batch of exactly {x.width} rows"
        square = ragged.index_op(
            kernels.assert_height, [x], Rows(count=x.width), 0, error_message=message
        )
        return apply(ops.Transpose(), [x, square], x.rows, x.width)

    return _finish(layer, input.size, compute, layer_attr)
