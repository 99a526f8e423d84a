"""Pretrained encoders of the BERT family, built from the Transformer's layers."""

import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Literal, get_args

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import attention, ragged, windows
from paddlish.graph.ir import Kind, Value, apply
from paddlish.graph.model import Parameter
from paddlish.kernels import formulas
from paddlish.kernels.cpu import ragged as ragged_kernels
from paddlish.kernels.cpu.sequence.positions import assert_max_length
from paddlish.layers import activations
from paddlish.layers.core import arguments
from paddlish.layers.core.attributes import ParamAttr
from paddlish.layers.core.layer_builder import Attr, LayerBuilder, check_layer
from paddlish.layers.core.model_builder import LayerOutput, current_builder
from paddlish.layers.dense.basic import fc_layer
from paddlish.layers.dense.embedding import table_lookup
from paddlish.layers.dense.layer_norm import layer_norm_layer
from paddlish.layers.networks.transformer import transformer_encoder, vector_attr
from paddlish.layers.pooling_types import AvgPooling, MaxPooling, SquareRootNPooling
from paddlish.layers.sequence.basic import first_seq, pooling_layer
from paddlish.pretrained.architecture import Architecture, read_architecture
from paddlish.pretrained.files import ModelFiles, open_model
from paddlish.pretrained.weights import Weights

__all__ = ["pretrained_encoder"]

Pooling = Literal["none", "mean", "first", "max", "word", "sentence"]

_ACTIVATIONS = {
    "gelu": activations.GeluActivation,
    "gelu_tanh": activations.GeluTanhActivation,
    "linear": activations.LinearActivation,
    "relu": activations.ReluActivation,
    "silu": activations.SiluActivation,
    "tanh": activations.TanhActivation,
}
_POOLINGS = {"mean": AvgPooling, "max": MaxPooling, "sqrtn": SquareRootNPooling}


def pretrained_encoder(
    input: LayerOutput,
    name_or_folder: str | os.PathLike[str],
    pooling: Pooling = "none",
    name: str | None = None,
    *,
    frozen_layers: int = 0,
    dropout_rate: float | None = None,
    window: int | None = None,
    param_attr: Attr = None,
    architecture: Mapping[str, Any] | None = None,
) -> LayerOutput:
    """A BERT, DistilBERT, RoBERTa or XLM-R model from the Hugging Face Hub or a folder.

    `input` has the ids of the model's tokenizer. It gives a row for each token or, with `pooling`,
    the `"mean"`, `"first"` or `"max"` of them. `"sentence"` gives what sentence-transformers does.
    `"word"` gives a row for each word, and reads a long sample in overlapping windows of `window`
    tokens. `frozen_layers` freezes the embeddings and that many of the lowest blocks.
    `dropout_rate` replaces the model's own. A saved model records the `architecture`, and so needs
    none of the original's files. See [Pretrained encoders](pretrained.md).

    PyTorch: `transformers.AutoModel.from_pretrained`.
    """
    encoder = _Encoder(name_or_folder, name, param_attr, architecture)
    what, spec = encoder.what, encoder.architecture
    arguments.choice_arg(pooling, f"pooling of {what}", get_args(Pooling))
    arguments.optional_float_arg(dropout_rate, f"dropout_rate of {what}", 0, 1)
    if arguments.int_arg(frozen_layers, f"frozen_layers of {what}", 0) > spec.num_layers:
        raise ConfigError(f"{what} has {spec.num_layers} layers, and cannot freeze {frozen_layers}")
    if window is not None and pooling != "word":
        raise ConfigError(f"{what} takes a window only with the pooling 'word'")
    if pooling == "word":
        window = spec.max_length if window is None else window
        if arguments.int_arg(window, f"window of {what}", windows.MIN_SIZE) > spec.positions:
            raise ConfigError(f"{what} has {spec.positions} positions, but a window of {window}")
    if check_layer(input, what).size != spec.vocabulary_size:
        raise ConfigError(
            f"{what} reads the {spec.vocabulary_size} ids of its own tokenizer, but {input} has "
            f"the size {input.size}; give its slot the option tokenizer: {encoder.source}"
        )

    x = encoder.blocks(encoder.embeddings(input, window), pooling == "none", dropout_rate)
    encoder.load_blocks(frozen_layers)
    if window:
        x = encoder.words(x, input, window)
    elif pooling == "sentence":
        x = encoder.sentence(x)
    elif pooling != "none":
        x = _pool(x, pooling, encoder.name)
    x.learnt_arguments["architecture"] = asdict(spec)
    return x


class _Encoder:
    """Builds the parts of one encoder. Their names are its own, and then the part's."""

    def __init__(
        self,
        name_or_folder: str | os.PathLike[str],
        name: str | None,
        attr: Attr,
        architecture: Mapping[str, Any] | None,
    ) -> None:
        self.builder = builder = current_builder()
        self.name = builder.resolve_name(name, "pretrained_encoder")
        self.what = what = f"pretrained_encoder '{self.name}'"
        if not isinstance(name_or_folder, str | os.PathLike):
            raise ConfigError(f"{what} needs a model's name or folder, got {name_or_folder!r}")
        self.source = os.fspath(name_or_folder)
        self.attr = arguments.instance_arg(
            attr or ParamAttr(), ParamAttr, f"param_attr of {what}", "a ParamAttr"
        )
        starts = self.attr.initial_min, self.attr.initial_value, self.attr.seed
        if self.attr.is_normal or any(x is not None for x in starts):
            raise ConfigError(f"{what} has its own initial values, so its param_attr takes none")
        self.prefix = self.attr.name or f"_{self.name}{builder.scope.suffix}"
        locate = builder.parameters.locate

        def open_files() -> ModelFiles:
            found = locate(name_or_folder)
            return open_model(found if found.is_dir() else self.source)

        known = architecture or builder.saved_architecture(self.source)
        try:
            self.architecture = Architecture(**known) if known else read_architecture(open_files())
        except TypeError as error:
            raise ConfigError(f"{what} has a damaged architecture: {error}") from None
        self.weights = Weights(open_files, self.architecture.first_position)
        self._earlier = set(builder.parameters.names())

    def _attr(self, part: str) -> ParamAttr:
        return replace(self.attr, name=f"{self.prefix}_{part}")

    def embeddings(self, ids: LayerOutput, window: int | None) -> LayerOutput:
        spec, layer = self.architecture, self._layer("embeddings", ids)

        def table(part: str, rows: int) -> Parameter:
            shape = layer.int_arg(rows, part), layer.int_arg(spec.size, "size")
            return layer.create_weight(part, shape, self._attr(f"embeddings.w{part}"))

        look_up = table_lookup(layer, table("words", spec.vocabulary_size))
        positions = table("positions", spec.positions)
        types = table("types", spec.token_types) if spec.token_types else None

        def compute(x: Value) -> Value:
            ragged.inner_spans(fn.check_kind(x, Kind.IDS).rows)
            x, type_ids = look_up(x), None
            if window:
                x = windows.to_windows(x, window)
            elif x.rows.level > 1:
                x, type_ids = _flatten_pair(x)
            if types and type_ids and spec.token_types > 1:
                x = fn.add(x, ragged.gather(fn.weight(types), type_ids))
            elif types:
                x = fn.add(x, fn.reshape(fn.weight(types), 1, spec.size))
            return fn.add(x, attention.learned_positions(fn.weight(positions), x.rows, "cut it"))

        summed = layer.finish(spec.size, compute, keep_image_shape=False)
        gain = vector_attr(self._attr("embeddings_norm.w0"), 1.0)
        bias = vector_attr(self._attr("embeddings_norm.wbias"))
        return layer_norm_layer(summed, None, f"{summed.name}_norm", spec.epsilon, gain, bias)

    def blocks(self, x: LayerOutput, is_last: bool, dropout_rate: float | None) -> LayerOutput:
        spec = self.architecture
        rates = spec.dropout_rate, spec.attention_dropout_rate
        rates = rates if dropout_rate is None else (dropout_rate, dropout_rate)
        return transformer_encoder(
            *(x, spec.num_layers, spec.num_heads, spec.feed_forward_size),
            self.name if is_last else f"{self.name}_tokens",
            act=self._activation(spec.act),
            norm_first=False,
            epsilon=spec.epsilon,
            dropout_rate=rates[0],
            attention_dropout_rate=rates[1],
            positions="none",
            param_attr=replace(self.attr, name=self.prefix),
        )

    def load_blocks(self, frozen_layers: int) -> None:
        """Gives the parameters so far their values. Shared ones keep their first use's."""
        frozen = ["embeddings", *(f"{i}_" for i in range(frozen_layers))] if frozen_layers else []
        for name in self.builder.parameters.names():
            if name not in self._earlier:
                part = name.removeprefix(f"{self.prefix}_")
                self._load(name, partial(self.weights.fill, part))
                self.builder.parameters[name].static |= part.startswith(tuple(frozen))

    def _load(self, name: str, fill: Callable[[Any], None]) -> None:
        parameter = self.builder.parameters[name]
        parameter.pretrained, parameter.spread = fill, 0.0  # No random values are drawn first.

    def words(self, x: LayerOutput, ids: LayerOutput, window: int) -> LayerOutput:
        layer = LayerBuilder("pretrained_encoder", self.name, x, ids)
        return layer.finish(x.size, lambda x, ids: windows.first_of_words(x, ids.rows, window))

    def sentence(self, x: LayerOutput) -> LayerOutput:
        """A model that sentence-transformers did not write gets the mean, as it does there."""
        modules = self.architecture.sentence_modules or [{"type": "pooling", "mode": "mean"}]
        for number, module in enumerate(modules, 1):
            part = f"sentence_{number}"
            name = self.name if number == len(modules) else f"{self.name}_{part}"
            if module["type"] == "pooling":
                x = _pool(x, module["mode"], name)
            elif module["type"] == "dense":
                x = self._dense(x, module, part, name)
            elif module["type"] == "normalize":
                x = LayerBuilder("pretrained_encoder", name, x).finish(x.size, _unit_length)
            else:
                raise ConfigError(
                    f"{self.what} cannot run the module {module.get('name')} of {self.source}; "
                    "choose another pooling"
                )
        return x

    def _dense(
        self, x: LayerOutput, module: Mapping[str, Any], part: str, name: str
    ) -> LayerOutput:
        bias = vector_attr(self._attr(f"{part}.wbias")) if module["bias"] else False
        act = self._activation(module["act"])
        x = fc_layer(x, module["size"], act, name, self._attr(f"{part}.w0"), bias)
        for index, parameter in x.parameters.items():
            kind = "bias" if index == "bias" else "weight"
            self._load(parameter, partial(self.weights.fill_dense, module["path"], kind))
        return x

    def _layer(self, part: str, *inputs: LayerOutput) -> LayerBuilder:
        return LayerBuilder("pretrained_encoder", f"{self.name}_{part}", *inputs)

    def _activation(self, name: str) -> activations.BaseActivation:
        arguments.choice_arg(name, f"the activation of {self.what}", list(_ACTIVATIONS))
        return _ACTIVATIONS[name]()


def _pool(x: LayerOutput, mode: str, name: str) -> LayerOutput:
    return first_seq(x, name) if mode == "first" else pooling_layer(x, _POOLINGS[mode](), name)


def _flatten_pair(x: Value) -> tuple[Value, Value]:
    """The texts of each sample as one sequence, and for each token the number of its text."""
    inner = ragged.inner_spans(x.rows)
    outer = ragged.inner_spans(inner.rows)
    message = "got more than two inner sequences; if they are words, it needs the pooling 'word'"
    check = ragged.index_op(assert_max_length, [outer], outer.rows, 0, 2, error_message=message)
    numbers = ragged.index_op(ragged_kernels.segment_positions, [outer], inner.rows, 1)
    numbers = ragged.gather(numbers, ragged.segment_ids(x.rows, inner))
    rows = ragged.child_rows(ragged.sample_spans(x.rows))
    flat, types = (apply(ops.Reshape(), [y, check], rows, y.width, y.kind) for y in (x, numbers))
    return flat, types


def _unit_length(x: Value) -> Value:
    return fn.div(x, fn.unary(formulas.Sqrt(), fn.affine(fn.row_sum(fn.mul(x, x)), 1.0, 1e-24)))
