"""The layers that nearly every model has."""

from collections.abc import Callable, Sequence
from typing import Any

from paddlish.graph import functional as fn
from paddlish.graph.functional import bmm, selected_columns
from paddlish.graph.ir import Value
from paddlish.layers.activations import TanhActivation
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import Act, Attrs, BiasAttr, LayerAttr, LayerBuilder, Layers
from paddlish.layers.core.model_builder import LayerOutput, current_builder
from paddlish.layers.dense.mixed import Term, bind_terms
from paddlish.layers.unsupported import refusal

__all__ = ["LayerOutput", "addto_layer", "concat_layer", "data_layer", "fc_layer", "maxid_layer"]


def data_layer(
    name: str,
    size: int | None = None,
    height: int | None = None,
    width: int | None = None,
    layer_attr: LayerAttr = None,
    *,
    depth: int | None = None,
) -> LayerOutput:
    """A slot of the provider. For ids, `size` is their range; an image may give its shape.

    A built-in provider that is defined earlier gives the default `size`, from the training data.
    """
    layer = LayerBuilder("data_layer", name)
    layer.require(
        not layer.output.scope, "cannot stand inside a recurrent group; pass it as an input"
    )
    layer.require(
        not (layer_attr and (layer_attr.drop_rate or layer_attr.error_clipping_threshold)),
        "takes neither dropout nor error clipping",
    )
    layer.require((height is None) == (width is None), "needs both height and width, or neither")
    if depth is not None and layer.int_arg(depth, "depth") > 1:
        raise refusal("a depth above 1", "3-D images")
    data, builder = layer.output, current_builder()
    if size is None and builder.slot_size:
        size = builder.slot_size(name, builder.train_data, builder.test_data)
    data.size = data.learnt_arguments["size"] = layer.int_arg(size, "size")
    if height is not None:
        data.height, data.width = layer.int_arg(height, "height"), layer.int_arg(width, "width")
    builder.add(data)
    return data


def fc_layer(
    input: Layers,
    size: int,
    act: Act = None,
    name: str | None = None,
    param_attr: Attrs = None,
    bias_attr: BiasAttr = None,
    layer_attr: LayerAttr = None,
    *,
    seed: int | None = None,
) -> LayerOutput:
    """act(the sum of x @ W over the inputs + b), with tanh by default. Inputs may be sparse.

    A fully connected layer. PyTorch: `nn.Linear`, whose weight is the transpose of W.
    """
    layer = LayerBuilder("fc_layer", name, seed=seed)
    size = layer.int_arg(size, "size")
    weights = layer.create_weights(
        [(x.size, size) for x in layer.add_input_list(input)], param_attr
    )

    def compute(*xs: Value) -> Value:
        return fn.add(*(fn.matmul(x, fn.weight(w)) for x, w in zip(xs, weights, strict=True)))

    bias = layer.create_bias(bias_attr, size, default=True)
    act = layer.activation_arg(act, TanhActivation)
    return layer.finish(size, compute, bias=bias, act=act, attr=layer_attr, keep_image_shape=False)


def addto_layer(
    input: Layers,
    act: Act = None,
    name: str | None = None,
    bias_attr: BiasAttr = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """act(the sum of the inputs + b), by default linear and with no bias.

    An element-wise sum, as in a residual connection.
    """
    layer = LayerBuilder("addto_layer", name, name_prefix="addto")
    terms = layer.add_input_list(input)
    size = layer.common_size(*terms)
    layer.output.num_filters = next((x.num_filters for x in terms if x.num_filters), None)

    def compute(*xs: Value) -> Value:
        return fn.add(*(fn.check_dense(x, size) for x in xs))

    return layer.finish(
        size,
        compute,
        bias=layer.create_bias(bias_attr, size, default=False),
        act=act,
        attr=layer_attr,
    )


def concat_layer(
    input: Layers | Term | Sequence[Term],
    act: Act = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
    bias_attr: BiasAttr = None,
) -> LayerOutput:
    """The rows of some layers, or of some projections, side by side; then any bias, and `act`.

    PyTorch: `torch.cat(dim=-1)`.
    """
    layer = LayerBuilder("concat_layer", name, name_prefix="concat")
    parts: list[Any] = arguments.as_list(input)
    if not any(isinstance(part, Term) for part in parts):
        size = sum(x.size for x in layer.add_input_list(parts))
        compute = fn.concat
    else:
        layer.require(
            all(isinstance(part, Term) for part in parts),
            "takes layers or projections, but not both",
        )
        for term in parts:
            layer.require(term.size > 0, f"needs its {term.function} to be given a size")
        size = sum(term.size for term in parts)
        terms = bind_terms(layer, parts)

        def compute(parts: Sequence[Value]) -> Value:
            return fn.concat(terms(*parts))

        if parts[0].num_filters and len({(term.height, term.width) for term in parts}) == 1:
            return _stack_convolutions(layer, parts, compute, act, bias_attr, layer_attr)

    bias = layer.create_bias(bias_attr, size, default=False)
    return layer.finish(size, lambda *xs: compute(xs), bias=bias, act=act, attr=layer_attr)


def _stack_convolutions(
    layer: LayerBuilder,
    terms: Sequence[Term],
    compute: Callable[[Sequence[Value]], Value],
    act: Act,
    bias_attr: BiasAttr,
    attr: LayerAttr,
) -> LayerOutput:
    """Concatenate images of one height and width by channel, with a bias for each filter."""
    size = sum(term.size for term in terms)
    bias = layer.create_bias(bias_attr, sum(term.num_filters or 0 for term in terms), default=False)

    def biased(*xs: Value) -> Value:
        return fn.add(
            compute(xs), bias and bmm.repeat_interleave(fn.weight(bias), size // bias.size)
        )

    stack = layer.finish(size, biased, act=act, attr=attr)
    stack.height, stack.width = terms[0].height, terms[0].width
    return stack


def maxid_layer(
    input: LayerOutput, name: str | None = None, layer_attr: LayerAttr = None
) -> LayerOutput:
    """The column of each row's largest value, or of its `--beam_size` largest.

    PyTorch: `torch.argmax`, or the indices of `torch.topk`.
    """
    layer = LayerBuilder("maxid_layer", name, input)
    layer.output.takes_beam_size = True

    def compute(x: Value, beam_size: int) -> Value:
        ids, best = selected_columns.topk(x, beam_size)
        ids.extras["prob"] = best
        return ids

    return layer.finish(input.size, compute, attr=layer_attr, keep_image_shape=False)
