"""What a layer function works with: it names the layer, makes its parameters and records it."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph.ir import Value
from paddlish.graph.model import Parameter
from paddlish.layers.activations import BaseActivation, LinearActivation, SoftmaxActivation
from paddlish.layers.core import arguments
from paddlish.layers.core.attributes import ExtraAttr, ParamAttr
from paddlish.layers.core.model_builder import LayerOutput, current

Layers: TypeAlias = LayerOutput | Sequence[LayerOutput]
Act: TypeAlias = BaseActivation | None
Attr: TypeAlias = ParamAttr | None
Attrs: TypeAlias = ParamAttr | Sequence[ParamAttr | None] | None
BiasAttr: TypeAlias = ParamAttr | bool | None
LayerAttr: TypeAlias = ExtraAttr | None


def check_layer(value: Any, user: object) -> LayerOutput:
    """An input of `user`: a finished layer of the current scope."""
    builder = current()
    layer = arguments.instance(value, LayerOutput, f"an input of {user}", "a layer")
    if layer in builder.unfinished:
        raise ConfigError(f"{user} reads {layer} before its `with` block has ended")
    if layer.scope != builder.scope.suffix:
        remedy = (
            "return it from the step"
            if len(layer.scope) > len(builder.scope.suffix)
            else "pass it as a StaticInput"
        )
        raise ConfigError(f"{user} reads {layer} across the edge of a recurrent group; {remedy}")
    return layer


class Draft:
    """A layer under construction. Without a `name` it is called after `stem`, or its function."""

    def __init__(
        self,
        function: str,
        name: str | None,
        *inputs: LayerOutput,
        stem: str = "",
        kind: type[LayerOutput] = LayerOutput,
        seed: int | None = None,
    ) -> None:
        self._builder = builder = current()
        self.output = kind(
            builder.name(name, stem or function), function, builder.place(), 0, [], None
        )
        self.output.scope = builder.scope.suffix
        self.output.seed = arguments.optional_seed(seed)
        self._own_parameters: dict[int | str, Parameter] = {}
        self.inputs: list[LayerOutput] = []
        self.read(*inputs)

    def read(self, *inputs: LayerOutput) -> None:
        """Add inputs. `finish` gives their values to its function, in order."""
        self.inputs += [check_layer(layer, self.output) for layer in inputs]

    def read_list(self, inputs: Layers) -> list[LayerOutput]:
        """Add one input or a list of them."""
        layers = arguments.listed(inputs)
        self.require(bool(layers), "needs at least one input")
        self.read(*layers)
        return layers

    # Checks

    def error(self, message: str) -> ConfigError:
        return ConfigError(f"{self.output} {message}")

    def require(self, condition: bool, message: str) -> None:
        if not condition:
            raise self.error(message)

    def whole(self, value: Any, argument: str, least: int = 1) -> int:
        return arguments.whole(value, f"{argument} of {self.output}", least)

    def number(self, value: Any, argument: str, **bounds: float) -> float:
        return arguments.number(value, f"{argument} of {self.output}", **bounds)

    def common_size(self, *layers: LayerOutput) -> int:
        sizes = list(dict.fromkeys(layer.size for layer in layers))
        self.require(len(sizes) == 1, f"needs equal sizes, got {' and '.join(map(str, sizes))}")
        return sizes[0]

    def activation(
        self, act: Act, default: type[BaseActivation] = LinearActivation, argument: str = "act"
    ) -> BaseActivation:
        what = f"{argument} of {self.output}"
        return (
            default()
            if act is None
            else arguments.instance(act, BaseActivation, what, "an activation")
        )

    # Parameters

    def weight(
        self, index: int | str, shape: tuple[int, int], attr: Attr, std: float | None = None
    ) -> Parameter:
        """The weight of input number `index`. `std` replaces the usual 1 / sqrt(rows)."""
        what = f"a parameter attribute of {self.output}"
        attr = (
            ParamAttr()
            if attr is None
            else arguments.instance(attr, ParamAttr, what, "a ParamAttr")
        )
        name = attr.name or f"_{self.output.full_name}.w{index}"
        is_new = name not in self._builder.parameters
        try:
            parameter = self._builder.parameters.use(name, shape, attr, std, self.output.place)
        except ConfigError as error:
            raise self.error(error.message) from None
        self.output.parameters[index] = name
        if is_new:
            self._own_parameters[index] = parameter
        return parameter

    def weights(
        self, shapes: Sequence[tuple[int, int]], attrs: Attrs, std: float | None = None
    ) -> list[Parameter]:
        """One weight for each input, from one attribute for all or a list of them."""
        each = list(attrs) if isinstance(attrs, Sequence) else [attrs] * len(shapes)
        self.require(
            len(each) == len(shapes), f"has {len(shapes)} input(s) but {len(each)} param_attr"
        )
        return [
            self.weight(i, shape, attr, std)
            for i, (shape, attr) in enumerate(zip(shapes, each, strict=True))
        ]

    def bias(
        self, attr: BiasAttr, size: int, *, default: bool, std: float | None = None
    ) -> Parameter | None:
        """`default` says whether None means a bias. True gives zeros, and False none."""
        if attr is None or isinstance(attr, bool):
            if not (default if attr is None else attr):
                return None
            attr = ParamAttr(initial_mean=0.0, initial_std=0.0)
        return self.weight("bias", (1, size), attr, std)

    # The end

    def finish(
        self,
        size: int,
        compute: Callable[..., Value],
        *,
        bias: Parameter | None = None,
        act: Act = None,
        attr: LayerAttr = None,
        keeps_shape: bool = True,
        named: bool = True,
    ) -> LayerOutput:
        """Record the layer: `compute` on its inputs' values, then the bias, `act` and `attr`.

        With `keeps_shape` it has the height and width of its first input, if they fit its size.
        """
        layer, activation = self.output, self.activation(act)
        what = f"layer_attr of {layer}"
        extra = (
            ExtraAttr()
            if attr is None
            else arguments.instance(attr, ExtraAttr, what, "an ExtraAttr")
        )
        self.require(
            not (extra.drop_rate and isinstance(activation, SoftmaxActivation)),
            "cannot have dropout after a softmax",
        )
        is_touched = extra.drop_rate or extra.error_clipping_threshold
        self.require(
            not (layer.is_cost and is_touched),
            "is a cost, so it takes neither dropout nor error clipping",
        )

        self._apply_seed(extra.seed)
        layer.stays_on_host = extra.device is not None and extra.device < 0

        def expand(*values: Value, **options: int) -> Value:
            computed = compute(*values, **options)
            total = fn.add(computed, fn.weight(bias)) if bias else computed
            y = fn.dropout(fn.activate(activation.name, total), extra.drop_rate or 0)
            if extra.error_clipping_threshold:
                y = fn.unary("clip_gradient", y, extra.error_clipping_threshold)
            if y is not computed:
                y.extras = computed.extras | {"before_activation": total}
            return y

        layer.size, layer.activation, layer.expand = size, activation, expand
        layer.inputs, layer.parents = list(self.inputs), list(self.inputs)
        first = self.inputs[0] if self.inputs else None
        if (
            keeps_shape
            and first
            and first.height
            and first.width
            and size % (first.height * first.width) == 0
        ):
            layer.height, layer.width = first.height, first.width
        self._builder.add(layer, named=named)
        return layer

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
        """Record a cost. `weight` scales each row's cost, and `coeff` the gradient alone."""
        scale, count = self.number(coeff, "coeff"), len(self.inputs)
        if weight is not None:
            self.read(weight)
            self.require(weight.size == 1, f"needs a weight of size 1, got {weight.size}")

        def expand(*values: Value) -> Value:
            cost = compute(*values[:count])
            if weight is not None:
                cost = fn.multiply(cost, fn.detach(fn.dense(values[count], 1, "its weight")))
            return fn.objective(cost, scale)

        self.output.is_cost = True
        return self.finish(1, expand, attr=attr, keeps_shape=False)
