"""`mixed_layer`, and the projections and operators that it sums."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import TracebackType
from typing import Any, Self

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph.functional import bmm, ragged
from paddlish.graph.ir import Value
from paddlish.layers.core import arguments
from paddlish.layers.core.attributes import ParamAttr
from paddlish.layers.core.layer_builder import (
    Act,
    Attr,
    BiasAttr,
    LayerAttr,
    LayerBuilder,
    check_layer,
)
from paddlish.layers.core.model_builder import LayerOutput, current_builder
from paddlish.layers.core.tracing import traced
from paddlish.layers.dense.embedding import table_lookup

__all__ = [
    "context_projection",
    "dotmul_operator",
    "dotmul_projection",
    "full_matrix_projection",
    "identity_projection",
    "mixed_layer",
    "scaling_projection",
    "slice_projection",
    "table_projection",
    "trans_full_matrix_projection",
]


@dataclass
class Term:
    """A projection or an operator. Its weight is created when a layer takes it."""

    function: str
    inputs: list[LayerOutput]
    size: int
    """0 if the layer decides."""
    bind: Callable[[LayerBuilder, int, int], Callable[..., Value]]
    """Takes the layer, the term's index and its size; returns a function of the inputs' values."""
    num_filters: int | None = None
    """Set by a convolution. If one comes first, the layer's bias has a value for each filter."""
    height: int | None = None
    width: int | None = None


def bind_terms(
    layer: LayerBuilder, terms: Sequence[Term], size: int = 0
) -> Callable[..., list[Value]]:
    """Make the terms' weights. The result maps the layer's input values to the terms' values."""
    bound = []
    for index, term in enumerate(terms):
        start = len(layer.inputs)
        layer.add_inputs(*term.inputs)
        bound.append((term.bind(layer, index, size or term.size), slice(start, len(layer.inputs))))
    return lambda *values: [compute(*values[inputs_slice]) for compute, inputs_slice in bound]


@dataclass(eq=False, repr=False)
class MixedLayer(LayerOutput):
    """Takes terms by `+=` until its `with` block ends."""

    terms: list[Term] = field(default_factory=list)
    close: Callable[[], None] | None = None

    def __iadd__(self, other: Any) -> Any:
        if self.close is None and not isinstance(other, Term):
            return NotImplemented  # Ordinary arithmetic on a finished layer.
        if self.close is None:
            raise ConfigError(f"{self} is finished, so it takes no more terms")
        self.terms.append(
            arguments.instance_arg(
                other, Term, f"each input of {self}", "a projection or an operator"
            )
        )
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, exc_type: type[BaseException] | None, *_: BaseException | TracebackType | None
    ) -> None:
        if exc_type is None and self.close:
            end_mixed(self, self.terms)


@traced
def end_mixed(layer: LayerOutput, terms: Sequence[Term]) -> None:
    """End the `with` block of a `mixed_layer`, with these terms."""
    if not isinstance(layer, MixedLayer) or layer.close is None:
        raise ConfigError(f"{layer} is not a mixed_layer that waits for its terms")
    layer.terms = []
    for term in arguments.as_list(terms):
        layer += term
    layer.close()


def mixed_layer(
    size: int = 0,
    input: Term | Sequence[Term] | None = None,
    name: str | None = None,
    act: Act = None,
    bias_attr: BiasAttr = False,
    layer_attr: LayerAttr = None,
) -> MixedLayer:
    """act(the sum of some projections and operators + b), by default linear and with no bias.

    Give them as `input`, or write `with mixed_layer(...) as m:` and `m += ...` for each. With no
    `size`, the first term that knows its own decides.
    """
    layer = LayerBuilder("mixed_layer", name, name_prefix="mixed", output_type=MixedLayer)
    mixed: Any = layer.output
    mixed.size = layer.int_arg(size, "size", minimum=0)

    def close() -> None:
        current_builder().unfinished.remove(mixed)
        mixed.close = None
        _finish_mixed(layer, mixed.terms, act, bias_attr, layer_attr)

    mixed.close = close
    current_builder().unfinished.append(mixed)
    if input is not None:
        with mixed:
            for term in arguments.as_list(input):
                mixed += term
    return mixed  # type: ignore[no-any-return]


def _finish_mixed(
    layer: LayerBuilder, terms: list[Term], act: Act, bias_attr: BiasAttr, attr: LayerAttr
) -> None:
    layer.require(bool(terms), "needs at least one projection or operator")
    size = layer.output.size or next((term.size for term in terms if term.size), 0)
    layer.require(size > 0, "needs a size, since none of its terms has one")
    for term in terms:
        layer.require(
            term.size in (0, size), f"has size {size}, but its {term.function} has size {term.size}"
        )
    values = bind_terms(layer, terms, size)
    first = terms[0]
    bias = layer.create_bias(bias_attr, first.num_filters or size, default=False)

    def compute(*xs: Value) -> Value:
        return fn.add(
            *values(*xs), bias and bmm.repeat_interleave(fn.weight(bias), size // bias.size)
        )

    mixed = layer.finish(size, compute, act=act, attr=attr)
    if first.height:
        mixed.height, mixed.width = first.height, first.width


def _matrix_projection(
    function: str,
    input: LayerOutput,
    size: int,
    attr: Attr,
    multiply: Callable[[Value, Value], Value],
    transposed: bool = False,
) -> Term:
    def bind(layer: LayerBuilder, index: int, size: int) -> Callable[..., Value]:
        w = layer.create_weight(
            index, (size, input.size) if transposed else (input.size, size), attr
        )
        return lambda x: multiply(x, fn.weight(w))

    return Term(
        function,
        [check_layer(input, function)],
        arguments.int_arg(size, f"size of {function}", minimum=0),
        bind,
    )


def full_matrix_projection(input: LayerOutput, size: int = 0, param_attr: Attr = None) -> Term:
    """x @ W. The input may be sparse.

    PyTorch: `nn.Linear(bias=False)`.
    """
    return _matrix_projection("full_matrix_projection", input, size, param_attr, fn.matmul)


def trans_full_matrix_projection(
    input: LayerOutput, size: int = 0, param_attr: Attr = None
) -> Term:
    """x @ W.T, so that it can share the weight of a layer that goes the other way.

    Use it for weight tying.
    """
    multiply = partial(fn.matmul, transposed=True)
    return _matrix_projection(
        "trans_full_matrix_projection", input, size, param_attr, multiply, transposed=True
    )


def table_projection(input: LayerOutput, size: int = 0, param_attr: Attr = None) -> Term:
    """The row of a table for each id.

    PyTorch: `nn.Embedding`.
    """
    function = "table_projection"

    def bind(layer: LayerBuilder, index: int, size: int) -> Callable[..., Value]:
        return table_lookup(layer, layer.create_weight(index, (input.size, size), param_attr))

    return Term(
        function,
        [check_layer(input, function)],
        arguments.int_arg(size, f"size of {function}", minimum=0),
        bind,
    )


def identity_projection(
    input: LayerOutput, offset: int | None = None, *, size: int | None = None
) -> Term:
    """x or, with an offset, `size` of its columns from there, by default the layer's size."""
    check_layer(input, "identity_projection")
    start = arguments.int_arg(offset or 0, "offset of identity_projection", minimum=0)

    width = input.size if offset is None else 0
    if size is not None:
        width = arguments.int_arg(size, "size of identity_projection")

    def bind(layer: LayerBuilder, index: int, size: int) -> Callable[..., Value]:
        layer.require(
            start + size <= input.size,
            f"needs columns up to {start + size} of {input}, which has {input.size}",
        )
        return lambda x: fn.slice_columns(fn.check_dense(x, input.size), start, size)

    return Term("identity_projection", [input], width, bind)


def slice_projection(input: LayerOutput, slices: Sequence[Sequence[int]]) -> Term:
    """Some channels of a convolution's output: the ranges [start, end), which must ascend."""
    channels = check_layer(input, "slice_projection").num_filters
    if not (channels and input.height and input.width):
        raise ConfigError(f"slice_projection takes the output of a convolution, but got {input}")
    pairs = [arguments.as_list(pair) for pair in arguments.as_list(slices)]
    edges = [arguments.int_arg(x, "a slice of slice_projection", 0) for pair in pairs for x in pair]
    is_ordered = sorted([*edges, channels]) == [*edges, channels]
    if not (pairs and is_ordered and all(len(set(pair)) == len(pair) == 2 for pair in pairs)):
        raise ConfigError(
            f"slice_projection needs ascending pairs (start, end) within {channels} channels, "
            f"got {slices!r}"
        )
    pixels = input.size // channels
    ranges = [(a * pixels, (b - a) * pixels) for a, b in zip(edges[::2], edges[1::2], strict=True)]

    def bind(layer: LayerBuilder, index: int, size: int) -> Callable[..., Value]:
        return lambda x: fn.concat([fn.slice_columns(fn.check_dense(x), *each) for each in ranges])

    return Term("slice_projection", [input], sum(width for _, width in ranges), bind)


def _scaling_projection(function: str, input: LayerOutput, attr: Attr, per_column: bool) -> Term:
    def bind(layer: LayerBuilder, index: int, size: int) -> Callable[..., Value]:
        w = layer.create_weight(index, (1, size if per_column else 1), attr)
        return lambda x: fn.mul(fn.check_dense(x, size), fn.weight(w))

    return Term(function, [input], check_layer(input, function).size, bind)


def dotmul_projection(input: LayerOutput, param_attr: Attr = None) -> Term:
    """x times a weight for each column."""
    return _scaling_projection("dotmul_projection", input, param_attr, per_column=True)


def scaling_projection(input: LayerOutput, param_attr: Attr = None) -> Term:
    """x times a single weight."""
    return _scaling_projection("scaling_projection", input, param_attr, per_column=False)


def dotmul_operator(
    a: LayerOutput | None = None,
    b: LayerOutput | None = None,
    scale: float = 1,
    *,
    x: LayerOutput | None = None,
    y: LayerOutput | None = None,
) -> Term:
    """scale * a * b, element by element. `x` and `y` are older names for `a` and `b`.

    The Hadamard product.
    """
    operands = [check_layer(operand, "dotmul_operator") for operand in (a or x, b or y)]

    def bind(layer: LayerBuilder, index: int, size: int) -> Callable[..., Value]:
        layer.common_size(*operands)
        slope = layer.float_arg(scale, "scale")
        return lambda left, right: fn.affine(
            fn.mul(fn.check_dense(left, size), fn.check_dense(right, size)), slope
        )

    return Term("dotmul_operator", operands, operands[0].size, bind)


def context_projection(
    input: LayerOutput,
    context_len: int,
    context_start: int | None = None,
    padding_attr: BiasAttr = None,
) -> Term:
    """For each token, `context_len` rows from `context_start` on, side by side; centred by default.

    Positions outside the sequence read a learned table, or zeros if `padding_attr` is False.

    This is im2col in one dimension: with an `fc_layer` after it, PyTorch's `nn.Conv1d`.
    """
    count = arguments.int_arg(context_len, "context_len")
    start = (
        -(count // 2)
        if context_start is None
        else arguments.int_arg(context_start, "context_start", -arguments.MAX_SIZE)
    )
    padding_rows = max(0, -start) + max(0, start + count - 1)

    def bind(layer: LayerBuilder, index: int, size: int) -> Callable[..., Value]:
        padding = None
        if padding_attr is not False and padding_rows:
            attr = (
                ParamAttr(initial_mean=0.0, initial_std=0.0)
                if padding_attr in (None, True)
                else padding_attr
            )
            padding = layer.create_weight(index, (padding_rows, input.size), attr)

        def compute(x: Value) -> Value:
            windows = ragged.gather(
                fn.check_dense(x, input.size), ragged.context_index(x.rows, start, count)
            )
            outside = padding and ragged.gather(
                fn.weight(padding), ragged.context_index(x.rows, start, count, padded=True)
            )
            return fn.add(windows, outside)

        return compute

    return Term(
        "context_projection", [input], count * check_layer(input, "context_projection").size, bind
    )
