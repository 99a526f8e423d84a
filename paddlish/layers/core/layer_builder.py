"""`LayerBuilder`, with which a layer function checks arguments and creates its parameters."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import chain, count
from typing import Any, TypeAlias

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph.functional import ragged
from paddlish.graph.ir import Value
from paddlish.graph.model import Call, Layer, Parameter
from paddlish.kernels import formulas
from paddlish.layers.activations import BaseActivation, LinearActivation, SoftmaxActivation
from paddlish.layers.core import arguments, user_compute
from paddlish.layers.core.attributes import ExtraAttr, ParamAttr
from paddlish.layers.core.model_builder import LayerOutput, current_builder, tracing_builder
from paddlish.layers.core.pretrained_vectors import LearntWords, is_text_file
from paddlish.layers.core.tracing import snapshot

Layers: TypeAlias = LayerOutput | Sequence[LayerOutput]
Act: TypeAlias = BaseActivation | None
Attr: TypeAlias = ParamAttr | None
Attrs: TypeAlias = ParamAttr | Sequence[ParamAttr | None] | None
BiasAttr: TypeAlias = ParamAttr | bool | None
LayerAttr: TypeAlias = ExtraAttr | None


def check_layer(value: Any, consumer: object) -> LayerOutput:
    """Check that an input of `consumer` is a finished layer of the current scope."""
    builder = current_builder()
    layer = arguments.instance_arg(value, LayerOutput, f"an input of {consumer}", "a layer")
    if layer in builder.unfinished:
        raise ConfigError(f"{consumer} reads {layer} before its `with` block has ended")
    if layer.scope != builder.scope.suffix:
        remedy = (
            "return it from the step"
            if len(layer.scope) > len(builder.scope.suffix)
            else "pass it as a StaticInput"
        )
        raise ConfigError(
            f"{consumer} reads {layer} across the edge of a recurrent group; {remedy}"
        )
    return layer


@dataclass
class Weight:
    """The arguments of one call of `LayerBuilder.create_weight`."""

    index: int | str
    shape: tuple[int, int]
    attr: Attr = None
    std: float | None = None
    decays: bool = True


class LayerBuilder:
    """Builds one layer: its name, inputs and parameters, and the function that computes it.

    `function` is the layer function's name, as errors show it. Without a `name`, the layer is
    numbered after `name_prefix` or else `function`, as in `__fc_layer_0__`.
    """

    def __init__(
        self,
        function: str,
        name: str | None,
        *inputs: LayerOutput,
        name_prefix: str = "",
        output_type: type[LayerOutput] = LayerOutput,
        seed: int | None = None,
    ) -> None:
        self._model = builder = current_builder()
        # Calling the class itself looks a layer up by name.
        self.output: LayerOutput = type.__call__(
            output_type,
            builder.resolve_name(name, name_prefix or function),
            function,
            builder.place(),
            0,
            [],
            None,
        )
        self.output.scope = builder.scope.suffix
        self.output.seed = arguments.optional_seed_arg(seed)
        self._own_parameters: dict[int | str, Parameter] = {}
        caller = str(sys._getframe(1).f_globals.get("__name__"))
        self._is_users = bool(tracing_builder()) and not caller.startswith("paddlish.layers.")
        self._weights: list[Call] = []
        self.inputs: list[LayerOutput] = []
        self.add_inputs(*inputs)

    def add_inputs(self, *inputs: LayerOutput) -> None:
        """Append input layers. `finish` passes their values to `compute`, in order."""
        self.inputs += [check_layer(layer, self.output) for layer in inputs]

    def add_input_list(self, inputs: Layers) -> list[LayerOutput]:
        """Append an argument that is one layer or a non-empty list, and return it as a list."""
        layers = arguments.as_list(inputs)
        self.require(bool(layers), "needs at least one input")
        self.add_inputs(*layers)
        return layers

    # Argument checks

    def error(self, message: str) -> ConfigError:
        """An error whose message starts with this layer's function and name."""
        return ConfigError(f"{self.output} {message}")

    def require(self, condition: bool, message: str) -> None:
        """Raise `error(message)` unless `condition` holds."""
        if not condition:
            raise self.error(message)

    def int_arg(self, value: Any, argument: str, minimum: int = 1) -> int:
        """Check that the argument called `argument` is an integer of at least `minimum`."""
        return arguments.int_arg(value, f"{argument} of {self.output}", minimum)

    def float_arg(self, value: Any, argument: str, **bounds: float) -> float:
        """Check that it is a finite number. `bounds` are `minimum` and the exclusive `below`."""
        return arguments.float_arg(value, f"{argument} of {self.output}", **bounds)

    def common_size(self, *layers: LayerOutput) -> int:
        """The size of `layers`, which must all have the same."""
        sizes = list(dict.fromkeys(layer.size for layer in layers))
        self.require(len(sizes) == 1, f"needs equal sizes, got {' and '.join(map(str, sizes))}")
        return sizes[0]

    def activation_arg(
        self, act: Act, default: type[BaseActivation] = LinearActivation, argument: str = "act"
    ) -> BaseActivation:
        """Check that it is an activation. None gives `default`."""
        what = f"{argument} of {self.output}"
        if act is None:
            return default()
        activation = arguments.instance_arg(act, BaseActivation, what, "an activation")
        self.require(
            hasattr(activation, "value") or not activation.is_elementwise,
            f"cannot use {activation}, which defines neither value and backward, nor apply",
        )
        return activation

    # Parameters

    def create_weight(
        self,
        index: int | str,
        shape: tuple[int, int],
        attr: Attr = None,
        std: float | None = None,
        *,
        decays: bool = True,
    ) -> Parameter:
        """The parameter `_NAME.w{index}`, or the shared one that `attr` names.

        `std` replaces the default initial standard deviation, 1 / sqrt(rows). Without `decays`,
        `AdamWOptimizer` spares it as it does a bias.
        """
        if self._is_users:
            self.require(index not in self.output.parameters, f"has two weights called {index!r}")
            self.require(len(shape) == 2, f"needs (rows, columns) as a weight's shape, got {shape}")
            shape = self.int_arg(shape[0], "a shape"), self.int_arg(shape[1], "a shape")
            std = None if std is None else self.float_arg(std, "std", minimum=0)
            self._weights.append(snapshot(Weight(index, shape, attr, std, decays)))
        what = f"a parameter attribute of {self.output}"
        attr = (
            ParamAttr()
            if attr is None
            else arguments.instance_arg(attr, ParamAttr, what, "a ParamAttr")
        )
        name = attr.name or f"_{self.output.full_name}.w{index}"
        is_new = name not in self._model.parameters
        if attr.dictionary is None and is_text_file(attr.initial_value):
            attr = copy(attr)
            attr.dictionary = self._learnt_words(index, shape[0])
        try:
            parameter = self._model.parameters.get_or_create(
                name, shape, attr, std, self.output.place
            )
        except ConfigError as error:
            raise self.error(error.message) from None
        self.output.parameters[index] = name
        if is_new:
            self._own_parameters[index] = parameter
            if (index == "bias" or not decays) and attr.l2_rate is None:
                self._model.parameters.biases_and_gains.append(parameter)
        return parameter

    def _learnt_words(self, index: int | str, rows: int) -> Any:
        """For a weight with a row for each id of a slot, which may come through other layers."""
        builder, slot_names = self._model, self._model.slot_names
        # Terms are bound one by one, but an fc_layer has all of its inputs from the start.
        at = index if self.output.function == "fc_layer" and isinstance(index, int) else -1
        layer: Layer | None = self.inputs[at] if self.inputs else None
        while layer and layer.size == rows and layer.function != "data_layer":
            layer = next(iter(layer.inputs or getattr(layer, "parents", [])), None)
        if not (layer and layer.size == rows and slot_names):
            return None
        slot = layer.name
        return LearntWords(slot, lambda: slot_names(slot, builder.train_data, builder.test_data))

    def create_weights(
        self, shapes: Sequence[tuple[int, int]], attrs: Attrs = None, std: float | None = None
    ) -> list[Parameter]:
        """One weight for each input, from one attribute for all or a list of them."""
        per_input = list(attrs) if isinstance(attrs, Sequence) else [attrs] * len(shapes)
        self.require(
            len(per_input) == len(shapes),
            f"has {len(shapes)} input(s) but {len(per_input)} param_attr",
        )
        return [
            self.create_weight(i, shape, attr, std)
            for i, shape, attr in zip(self._unused(count()), shapes, per_input, strict=False)
        ]

    def create_bias(
        self, attr: BiasAttr, size: int, *, default: bool, std: float | None = None
    ) -> Parameter | None:
        """The bias parameter, or None. The caller applies it, as with `finish(bias=...)`.

        An `attr` of True gives a bias of zeros, False no bias, and None means `default`.
        """
        if attr is None or isinstance(attr, bool):
            if not (default if attr is None else attr):
                return None
            attr = ParamAttr(initial_mean=0.0, initial_std=0.0)
        names = chain(["bias"], map("bias{}".format, count(2)))
        return self.create_weight(next(self._unused(names)), (1, size), attr, std)

    def _unused(self, indices: Iterable[int | str]) -> Iterator[int | str]:
        """So that a second call makes new parameters."""
        return (index for index in indices if index not in self.output.parameters)

    # Adding the layer to the model

    def finish(
        self,
        size: int,
        compute: Callable[..., Value],
        *,
        bias: Parameter | None = None,
        act: Act = None,
        attr: LayerAttr = None,
        keep_image_shape: bool = True,
        register_name: bool = True,
    ) -> LayerOutput:
        """Add the layer to the model: `compute` on its inputs, then the bias, `act` and `attr`.

        `compute` maps the inputs' graph values to the output's, and is called once the input types
        are known. With `keep_image_shape` the layer has the height and width of its first input, if
        they fit its size. Without `register_name` it cannot be looked up by name, and its name need
        not be unique.
        """
        if self._is_users and not self.output.is_cost:
            size = self.int_arg(size, "size", minimum=0)
            options = {"size": size, "bias": bias and bias.name, "register_name": register_name}
            self._trace(compute, self.inputs, act=act, layer_attr=attr, **options)
            compute = user_compute.checked(compute, size)
        layer, activation = self.output, self.activation_arg(act)
        what = f"layer_attr of {layer}"
        extra = (
            ExtraAttr()
            if attr is None
            else arguments.instance_arg(attr, ExtraAttr, what, "an ExtraAttr")
        )
        self.require(
            not (extra.drop_rate and isinstance(activation, SoftmaxActivation)),
            "cannot have dropout after a softmax",
        )
        alters_output = extra.drop_rate or extra.error_clipping_threshold
        self.require(
            not (layer.is_cost and alters_output),
            "is a cost, so it takes neither dropout nor error clipping",
        )

        self._apply_seed(extra.seed)
        layer.stays_on_host = extra.device is not None and extra.device < 0

        def expand(*values: Value, **options: int) -> Value:
            computed = compute(*values, **options)
            total = fn.add(computed, fn.weight(bias)) if bias else computed
            y = fn.dropout(activation.apply(total), extra.drop_rate or 0)
            if extra.error_clipping_threshold:
                y = fn.unary(formulas.ClipGradient(extra.error_clipping_threshold), y)
            if y is not computed:
                y.extras = computed.extras | {"before_activation": total}
            if self._is_users:
                user_compute.separate_dropout_masks(y)
            return y

        layer.size, layer.activation, layer.expand = size, activation, expand
        layer.inputs, layer.parents = list(self.inputs), list(self.inputs)
        first = self.inputs[0] if self.inputs else None
        if (
            keep_image_shape
            and first
            and first.height
            and first.width
            and size % (first.height * first.width) == 0
        ):
            layer.height, layer.width = first.height, first.width
        self._model.add(layer, register_name=register_name)
        return layer

    def _trace(self, compute: object, inputs: list[LayerOutput], **options: object) -> None:
        """Record a user's layer among the config's calls, in the arguments of `traced_layer`."""
        layer, builder = self.output, self._model
        name = layer.name.removeprefix(builder.name_prefix)
        given = {"input": inputs, "function": layer.function, "name": name, **options}
        given = {key: snapshot(x) for key, x in (given | {"seed": layer.seed}).items()}
        given |= {"weights": self._weights, "compute": compute}
        layer.builder_call = Call(LayerBuilder, given, layer.place, layer, builder.callers)
        if builder.calls is not None:
            builder.calls.append(layer.builder_call)

    def _apply_seed(self, seed: int | None) -> None:
        layer = self.output
        self.require(
            None in (seed, layer.seed), "has a seed of its own and another in its layer_attr"
        )
        layer.seed = layer.seed if seed is None else seed
        if layer.seed is not None:
            for index, parameter in self._own_parameters.items():
                parameter.stream = parameter.stream or f"@{layer.seed}.w{index}"

    def finish_cost(
        self,
        compute: Callable[..., Value],
        *,
        weight: LayerOutput | None = None,
        coeff: float = 1.0,
        attr: LayerAttr = None,
    ) -> LayerOutput:
        """Add a cost (loss). `weight` scales each row's cost, and `coeff` the gradient alone."""
        scale, arity = self.float_arg(coeff, "coeff"), len(self.inputs)
        if self._is_users:
            self._trace(compute, self.inputs, coeff=scale, weight=weight, layer_attr=attr)
            compute = user_compute.checked(compute, None)
        if weight is not None:
            self.add_inputs(weight)
            self.require(weight.size == 1, f"needs a weight of size 1, got {weight.size}")
        if fold_weight := self._model.member and self._model.member.weight:
            self.add_inputs(fold_weight)

        def expand(*values: Value) -> Value:
            cost = compute(*values[:arity])
            if weight is not None:
                cost = fn.mul(cost, fn.detach(fn.check_dense(values[arity], 1, "its weight")))
            if fold_weight:
                cost = fn.mul(cost, ragged.broadcast_samples(values[-1], cost.rows))
            return fn.loss(cost, scale)

        self.output.is_cost = True
        return self.finish(1, expand, attr=attr, keep_image_shape=False)
