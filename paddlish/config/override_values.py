"""Puts the value of one `--set` into a call's arguments, however deep its path leads."""

import inspect
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from paddlish.config import vocabulary
from paddlish.config.vocabulary import Factory
from paddlish.config.yaml_reading import Keys, argument_value
from paddlish.config.yaml_text import Node, parse
from paddlish.errors import ConfigError
from paddlish.graph.model import Call
from paddlish.layers.core.model_builder import current_builder
from paddlish.layers.core.tracing import snapshot, traced
from paddlish.messages import choices, show


def override(
    function: Factory, bound: inspect.BoundArguments, path: str, start: str, text: str
) -> None:
    """`start` is the part of `path` that names this call, and `text` is YAML."""
    place, parameters = f"--set {path}", bound.signature.parameters
    rest = path[len(start) :].split(".")[1:]
    if not rest and start.startswith("default_"):
        rest = list(parameters)[:1]
    keywords = next((x.name for x in parameters.values() if x.kind is x.VAR_KEYWORD), "")
    try:
        if not rest:
            raise ConfigError(f"name one of its arguments, as in {start}.{_example(function)}")
        is_keyword = keywords and rest[0] not in parameters
        arguments = bound.arguments.setdefault(keywords, {}) if is_keyword else bound.arguments
        node = _given(parse(text if text.strip() else "''", place), place)
        arguments |= _new_argument(function, arguments, rest, node)
    except ConfigError as error:
        error.place = place
        raise


def _example(function: Factory) -> str:
    names = vocabulary.parameters_of(function)
    return next((x for x in ("size", "learning_rate") if x in names), next(iter(names), "NAME"))


def _given(node: Node, place: str) -> Node:
    """Marked as coming from the command line, where a path starts from the working directory."""
    value = node.value
    if isinstance(value, dict):
        value = {key: _given(x, place) for key, x in value.items()}
    elif isinstance(value, list):
        value = [_given(x, place) for x in value]
    return node._replace(value=value, place=place, is_given=True)


def _new_argument(
    factory: Factory, arguments: Mapping[str, Any], path: list[str], node: Node
) -> dict[str, Any]:
    name, allowed = path[0], vocabulary.parameters_for(factory, path[:1])
    if name not in allowed:
        raise ConfigError(f"{factory.__name__} has no argument {name!r}; {choices(name, allowed)}")
    takes_mapping = allowed[name] & {Any, Mapping} or vocabulary.classes_among(allowed[name])

    def replaced(value: Any, rest: list[str]) -> Any:
        if not rest:
            return argument_value(factory, name, node, _layers_in_scope())
        if isinstance(value, Mapping):
            key = next((x for x in value if str(x) == rest[0]), rest[0])
            return {**value, key: replaced(value.get(key), rest[1:])}
        if isinstance(value, list | tuple):
            if not (rest[0].isdecimal() and int(rest[0]) < len(value)):
                raise ConfigError(f"{name} has a list of {len(value)} here; give an index from 0")
            index = int(rest[0])
            return [*value[:index], replaced(value[index], rest[1:]), *value[index + 1 :]]
        if isinstance(call := snapshot(value), Call):
            return _called_again(call, rest, node)
        if not (takes_mapping and isinstance(value, bool | None)):
            raise ConfigError(
                f"{name} of {factory.__name__} has no {rest[0]!r}: it is {show(value)}"
            )
        nested = node
        for part in reversed(rest):
            nested = Node({part: nested}, node.place)
        return argument_value(factory, name, nested, _layers_in_scope())

    return {name: replaced(arguments.get(name), path[1:])}


def _called_again(call: Call, path: list[str], node: Node) -> Any:
    """For an argument such as an optimizer or a `ParamAttr`, which other calls may share."""
    factory = call.function
    if path[0] == vocabulary.short_name(factory) and path[0] not in call.arguments:
        # YAML nests the arguments under that name, as in `{adam: {beta1: 0.8}}` and `{l2: 8e-4}`.
        path = path[1:] or [vocabulary.main_parameter(factory) or path[0]]
    arguments = {name: _revived(value) for name, value in call.arguments.items()}
    return _revived(Call(factory, arguments | _new_argument(factory, arguments, path, node)))


def _revived(value: Any) -> Any:
    """The inverse of `snapshot`."""
    if isinstance(value, list):
        return list(map(_revived, value))
    if not isinstance(value, Call):
        return value
    factory = value.function if isinstance(value.function, type) else traced(value.function)
    return factory(**{name: _revived(x) for name, x in value.arguments.items()})


def _layers_in_scope() -> Keys:
    builder = current_builder()
    prefix = builder.member.prefix if builder.member else ""
    scopes = (scope.layers.items() for scope in reversed(builder.scopes))
    return ChainMap(*({name.removeprefix(prefix): x for name, x in each} for each in scopes))
