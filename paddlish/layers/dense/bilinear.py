"""Relatives of `fc_layer`: bilinear products, and a product for some columns only."""

from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import bmm, ragged, sampled_softmax, selected_columns
from paddlish.graph.ir import Kind, Value, apply
from paddlish.layers.activations import SoftmaxActivation, TanhActivation
from paddlish.layers.core.layer_builder import (
    Act,
    Attr,
    Attrs,
    BiasAttr,
    LayerAttr,
    LayerBuilder,
    Layers,
)
from paddlish.layers.core.model_builder import LayerOutput

__all__ = ["factorization_machine", "selective_fc_layer", "tensor_layer"]


def tensor_layer(
    a: LayerOutput,
    b: LayerOutput,
    size: int,
    act: Act = None,
    name: str | None = None,
    param_attr: Attr = None,
    bias_attr: BiasAttr = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """y[k] = act(a @ W[k] @ b + bias[k]), linear by default. W is [size][a's size][b's size].

    PyTorch: `nn.Bilinear`.
    """
    layer = LayerBuilder("tensor_layer", name, a, b)
    size = layer.int_arg(size, "size")
    # The first dimension sets the initial std; `compute` restores the true shape.
    tensor = layer.create_weight(
        0, (a.size, layer.int_arg(b.size * size, "size times that of b")), param_attr
    )

    def compute(left: Value, right: Value) -> Value:
        left, right, w = (
            fn.check_dense(left, a.size, "a"),
            fn.check_dense(right, b.size, "b"),
            fn.weight(tensor),
        )
        # Either order is one GEMM. Choose the one with the narrower intermediate.
        if size <= b.size:
            w = fn.reshape(w, size * a.size, b.size)
            return bmm.batched_matvec(left, fn.matmul(right, w, transposed=True))
        w = fn.reshape(w, size, a.size * b.size)
        return fn.matmul(bmm.batched_outer(left, right), w, transposed=True)

    bias = layer.create_bias(bias_attr, size, default=True)
    return layer.finish(size, compute, bias=bias, act=act, attr=layer_attr, keep_image_shape=False)


def selective_fc_layer(
    input: Layers,
    size: int,
    select: LayerOutput | None = None,
    act: Act = None,
    name: str | None = None,
    pass_generation: bool = False,
    has_selected_colums: bool = True,
    mul_ratio: float = 0.02,
    param_attr: Attrs = None,
    bias_attr: BiasAttr = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """act(the sum of x @ W.T + b), with tanh by default, for the columns in the sparse `select`.

    Every row selects the same number k, and `act` sees just those. Costs, evaluators, `maxid_layer`
    and predictions read them packed: k wide, in the order of `select`. With `pass_generation`, k
    may vary, and the last two give the columns' own numbers. To `fc_layer` they are a sparse row.

    With no `select`, or without `has_selected_colums`, it computes every column. `mul_ratio` has
    no effect on results.
    """
    layer = LayerBuilder("selective_fc_layer", name)
    size, activation = layer.int_arg(size, "size"), layer.activation_arg(act, TanhActivation)
    weights = layer.create_weights(
        [(size, x.size) for x in layer.add_input_list(input)], param_attr
    )
    bias = layer.create_bias(bias_attr, size, default=True)
    if select is not None:
        layer.add_inputs(select)
        layer.require(select.size == size, f"has size {size}, but its select has {select.size}")

    def every_column(*xs: Value) -> Value:
        pairs = zip(xs, weights, strict=False)
        return fn.add(*(fn.matmul(x, fn.weight(w), transposed=True) for x, w in pairs))

    if select is None or not has_selected_colums:
        return layer.finish(
            size, every_column, bias=bias, act=activation, attr=layer_attr, keep_image_shape=False
        )

    is_softmax = activation == SoftmaxActivation()

    def some_columns(*values: Value) -> Value:
        *xs, chosen = values
        fn.check_kind(chosen, Kind.SPARSE, role="its select")
        fn.check_ids_below(ragged.sparse_parts(chosen)[0], size, "the size of the layer")
        ids, _ = ragged.sparse_parts(ragged.align(chosen, xs[0].rows, "its input and its select"))
        z = sampled_softmax.sampled_logits(ids, xs, weights, bias)
        if is_softmax:
            y = apply(ops.SegmentSoftmax(), [z, ids.rows.spans], z.rows, 1)
        else:
            y = activation.apply(z)
        return selected_columns.selected(ids, y, size, shows_columns=bool(pass_generation))

    layer.require(is_softmax or activation.is_elementwise, f"cannot select with {activation}")
    output = layer.finish(size, some_columns, attr=layer_attr, keep_image_shape=False)
    layer.require(
        not (layer_attr and (layer_attr.drop_rate or layer_attr.error_clipping_threshold)),
        "takes neither dropout nor error clipping together with select",
    )
    output.activation = activation
    return output


def factorization_machine(
    input: LayerOutput,
    factor_size: int,
    act: Act = None,
    name: str | None = None,
    param_attr: Attr = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """act(the sum over all pairs i < j of x[i] * x[j] * (V[i] . V[j])), by default linear.

    V has a row of `factor_size` for each column of x, which may be sparse. There is no linear term
    and no bias: add an `fc_layer` for those.
    """
    layer = LayerBuilder("factorization_machine", name, input)
    v = layer.create_weight(0, (input.size, layer.int_arg(factor_size, "factor_size")), param_attr)

    def squared_lengths(x: Value) -> Value:
        return bmm.batched_matvec(x, x)

    def compute(x: Value) -> Value:
        factors = fn.weight(v)
        sums = fn.matmul(x, factors)
        if x.kind is Kind.SPARSE:
            ids, weights = ragged.sparse_parts(x)
            terms = ragged.gather(factors, ids)
            terms = fn.mul(terms, weights) if weights else terms
            own = fn.segment_reduce(squared_lengths(terms), ragged.inner_spans(ids.rows), "sum")
        else:
            own = fn.matmul(fn.mul(x, x), squared_lengths(factors))
        return fn.affine(fn.sub(squared_lengths(sums), own), 0.5)

    return layer.finish(1, compute, act=act, attr=layer_attr, keep_image_shape=False)
