"""Layers that sample ids or compare them."""

from paddlish.graph import functional as fn
from paddlish.graph.functional import labels
from paddlish.layers.core.layer_builder import LayerAttr, LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput

__all__ = ["eos_layer", "sampling_id_layer"]


def sampling_id_layer(
    input: LayerOutput,
    name: str | None = None,
    layer_attr: LayerAttr = None,
    *,
    seed: int | None = None,
) -> LayerOutput:
    """A random column, drawn with the probabilities in x; in testing too.

    PyTorch: `torch.multinomial`.
    """
    layer = LayerBuilder("sampling_id_layer", name, input, seed=seed)
    return layer.finish(
        input.size,
        lambda x: labels.multinomial(fn.check_dense(x, input.size)),
        attr=layer_attr,
        keep_image_shape=False,
    )


def eos_layer(
    input: LayerOutput, eos_id: int, name: str | None = None, layer_attr: LayerAttr = None
) -> LayerOutput:
    """The id 1 where the input's id is `eos_id`, and else 0."""
    layer = LayerBuilder("eos_layer", name, input)
    end = layer.int_arg(eos_id, "eos_id", minimum=0)
    return layer.finish(2, lambda ids: labels.eq(ids, end), attr=layer_attr, keep_image_shape=False)
