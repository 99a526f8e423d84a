"""A user's layer as plain data: what it asked of `LayerBuilder`, and the calls of its `compute`.

    compute:
      takes: {x0: a sequence of dense rows}
      calls:
        v0: {weight: {parameter: {name: _gate.w0}}}
        v1: {matmul: {x: x0, w: v0}}
      returns: v1

A text is the key of a value, and a mapping tags any other argument that is not a number or a list.
Replaying runs only the public functions, so the data needs no trust.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from paddlish.errors import ConfigError
from paddlish.graph import ops
from paddlish.graph.ir import Rows, Value
from paddlish.graph.lowering import lower
from paddlish.graph.model import Call, Layer, Model, Parameter
from paddlish.graph.slots import InputType
from paddlish.graph.tracing import recording
from paddlish.kernels.formulas import BinaryFormula, ElementwiseFormula, UnaryFormula
from paddlish.layers import functional as fn
from paddlish.layers.activations import BaseActivation
from paddlish.layers.core.layer_builder import Act, LayerAttr, LayerBuilder, Weight
from paddlish.layers.core.model_builder import LayerOutput, current_builder
from paddlish.layers.core.parameters import ParameterRegistry
from paddlish.layers.core.tracing import is_extension, is_vocabulary, signature, snapshot
from paddlish.layers.core.type_checks import checking_types

_FUNCTIONS = {name: getattr(fn, name) for name in fn.__all__}
_LEVELS = ("", "a sequence of ", "a nested sequence of ")
_OUTPUT_FIELDS = ("num_filters", "height", "width", "reverse")


def traced_layer(
    input: Sequence[LayerOutput],
    function: str,
    size: int = 1,
    name: str | None = None,
    *,
    weights: Sequence[Weight] = (),
    formulas: Sequence[BaseActivation | UnaryFormula | BinaryFormula] = (),
    compute: Mapping[str, Any] | None = None,
    bias: str | None = None,
    act: Act = None,
    layer_attr: LayerAttr = None,
    seed: int | None = None,
    coeff: float | None = None,
    weight: LayerOutput | None = None,
    register_name: bool = True,
    num_filters: int | None = None,
    height: int | None = None,
    width: int | None = None,
    reverse: bool | None = None,
) -> LayerOutput:
    """The layer that a user's `function` made. With a `coeff` it is a cost.

    It has no `compute` if an input's type was unknown when it was saved.
    """
    builder = current_builder()
    if automatic := re.fullmatch(r"__(.+)_\d+__", name or ""):
        builder.resolve_name(None, automatic[1])  # Later layers are numbered as they were.
    layer = LayerBuilder(function, name, *input, seed=seed)
    for x in weights:
        layer.create_weight(x.index, x.shape, x.attr, x.std, decays=x.decays)
    replay = _Replay(compute, formulas, builder.parameters)
    if coeff is not None:
        return layer.finish_cost(replay, weight=weight, coeff=coeff, attr=layer_attr)
    output = layer.finish(
        size,
        replay,
        bias=None if bias is None else builder.parameters[bias],
        act=act,
        attr=layer_attr,
        register_name=register_name,
    )
    for field, value in {"num_filters": num_filters, "height": height, "width": width}.items():
        setattr(output, field, None if value is None else layer.int_arg(value, field))
    output.reverse = reverse
    return output


@dataclass(frozen=True)
class _Replay:
    """A `compute` that makes the calls of a trace."""

    trace: Mapping[str, Any] | None
    formulas: Sequence[ElementwiseFormula]
    parameters: ParameterRegistry

    def __call__(self, *inputs: Value) -> Value:
        if self.trace is None:
            raise ConfigError("was saved without the types of its inputs; name its --config")
        takes = self.trace["takes"]
        if (found := list(map(_describe, inputs))) != list(takes.values()):
            raise ConfigError(
                f"was traced for {' and '.join(takes.values())}, but gets {' and '.join(found)}"
            )
        values = dict(zip(takes, inputs, strict=True))
        for key, call in self.trace["calls"].items():
            ((name, given),) = call.items()
            if name not in _FUNCTIONS:
                raise ConfigError(f"calls {name!r}, which is not a public function")
            bound = signature(_FUNCTIONS[name]).bind_partial()
            bound.arguments.update({x: self._decode(item, values) for x, item in given.items()})
            if unknown := given.keys() - bound.signature.parameters.keys():
                raise ConfigError(f"calls {name}, which has no argument {unknown.pop()!r}")
            with checking_types(name, bound):
                values |= _by_key(key, _FUNCTIONS[name](*bound.args, **bound.kwargs))
        return values[self.trace["returns"]]

    def _decode(self, item: Any, values: Mapping[str, Value]) -> Any:
        match item:
            case str():
                return values[item]
            case list():
                return [self._decode(each, values) for each in item]
            case {"text": str(text)}:
                return text
            case {"name": name}:
                return self.parameters[name]
            case {"rows": key}:
                return values[key].rows
            case {"formula": index}:
                return self.formulas[index]
            case {"ids": ids}:
                return np.int32(ids)
        return item


def _describe(x: Value) -> str:
    """What `compute` can branch on, beyond the sizes that the config fixes."""
    return _LEVELS[x.rows.level] + x.kind.value


def _by_key(key: str, result: Value | tuple[Value, ...]) -> dict[str, Value]:
    if isinstance(result, Value):
        return {key: result}
    return {f"{key}.{index}": value for index, value in enumerate(result)}


def trace_layers(
    model: Model, types: Mapping[str, InputType], layers: Sequence[LayerOutput]
) -> dict[LayerOutput, Call | str]:
    """For each of a user's `layers`, its call of `traced_layer`, or the reason why it has none."""
    fed = {name: types[name] for name in model.inputs if name in types}
    values = lower(replace(model, inputs=list(fed), outputs=[], evaluators=[]), fed).graph().values
    traced: dict[LayerOutput, Call | str] = {}
    for layer in layers:
        try:
            traced[layer] = _traced_call(layer, values)
        except ConfigError as error:
            traced[layer] = error.message
    return traced


def _traced_call(layer: LayerOutput, values: Mapping[Layer, Value]) -> Call:
    call = cast(Call, layer.builder_call)
    arguments = dict(call.arguments)
    compute, weights = arguments.pop("compute"), arguments.pop("weights")
    arguments |= {field: getattr(layer, field) for field in _OUTPUT_FIELDS}
    arguments["weights"] = weights[:] or ()
    if layer in values:
        inputs = [values[x] for x in arguments["input"]]
        trace, again = (_Tracer(inputs).trace(compute) for _ in range(2))
        if repr(trace) != repr(again):  # By text, in which one NaN equals another.
            raise ConfigError("its compute makes other calls, or other constants, each time")
        arguments |= {"formulas": snapshot(trace.pop("formulas")) or (), "compute": trace}
    return replace(call, function=traced_layer, arguments=arguments)


class _Tracer:
    """Runs a `compute`, and writes its calls of public functions as data."""

    def __init__(self, inputs: Sequence[Value]) -> None:
        self._inputs = {f"x{index}": x for index, x in enumerate(inputs)}
        self._keys: dict[Value, str] = {}
        self._states: dict[Value, Any] = {}
        self._calls: dict[str, Any] = {}
        self._formulas: list[ElementwiseFormula] = []
        self._remember(self._inputs)

    def trace(self, compute: Callable[..., Value]) -> dict[str, Any]:
        with recording(self._record):
            result = compute(*self._inputs.values())
        returns = self._key(result)
        if any(_state(value) != state for value, state in self._states.items()):
            raise ConfigError("its compute changes a value in place")
        takes = {key: _describe(x) for key, x in self._inputs.items()}
        return {
            "takes": takes,
            "calls": self._calls,
            "returns": returns,
            "formulas": self._formulas,
        }

    def _remember(self, values: Mapping[str, Value]) -> None:
        for key, value in values.items():
            self._keys.setdefault(value, key)
            self._states.setdefault(value, _state(value))

    def _record(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
    ) -> None:
        given = signature(function).bind(*args, **kwargs).arguments
        encoded = {name: self._encode(x) for name, x in given.items()}
        key = f"v{len(self._calls)}"
        self._calls[key] = {function.__name__: encoded}
        self._remember(_by_key(key, result))

    def _key(self, value: Value) -> str:
        if value not in self._keys:
            match value.op:  # The first two can be made before `compute` runs.
                case ops.Weight(parameter=parameter):
                    self._record(fn.weight, (parameter,), {}, value)
                case ops.Constant(values=matrix) if value.rows.count == len(matrix):
                    self._record(fn.constant, (matrix,), {}, value)
                case op:
                    raise ConfigError(
                        f"it uses the op {type(op).__name__}, which no public function made"
                    )
        return self._keys[value]

    def _encode(self, item: Any) -> Any:
        match item:
            case Value():
                return self._key(item)
            case str():
                return {"text": str(item)}
            case Parameter():
                return {"name": item.name}
            case Rows() if keys := [key for x, key in self._keys.items() if x.rows is item]:
                return {"rows": keys[0]}
            case ElementwiseFormula() if is_vocabulary(type(item)) or is_extension(type(item)):
                if item not in self._formulas:
                    self._formulas.append(item)
                return {"formula": self._formulas.index(item)}
            case list() | tuple() | range():
                return list(map(self._encode, item))
            case None | bool() | int() | float() if not isinstance(item, np.generic):
                return item
        array = np.asarray(item)
        if array.dtype.kind not in "biuf":
            raise ConfigError(f"its compute uses a {type(item).__name__} that is not public")
        return {"ids": array.tolist()} if array.dtype == np.int32 else array.tolist()


def _state(value: Value) -> tuple[Any, ...]:
    return value.node, value.op, value.rows, value.width, value.kind, value.id_range, *value.extras
