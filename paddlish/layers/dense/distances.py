"""Dot products, distances and norms of rows."""

from paddlish.graph import functional as fn
from paddlish.graph.functional import bmm, ragged
from paddlish.graph.ir import Value
from paddlish.kernels import formulas
from paddlish.layers.core.layer_builder import LayerAttr, LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput

__all__ = ["dot_prod_layer", "l2_distance_layer", "row_l2_norm_layer"]


def dot_prod_layer(
    input1: LayerOutput, input2: LayerOutput, name: str | None = None, layer_attr: LayerAttr = None
) -> LayerOutput:
    """The dot product of two rows.

    PyTorch: `torch.linalg.vecdot`.
    """
    layer = LayerBuilder("dot_prod_layer", name, input1, input2)
    size = layer.common_size(input1, input2)

    def compute(a: Value, b: Value) -> Value:
        b = ragged.align(fn.check_dense(b, size), a.rows)
        return bmm.batched_matvec(fn.check_dense(a, size), b)

    return layer.finish(1, compute, attr=layer_attr, keep_image_shape=False)


def l2_distance_layer(
    x: LayerOutput, y: LayerOutput, name: str | None = None, layer_attr: LayerAttr = None
) -> LayerOutput:
    """The Euclidean distance between two rows. At a distance of 0 the gradient is 0.

    PyTorch: `F.pairwise_distance`.
    """
    layer = LayerBuilder("l2_distance_layer", name, x, y)
    size = layer.common_size(x, y)

    def compute(a: Value, b: Value) -> Value:
        return _length(fn.sub(fn.check_dense(a, size), fn.check_dense(b, size)), at_zero=0)

    return layer.finish(1, compute, attr=layer_attr, keep_image_shape=False)


def row_l2_norm_layer(
    input: LayerOutput, name: str | None = None, layer_attr: LayerAttr = None
) -> LayerOutput:
    """Each row scaled to a length of 1. A row of zeros stays as it is.

    PyTorch: `F.normalize`.
    """
    layer = LayerBuilder("row_l2_norm_layer", name, input)

    def compute(x: Value) -> Value:
        return fn.div(x, _length(fn.check_dense(x, input.size), at_zero=1))

    return layer.finish(input.size, compute, attr=layer_attr)


def _length(x: Value, at_zero: float) -> Value:
    return fn.unary(formulas.SafeSqrt(at_zero), bmm.batched_matvec(x, x))
