"""Serializes a model's traced calls as a YAML config."""

import inspect
import os
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from paddlish.config import CONFIG_MODULE, plugins, vocabulary
from paddlish.config.traced_layers import trace_layers, traced_layer
from paddlish.config.vocabulary import Factory
from paddlish.config.yaml_arguments import escape_dollars
from paddlish.config.yaml_reading import run_yaml
from paddlish.config.yaml_text import MAX_DEPTH, FlowMapping, unparse
from paddlish.errors import ConfigError
from paddlish.graph.model import Call, Layer, Model
from paddlish.graph.slots import InputType
from paddlish.layers.core.arguments import as_list
from paddlish.layers.core.layer_builder import LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput, building
from paddlish.layers.core.tracing import (
    GENERATED_STEPS,
    TracedStep,
    is_extension,
    is_vocabulary,
    signature,
)
from paddlish.paths import CommandLinePath

_SECTION_NAMES = {inspect.unwrap(x): name for name, x in vocabulary.SECTIONS.items()}
_UNTRACED = "was made or changed by code other than paddlish's layer functions"


def dump_config(model: Model, input_types: Callable[[], Mapping[str, InputType]] = dict) -> str:
    """A YAML config for the same model, or a `ConfigError` for the part that YAML cannot hold.

    A user's layer is a call of its `@layer` function if YAML can import that. Any other is traced,
    which alone needs the `input_types`.
    """
    writer = Writer(unreachable=[CONFIG_MODULE])
    if unnamed := [x for x in users_layers(model) if not writer.write_by_name(x)]:
        writer.write_traced(model, input_types(), unnamed)
    text = unparse(writer.sections(model.calls))
    with building({}, "the YAML form") as builder, plugins.without_imports(writer.extensions):
        run_yaml(text)
        check_same_model(model, builder.finish())
    return text


def users_layers(model: Model) -> list[LayerOutput]:
    return [x for x in model.layers if isinstance(x, LayerOutput) and x.builder_call]


def check_same_model(model: Model, rebuilt: Model) -> None:
    """Raise if replaying the calls gave another model, as when a config mutates their results."""
    for own, other in zip_longest(_comparable_parts(model), _comparable_parts(rebuilt)):
        if own and (not other or own[2:] != other[2:]):
            raise ConfigError(f"YAML cannot hold {own[0]}: it {_UNTRACED}", own[1])


def _comparable_parts(model: Model) -> Iterator[tuple[Any, ...]]:
    """For each part of a model: its title and place, and then the values that must match."""
    for x in model.layers:
        plain = {key: v for key, v in vars(x).items() if isinstance(v, str | int | None)}
        code = getattr(x.expand, "__module__", None), repr(getattr(x, "activation", None))
        yield x, x.place, plain | {"place": ""}, str(x.inputs), code
    for name, parameter in sorted(model.parameters.items()):
        # The command line can freeze a table, and a description leaves initial values out.
        yield f"parameter '{name}'", "", vars(replace(parameter, static=False, pretrained=None))
    yield "the settings", "", model.settings
    yield "the list of inputs and outputs", "", model.inputs, str(model.outputs)
    for evaluator in model.evaluators:
        yield evaluator, evaluator.place, str(evaluator), str(evaluator.inputs)


class Writer:
    """Turns traced calls into YAML sections, without the `omitted` functions and arguments.

    What it writes names nothing from the `unreachable` modules.
    """

    def __init__(self, omitted: Collection[str] = (), unreachable: Collection[str] = ()) -> None:
        self.extensions: dict[str, Factory] = {}
        """The users' functions and classes that it has named."""
        self._omitted, self._unreachable = omitted, unreachable
        self._by_name: set[Call] = set()
        self._traced: dict[Any, Call] = {}
        self._keys: dict[Layer, str] = {}
        self._taken: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._place = ""

    def write_by_name(self, layer: LayerOutput) -> bool:
        """Have a user's layer written as the call of its `@layer` function, if it can be named."""
        callers = layer.builder_call.callers if layer.builder_call else ()
        named = [call for call in callers if self._can_name(call.function)][-1:]
        self._by_name.update(named)
        return bool(named)

    def write_traced(
        self, model: Model, types: Mapping[str, InputType], layers: Sequence[LayerOutput]
    ) -> None:
        """Have users' layers written as their public calls, or else by name."""
        for layer, traced in trace_layers(model, types, layers).items():
            if isinstance(traced, Call):
                self._traced[layer] = traced
            elif not self.write_by_name(layer):
                raise ConfigError(
                    f"YAML cannot hold {layer}: {traced}, so it needs to come from a @layer "
                    "function at the top level of a module",
                    layer.place,
                )

    def _can_name(self, extension: Factory) -> bool:
        return "." not in extension.__qualname__ and extension.__module__ not in self._unreachable

    def sections(self, calls: Sequence[Call]) -> dict[str, Any]:
        """Calls before and after all the layers get sections of their own, in the same order."""
        calls = self._filter_calls(calls)
        names = [_SECTION_NAMES.get(call.function) for call in calls]
        repeats = Counter(names)
        inner = [i for i, name in enumerate(names) if not name or repeats[name] > 1]
        start, stop = (inner[0], inner[-1] + 1) if inner else (0, 0)
        document = dict(map(self._section, calls[:start]))
        document["layers"] = self._layers(calls[start:stop])
        return document | dict(map(self._section, calls[stop:]))

    def _filter_calls(self, calls: Sequence[Call]) -> list[Call]:
        """Drop omitted calls. Join a `with mixed_layer` to its end, unless names would change."""
        kept: list[Call] = []
        for call in calls:
            if self._by_name.intersection(call.callers):
                continue
            if is_extension(call.function):
                kept += [call] * (call in self._by_name)  # Or else its own calls stand for it.
                continue
            if call.function is LayerBuilder:
                call = self._traced[call.result]
            if call.function.__name__ == "end_mixed":
                layer = call.arguments["layer"]
                start = next((x for x in reversed(kept) if x.result is layer), None)
                if start and (start is kept[-1] or start.arguments.get("name")):
                    kept.remove(start)
                    terms = {"input": call.arguments["terms"]}
                    call = replace(start, arguments=start.arguments | terms)
            if call.function.__name__ not in self._omitted:
                kept.append(call)
        return kept

    def _section(self, call: Call) -> tuple[str, Any]:
        self._place = call.place
        given, main = self._arguments(call), vocabulary.main_parameter(call.function)
        is_bare = list(given) == [main] and main != "batch_size"
        return _SECTION_NAMES[call.function], given[main] if is_bare and main else given

    def _layers(self, calls: Sequence[Call]) -> dict[str, Any]:
        entries = {}
        for call in calls:
            self._place = call.place
            name = call.arguments.get("name") if vocabulary.is_named_by_key(call.function) else None
            if type(name) is str and name[:1].isalpha() and name not in self._taken:
                key = name
                call = replace(call, arguments=call.arguments | {"name": _AS_KEY})
            else:
                key = self._new_key(_title(call).removesuffix("_layer"))
            self._taken.add(key)
            entries[key] = self._call(call)
            if isinstance(call.result, list):
                self._keys |= {x: f"{key}.{index}" for index, x in enumerate(call.result)}
                self._taken |= {self._keys[x] for x in call.result}
            elif call.result:
                self._keys[call.result] = key
        return entries

    def _new_key(self, prefix: str) -> str:
        self._counts[prefix] += 1
        return f"_{prefix}_{self._counts[prefix] - 1}"

    def _call(self, call: Call) -> Any:
        if tuple(call.arguments) == GENERATED_STEPS:
            return {"custom": self._arguments(replace(call, function=vocabulary.CustomInput))}
        if is_extension(call.function):
            self._add_extension(call.function)
        name, given = vocabulary.short_name(call.function), self._arguments(call)
        if name is None:
            return FlowMapping(given)
        main, is_class = vocabulary.main_parameter(call.function), isinstance(call.function, type)
        if is_class and not given:
            return name
        leads_with_main = isinstance(call.arguments.get(main or ""), Layer) or list(given) == [main]
        if main in given and (leads_with_main or not is_class):
            given = {name: given.pop(main), **given}
        else:
            given = {name: FlowMapping(given)} if is_class else {name: None, **given}
        return given if any(map(_has_step, given.values())) else FlowMapping(given)

    def _add_extension(self, extension: Factory) -> None:
        name = vocabulary.full_name(extension)
        if not self._can_name(extension) or self.extensions.get(name, extension) is not extension:
            raise ConfigError(
                f"YAML cannot name {extension.__name__}; define it once, at the top level of a "
                "module that the config imports",
                self._place,
            )
        self.extensions[name] = extension

    def _arguments(self, call: Call) -> dict[str, Any]:
        given, parameters = {}, signature(call.function).parameters
        for name, value in call.arguments.items():
            default = parameters[name].default if name in parameters else inspect.Parameter.empty
            is_default = type(value) is type(default) and value == default
            if not is_default and value is not _AS_KEY and name not in self._omitted:
                what = f"{name} of {call.function.__name__}"
                is_data = name == "args" and not is_extension(call.function)
                # A provider sees the very types that it is given.
                given[name] = self._data(value, name) if is_data else self._value(value, what)
        if call.function is traced_layer and "compute" in given:  # A line for each call.
            given["compute"] = {**given["compute"], "calls": dict(given["compute"]["calls"])}
        return given

    def _value(self, value: Any, what: str) -> Any:
        if isinstance(value, Layer):
            if value not in self._keys:
                raise ConfigError(f"YAML cannot hold {value}: it {_UNTRACED}", value.place)
            return escape_dollars(self._keys[value])
        if isinstance(value, Call):
            return self._call(value)
        if isinstance(value, TracedStep):
            return self._step(value)
        if isinstance(value, list | tuple | range):
            return [self._value(item, what) for item in value]
        if inspect.isfunction(value) and is_vocabulary(value):
            return value.__name__
        if isinstance(value, np.ndarray):
            return self._data(value.tolist(), what)
        return self._data(os.fspath(value) if isinstance(value, os.PathLike) else value, what)

    def _step(self, traced: TracedStep) -> dict[str, Any]:
        place = self._place
        self._keys |= {x: self._new_key("in") for x in traced.takes}
        step: dict[str, Any] = {"takes": [self._keys[x] for x in traced.takes]}
        step["layers"] = self._layers(self._filter_calls(traced.calls))
        self._place = place
        step["returns"] = self._value(traced.returns, "the result of a step")
        return {key: part for key, part in step.items() if part}

    def _data(self, value: Any, what: str, depth: int = 0) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if depth > MAX_DEPTH // 2:
            raise ConfigError(f"YAML cannot hold {what}: it is nested too deeply", self._place)
        if value is None or type(value) in (bool, int, float):
            return value
        if type(value) in (str, CommandLinePath):
            return escape_dollars(value)
        if type(value) in (list, tuple):
            return [self._data(item, what, depth + 1) for item in value]
        if type(value) in (dict, OrderedDict) and all(type(key) in _KEY_TYPES for key in value):
            return FlowMapping(
                {
                    key: self._data(item, what if depth else f"{what}[{key!r}]", depth + 1)
                    for key, item in value.items()
                }
            )
        raise ConfigError(
            f"YAML cannot hold {what}: its {type(value).__name__} is not plain data "
            "(numbers, text, lists, and dicts with numbers or text as keys)",
            self._place,
        )


_AS_KEY = object()
"""Stands for a name that the call's key gives."""
_KEY_TYPES = (str, int, float, bool, type(None))


def _title(call: Call) -> str:
    is_traced = call.function is traced_layer
    return str(call.arguments["function"]) if is_traced else call.function.__name__


def _has_step(value: Any) -> bool:
    return any(type(item) is dict for item in as_list(value))
