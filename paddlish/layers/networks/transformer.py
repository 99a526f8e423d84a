"""The Transformer's encoder and decoder."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, get_args

from paddlish.errors import ConfigError
from paddlish.layers.activations import GeluActivation, LinearActivation
from paddlish.layers.core import arguments
from paddlish.layers.core.attributes import ParamAttr
from paddlish.layers.core.layer_builder import Act, Attr, check_layer
from paddlish.layers.core.model_builder import LayerOutput, current_builder
from paddlish.layers.dense.basic import addto_layer, fc_layer
from paddlish.layers.dense.dropout import dropout_layer
from paddlish.layers.dense.layer_norm import layer_norm_layer
from paddlish.layers.sequence.attention import (
    DEFAULT_MAX_LENGTH,
    cross_attention_layer,
    position_embedding_layer,
    self_attention_layer,
    sinusoidal_position_layer,
)

__all__ = ["transformer_decoder", "transformer_encoder"]

Positions = Literal["learned", "sinusoidal", "none"]


def transformer_encoder(
    input: LayerOutput,
    num_layers: int,
    num_heads: int,
    feed_forward_size: int | None = None,
    name: str | None = None,
    *,
    act: Act = None,
    norm_first: bool = True,
    epsilon: float = 1e-5,
    dropout_rate: float = 0.1,
    attention_dropout_rate: float | None = None,
    positions: Positions = "learned",
    max_length: int | None = None,
    param_attr: Attr = None,
) -> LayerOutput:
    """Positions, then `num_layers` blocks of self-attention and a feed-forward network.

    It gives a row for each token, of the input's size. The feed-forward network is four times as
    wide and has GELU, unless `feed_forward_size` or `act` is given. With `norm_first`, a layer norm
    precedes each sublayer and ends the stack; without, one follows each residual sum, as in BERT.
    `positions` is `"learned"`, for up to `max_length` (512) tokens, `"sinusoidal"` or `"none"`.
    `attention_dropout_rate` is by default `dropout_rate`. See [Transformers](transformers.md).

    PyTorch: `nn.TransformerEncoder`.
    """
    stack = _Stack(
        *("transformer_encoder", name, num_layers, num_heads, feed_forward_size, act, norm_first),
        *(epsilon, dropout_rate, attention_dropout_rate, positions, max_length, param_attr),
    )
    return stack.build(input, None, causal=False)


def transformer_decoder(
    input: LayerOutput,
    source: LayerOutput | None = None,
    *,
    num_layers: int,
    num_heads: int,
    feed_forward_size: int | None = None,
    name: str | None = None,
    act: Act = None,
    norm_first: bool = True,
    epsilon: float = 1e-5,
    dropout_rate: float = 0.1,
    attention_dropout_rate: float | None = None,
    positions: Positions = "learned",
    max_length: int | None = None,
    param_attr: Attr = None,
) -> LayerOutput:
    """A `transformer_encoder` in which no token sees a later one, and each attends to any `source`.

    To train, give it the whole target sequence (teacher forcing). In the step of a `beam_search` it
    takes one token, caches its keys and values, and has the parameters that it has outside.

    PyTorch: `nn.TransformerDecoder`, with a causal mask.
    """
    stack = _Stack(
        *("transformer_decoder", name, num_layers, num_heads, feed_forward_size, act, norm_first),
        *(epsilon, dropout_rate, attention_dropout_rate, positions, max_length, param_attr),
    )
    return stack.build(input, source, causal=True)


@dataclass
class _Stack:
    """The arguments of a stack of blocks. Its layers' names are its own, and then their part's."""

    function: str
    given_name: str | None
    num_layers: int
    num_heads: int
    feed_forward_size: int | None
    act: Act
    norm_first: bool
    epsilon: float
    dropout_rate: float
    attention_dropout_rate: float | None
    positions: Positions
    max_length: int | None
    param_attr: Attr

    def __post_init__(self) -> None:
        self.name = current_builder().resolve_name(self.given_name, self.function)
        self.what = what = f"{self.function} '{self.name}'"
        self.num_layers = arguments.int_arg(self.num_layers, f"num_layers of {what}")
        arguments.optional_float_arg(
            self.attention_dropout_rate, f"attention_dropout_rate of {what}", 0, 1
        )
        if self.feed_forward_size is not None:
            arguments.int_arg(self.feed_forward_size, f"feed_forward_size of {what}")
        arguments.choice_arg(self.positions, f"positions of {what}", get_args(Positions))
        if self.max_length is not None and self.positions != "learned":
            raise ConfigError(f"{what} takes a max_length only with learned positions")
        self.attr = arguments.instance_arg(
            self.param_attr or ParamAttr(), ParamAttr, f"param_attr of {what}", "a ParamAttr"
        )
        self.prefix = self.attr.name or f"_{_name_outside_search(self.name)}"

    def build(self, x: LayerOutput, source: LayerOutput | None, *, causal: bool) -> LayerOutput:
        x = self._dropout(self._add_positions(check_layer(x, self.what)), "input")
        sublayers: dict[str, Callable[[LayerOutput, str], LayerOutput]] = {
            "attention": partial(self._attention, partial(self_attention_layer, causal=causal))
        }
        if source is not None:
            cross = partial(cross_attention_layer, source=source)
            sublayers["cross_attention"] = partial(self._attention, cross)
        sublayers["feed_forward"] = self._feed_forward
        parts = [(f"{i}_{x}", sublayers[x]) for i in range(self.num_layers) for x in sublayers]
        for part, sublayer in parts:
            norm = f"{part}_norm"
            y = self._dropout(sublayer(self._norm(x, norm) if self.norm_first else x, part), part)
            x = addto_layer([x, y], name=f"{self.name}_{part}_residual")
            if not self.norm_first:
                x = self._norm(x, norm, is_last=part == parts[-1][0])
        return self._norm(x, "norm", is_last=True) if self.norm_first else x

    def _matrix(self, suffix: str) -> ParamAttr:
        return replace(self.attr, name=f"{self.prefix}_{suffix}")

    def _vector(self, suffix: str, start: float = 0.0) -> ParamAttr:
        return vector_attr(self._matrix(suffix), start)

    def _add_positions(self, x: LayerOutput) -> LayerOutput:
        name = f"{self.name}_positions"
        if self.positions == "learned":
            length = DEFAULT_MAX_LENGTH if self.max_length is None else self.max_length
            return position_embedding_layer(x, length, name, self._matrix("positions.w0"))
        return sinusoidal_position_layer(x, name) if self.positions == "sinusoidal" else x

    def _dropout(self, x: LayerOutput, part: str) -> LayerOutput:
        name = f"{self.name}_{part}_dropout"
        return dropout_layer(x, self.dropout_rate, name, upscale_in_train=True)

    def _norm(self, x: LayerOutput, part: str, *, is_last: bool = False) -> LayerOutput:
        name = self.name if is_last else f"{self.name}_{part}"
        gain, bias = self._vector(f"{part}.w0", 1.0), self._vector(f"{part}.wbias")
        return layer_norm_layer(x, None, name, self.epsilon, gain, bias)

    def _attention(
        self, layer: Callable[..., LayerOutput], x: LayerOutput, part: str
    ) -> LayerOutput:
        rate = self.attention_dropout_rate
        return layer(
            x,
            num_heads=self.num_heads,
            dropout_rate=self.dropout_rate if rate is None else rate,
            name=f"{self.name}_{part}",
            param_attr=self._matrix(part),
            bias_attr=self._vector(part),
        )

    def _feed_forward(self, x: LayerOutput, part: str) -> LayerOutput:
        def dense(x: LayerOutput, size: int, act: Act, part: str) -> LayerOutput:
            attrs = self._matrix(f"{part}.w0"), self._vector(f"{part}.wbias")
            return fc_layer(x, size, act, f"{self.name}_{part}", *attrs)

        size, act = self.feed_forward_size or 4 * x.size, self.act or GeluActivation()
        return dense(dense(x, size, act, f"{part}_in"), x.size, LinearActivation(), f"{part}_out")


def vector_attr(matrix: ParamAttr, start: float = 0.0) -> ParamAttr:
    """For a bias or a gain. It is updated as the matrix is, but has none of its decay."""
    return replace(
        matrix,
        initial_mean=start,
        initial_std=0.0,
        initial_min=None,
        initial_max=None,
        l1_rate=None,
        l2_rate=None,
    )


def _name_outside_search(name: str) -> str:
    """The full name of a layer, as if it stood just outside any beam search that it is in."""
    builder = current_builder()
    scope, group = builder.scope, builder.scope.group
    if group is None or group.loop_layer.output.function != "beam_search":
        return name + scope.suffix
    member = builder.member.prefix if builder.member and not group.outer.suffix else ""
    return member + name + str(group.outer.suffix)
