"""Embedding tables, looked up by id or pooled over bags of ids."""

from collections.abc import Callable
from functools import partial
from typing import Any, get_args

from paddlish.graph import EmbeddingMode
from paddlish.graph import functional as fn
from paddlish.graph.functional.embedding import Combiner, embedding
from paddlish.graph.ir import Value
from paddlish.graph.model import Parameter
from paddlish.kernels import formulas
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import Attr, LayerAttr, LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput, current_builder

__all__ = ["embedding_layer"]


def embedding_layer(
    input: LayerOutput,
    size: int,
    name: str | None = None,
    param_attr: Attr = None,
    layer_attr: LayerAttr = None,
    *,
    combiner: Combiner | None = None,
    max_norm: float | None = None,
    mode: EmbeddingMode | None = None,
    seed: int | None = None,
) -> LayerOutput:
    """The row of a table for each id, or one row for each bag of ids. The id -1 is skipped.

    A sparse vector is a bag; so is a sample's id sequence, given a `combiner`. With S the weighted
    sum of its rows, `"sum"` (the default) gives S, `"mean"` S / sum(w) and `"sqrtn"`
    S / sqrt(sum(w * w)). An empty bag, or a denominator of zero, gives zeros. `max_norm` scales
    each longer row down to that length first. The table's `mode` is `"training"` (the default),
    `"inference"` (never updated) or `"backward_pass_only"` (gives zeros, but is updated).

    PyTorch: `nn.Embedding`, or `nn.EmbeddingBag` for bags.
    """
    layer = LayerBuilder("embedding_layer", name, input, name_prefix="embedding", seed=seed)
    size = layer.int_arg(size, "size")
    if combiner is not None:
        arguments.choice_arg(combiner, f"combiner of {layer.output}", get_args(Combiner))
    if max_norm is not None:
        layer.require(
            layer.float_arg(max_norm, "max_norm") > 0, f"needs a positive max_norm, got {max_norm}"
        )
    lookup = table_lookup(layer, layer.create_weight(0, (input.size, size), param_attr), mode)
    compute = partial(lookup, combiner=combiner, max_norm=max_norm and float(max_norm))
    return layer.finish(size, compute, attr=layer_attr, keep_image_shape=False)


def table_lookup(
    layer: LayerBuilder, table: Parameter, mode: EmbeddingMode | None = None
) -> Callable[..., Value]:
    """`embed` for this table, in the mode that any of its layers, or the command line, gives it."""
    builder = current_builder()
    if mode is not None:
        arguments.choice_arg(mode, f"mode of {layer.output}", get_args(EmbeddingMode))
    if chosen := builder.embedding_mode or mode:
        earlier = builder.table_modes.setdefault(table.name, chosen)
        layer.require(
            earlier == chosen,
            f"gives table '{table.name}' the mode {chosen!r}, but it already has {earlier!r}",
        )
        table.static |= chosen == "inference"

    def lookup(x: Value, **options: Any) -> Value:
        rows = embedding(fn.weight(table), x, **options)
        return (
            fn.unary(formulas.StraightThroughZero(), rows)
            if builder.table_modes.get(table.name) == "backward_pass_only"
            else rows
        )

    return lookup
