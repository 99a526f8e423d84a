"""Runs a YAML config: each of its mappings calls a function of the vocabulary or of a plugin.

Sections run in the order written, except that `inputs` and `outputs` run last. Python that is not
a plain call has these forms:

SubsequenceInput(x)              {subsequence: x}
m.set_input(x)                   {set_input: m, layer: x}
a BaseGeneratedInput subclass    {custom: {before_real_step: STEP, after_real_step: STEP}}
with mixed_layer(size=8) as m    m: {mixed: null, size: 8}, and later {end_mixed: m, terms: [...]}
"""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from paddlish.config import plugins, vocabulary
from paddlish.config.vocabulary import FUNCTIONS, SECTIONS, UNTYPED, AllowedTypes, Factory
from paddlish.config.yaml_arguments import SECTION, substitute_arguments
from paddlish.config.yaml_text import Node, parse
from paddlish.errors import ConfigError, MissingPluginError
from paddlish.layers.core.arguments import as_list
from paddlish.layers.core.model_builder import LayerOutput, current_builder
from paddlish.layers.core.tracing import signature
from paddlish.layers.dense.mixed import Term
from paddlish.messages import nearest
from paddlish.paths import CommandLinePath

Keys: TypeAlias = ChainMap[str, Any]
"""The layers made so far, by key. A step has keys of its own, and sees the outer ones."""

_LAYERS = frozenset([LayerOutput])
_BOOLEANS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
_MAX_NAMES_IN_HINT = 20
_PATHS = {"train_list", "test_list", "args", "initial_value", "dictionary", "dict_file"}
_PATHS |= {"name_or_folder"}
"""The arguments that may name files to read."""


def run_yaml(text: bytes | str) -> None:
    """Make the calls in `text`, on the current builder."""
    run_sections(substitute_arguments(parse(text, current_builder().path)))


def run_sections(sections: Mapping[Any, Node]) -> None:
    keys: Keys = ChainMap()
    for name in sorted(sections, key=lambda name: name in ("inputs", "outputs")):
        node = sections[name]
        if name == "layers":
            _run_layers(node, keys)
        elif name == "search_space":
            ranges = node.mapping(name).items()
            current_builder().search_space |= {str(x): (y.plain(), y.place) for x, y in ranges}
        elif name in SECTIONS:
            _call(SECTIONS[name], _main_arguments(SECTIONS[name], node), node, keys)
        else:
            known = [SECTION, "layers", "search_space", *SECTIONS]
            raise node.error(f"there is no section '{name}'{_hint(name, known)}")
    for needed in ("settings", "outputs"):
        if not getattr(current_builder(), needed):
            raise ConfigError(f"the section '{needed}' is missing", current_builder().path)


def _run_layers(layers: Node, keys: Keys) -> None:
    for written, node in layers.mapping("layers").items():
        key = str(written)
        if not isinstance(node.value, dict):
            raise node.error(f"'{key}' must be a call, such as {{fc: words, size: 10}}")
        try:
            factory, given = _parse_call(node, _LAYERS)
            if vocabulary.is_named_by_key(factory) and not key.startswith("_"):
                given.setdefault("name", Node(key, node.place, key))
            keys[key] = result = _call(factory, given, node, keys.new_child(), key)
        except MissingPluginError as error:
            error.layer = error.layer or f"{node.place}: layer '{key}'"
            raise
        if isinstance(result, list):
            keys.update({f"{key}.{index}": layer for index, layer in enumerate(result)})


def _parse_call(node: Node, allowed: AllowedTypes) -> tuple[Factory, dict[Any, Node]]:
    """What a mapping calls, and the arguments that it gives."""
    given, classes = dict(node.value), vocabulary.classes_among(allowed)
    if plain := [x for x in classes.values() if vocabulary.short_name(x) is None]:
        return plain[0], given
    functions = FUNCTIONS if allowed & {LayerOutput, Term} else {}

    def built_in(key: Any) -> Factory | None:
        return functions.get(key) or classes.get(vocabulary.normalize_name(str(key)))

    # A plugin's function comes first, and its arguments may have the names of built-in ones.
    key = next(iter(given), "")
    factory = built_in(key) or _find_plugin(node, str(key), allowed)
    if factory is None:
        key = next(filter(built_in, given), key)
        if (factory := built_in(key)) is None:
            hint = _hint(key, [*functions, *classes]) or f"; for your own, write MODULE.{key}"
            raise node.error(f"'{key}' is not a name that can stand here{hint}")
    main = _main_arguments(factory, given.pop(key))
    if duplicates := main.keys() & given.keys():
        raise node.error(f"{key} is given its {duplicates.pop()} twice")
    return factory, main | given


def _find_plugin(node: Node, name: str, allowed: AllowedTypes) -> Factory | None:
    try:
        return plugins.find(name, allowed)
    except ConfigError as error:
        error.place = error.place or node.place
        raise


def _main_arguments(factory: Factory, node: Node) -> dict[Any, Node]:
    """The arguments in the value after a function's name: its main one, or a mapping of them."""
    value, main = node.value, vocabulary.main_parameter(factory)
    allowed = vocabulary.parameters_of(factory)
    is_nested = main and allowed[main] & {LayerOutput, Term, Callable}
    if isinstance(value, dict) and (value.keys() <= allowed.keys() or not is_nested):
        return dict(value)
    if main is None and value is not None:
        raise node.error(f"{factory.__name__} takes no arguments")
    if main is None or (value is None and main not in _required(factory)):
        return {}
    return {main: node}


def _required(factory: Factory) -> list[str]:
    return [
        name
        for name, x in signature(factory).parameters.items()
        if x.default is x.empty and x.kind not in (x.VAR_KEYWORD, x.VAR_POSITIONAL)
    ]


def _call(
    factory: Factory, given: dict[Any, Node], node: Node, keys: Keys, key: str | None = None
) -> Any:
    allowed, title = vocabulary.parameters_for(factory, given), factory.__name__
    for name in given:
        if name not in allowed:
            raise given[name].error(f"{title} has no argument '{name}'{_hint(name, allowed)}")
    if missing := [name for name in _required(factory) if name not in given]:
        raise node.error(f"{title} needs {' and '.join(missing)}")
    named = {name: argument_value(factory, name, x, keys) for name, x in given.items()}
    args = []
    for name, x in signature(factory).parameters.items():
        if x.kind is x.VAR_POSITIONAL and name == vocabulary.main_parameter(factory):
            args = as_list(named.pop(name, []))

    builder = current_builder()
    outer, builder.line, builder.key = builder.line, node.place, key
    try:
        return factory(*args, **named)
    except ConfigError as error:
        error.place = error.place or node.place
        raise
    except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError) as error:
        raise node.error(f"{title} cannot use these arguments: {error}") from error
    finally:
        builder.line, builder.key = outer, None


def argument_value(factory: Factory, name: str, node: Node, keys: Keys) -> Any:
    allowed = vocabulary.parameters_for(factory, [name])[name]
    value = _value(node, allowed, keys, f"{name} of {factory.__name__}")
    return _with_origins(value, node) if name in _PATHS else value


def _with_origins(value: Any, node: Node) -> Any:
    """The `value` of `node`, with the paths that came from the command line marked as such."""
    if isinstance(value, list):
        return list(map(_with_origins, value, node.value))
    if isinstance(value, dict):
        return {key: _with_origins(x, node.value[key]) for key, x in value.items()}
    return CommandLinePath(value) if node.is_given and isinstance(value, str) else value


def _value(node: Node, allowed: AllowedTypes, keys: Keys, what: str) -> Any:
    value = node.value
    if value is None or allowed & {Any, Mapping}:
        return node.plain()
    if isinstance(value, list):
        return [_value(item, allowed, keys, what) for item in value]
    classes = vocabulary.classes_among(allowed)
    if isinstance(value, dict):
        if classes or allowed & {LayerOutput, Term}:
            return _call(*_parse_call(node, allowed), node, keys)
        if Callable in allowed and str not in allowed:
            return _step_function(node, keys)
        raise node.error(f"{what} cannot be a mapping")
    if not isinstance(value, str) and allowed & {int, float}:
        return value
    if allowed == UNTYPED and value not in keys:
        return _resolve_name(node, allowed, keys, what) if value.endswith(".size") else value
    if allowed & {LayerOutput, Term}:
        return _find_layer(node, keys)
    if bool in allowed and node.text.lower() in _BOOLEANS:
        return _BOOLEANS[node.text.lower()]
    if str in allowed:
        return node.text
    return _resolve_name(node, allowed, keys, what) if isinstance(value, str) else value


def _resolve_name(node: Node, allowed: AllowedTypes, keys: Keys, what: str) -> Any:
    """The value of a bare name such as `relu`, `adam`, `auc_evaluator` or `label.size`."""
    text = node.value
    if int in allowed and text.endswith(".size"):
        return _find_layer(node._replace(value=text.removesuffix(".size")), keys).size
    classes = vocabulary.classes_among(allowed)
    if any(map(vocabulary.short_name, classes.values())):
        factory = classes.get(vocabulary.normalize_name(text)) or _find_plugin(node, text, allowed)
        if factory is None:
            raise _unknown(node, text, classes)
        return _call(factory, {}, node, keys)
    if Callable in allowed:
        evaluators = [name for name in FUNCTIONS if name.endswith("_evaluator")]
        if text not in evaluators:
            raise _unknown(node, text, evaluators)
        return FUNCTIONS[text]
    wanted = ["a mapping"] * bool(classes) + ["true or false"] * (bool in allowed)
    raise node.error(f"{what} must be {', or '.join(wanted) or 'a number'}, got '{text}'")


def _find_layer(node: Node, keys: Keys) -> Any:
    key = str(node.value)
    if key not in keys:
        raise node.error(f"no layer above this line has the key '{key}'{_hint(key, keys)}")
    if keys[key] is None:
        raise node.error(f"'{key}' makes no layer, so nothing can read it")
    return keys[key]


def _step_function(node: Node, keys: Keys) -> Factory:
    parts = node.value
    if "returns" not in parts or parts.keys() - {"takes", "layers", "returns"}:
        raise node.error("a step has the keys takes, layers and returns, and needs the last")
    names = [str(name) for name in as_list(parts["takes"].plain())] if "takes" in parts else []
    if len(set(names)) < len(names):
        raise parts["takes"].error("takes has the same key twice")

    starts: list[dict[str, Any]] = []

    def step(*layers: LayerOutput) -> Any:
        starts.append(dict(keys.maps[0]))
        keys.maps[0] = dict(starts[0])  # No member of an ensemble sees the layers of another.
        if len(layers) != len(names):
            raise node.error(f"the step takes {len(names)} layer(s), but is given {len(layers)}")
        keys.update(zip(names, layers, strict=True))
        if "layers" in parts:
            _run_layers(parts["layers"], keys)
        return _value(parts["returns"], _LAYERS, keys, "returns")

    return step


def _unknown(node: Node, text: object, known: Iterable[str]) -> ConfigError:
    return node.error(f"'{text}' is not a name that can stand here{_hint(text, known)}")


def _hint(text: object, known: Iterable[str]) -> str:
    names = list(known)
    if guess := nearest(str(text), names):
        return f"; did you mean '{guess}'?"
    return f"; there are {', '.join(names)}" if 0 < len(names) <= _MAX_NAMES_IN_HINT else ""
