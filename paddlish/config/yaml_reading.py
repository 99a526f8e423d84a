"""Runs a YAML config: each of its mappings is a call to a function of the vocabulary."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from paddlish.config import vocabulary
from paddlish.config.vocabulary import FUNCTIONS, SECTIONS, Kinds, Maker
from paddlish.config.yaml_arguments import SECTION, substituted
from paddlish.config.yaml_text import Node, parse
from paddlish.data.faults import nearest
from paddlish.errors import ConfigError
from paddlish.layers.core.arguments import listed
from paddlish.layers.core.model_builder import LayerOutput, current
from paddlish.layers.core.tracing import signature
from paddlish.layers.dense.mixed import Term

Keys: TypeAlias = ChainMap[str, Any]
"""The layers made so far, by key. A step has keys of its own, and sees the outer ones."""

_LAYERS = frozenset([LayerOutput])
_FLAGS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
_MOST_LISTED = 20


def run_yaml(text: bytes | str) -> None:
    """Make the calls in `text`, on the current builder."""
    run_sections(substituted(parse(text, current().path)))


def run_sections(sections: Mapping[Any, Node]) -> None:
    keys: Keys = ChainMap()
    for name in sorted(sections, key=lambda name: name in ("inputs", "outputs")):
        node = sections[name]
        if name == "layers":
            _run_layers(node, keys)
        elif name in SECTIONS:
            _make(SECTIONS[name], _spread(SECTIONS[name], node), node, keys)
        else:
            known = [SECTION, "layers", *SECTIONS]
            raise node.error(f"there is no section '{name}'{_hint(name, known)}")
    for needed in ("settings", "outputs"):
        if not getattr(current(), needed):
            raise ConfigError(f"the section '{needed}' is missing", current().path)


def _run_layers(layers: Node, keys: Keys) -> None:
    for written, node in layers.mapping("layers").items():
        key = str(written)
        if not isinstance(node.value, dict):
            raise node.error(f"'{key}' must be a call, such as {{fc: words, size: 10}}")
        maker, given = _split(node, _LAYERS)
        if vocabulary.takes_its_key(maker) and not key.startswith("_"):
            given.setdefault("name", Node(key, node.place, key))
        keys[key] = result = _make(maker, given, node, keys.new_child())
        if isinstance(result, list):
            keys.update({f"{key}.{index}": layer for index, layer in enumerate(result)})


def _split(node: Node, kinds: Kinds) -> tuple[Maker, dict[Any, Node]]:
    """What a mapping calls, and the arguments that it gives."""
    given, classes = dict(node.value), vocabulary.classes_among(kinds)
    if plain := [x for x in classes.values() if vocabulary.short_name(x) is None]:
        return plain[0], given
    functions = FUNCTIONS if kinds & {LayerOutput, Term} else {}
    for key in given:
        if maker := functions.get(key) or classes.get(vocabulary.spelling(str(key))):
            main = _spread(maker, given.pop(key))
            if twice := main.keys() & given.keys():
                raise node.error(f"{key} is given its {twice.pop()} twice")
            return maker, main | given
    raise _unknown(node, next(iter(given), ""), [*functions, *classes])


def _spread(maker: Maker, node: Node) -> dict[Any, Node]:
    """The arguments in the value after a function's name: its main one, or a mapping of them."""
    value, main = node.value, vocabulary.main_parameter(maker)
    kinds = vocabulary.parameters_of(maker)
    is_nested = main and kinds[main] & {LayerOutput, Term, Callable}
    if isinstance(value, dict) and (value.keys() <= kinds.keys() or not is_nested):
        return dict(value)
    if main is None and value is not None:
        raise node.error(f"{maker.__name__} takes no arguments")
    if main is None or (value is None and main not in _required(maker)):
        return {}
    return {main: node}


def _required(maker: Maker) -> list[str]:
    return [
        name
        for name, x in signature(maker).parameters.items()
        if x.default is x.empty and x.kind not in (x.VAR_KEYWORD, x.VAR_POSITIONAL)
    ]


def _make(maker: Maker, given: dict[Any, Node], node: Node, keys: Keys) -> Any:
    kinds, title = vocabulary.parameters_of(maker), maker.__name__
    for name in given:
        if name not in kinds:
            raise given[name].error(f"{title} has no argument '{name}'{_hint(name, kinds)}")
    if missing := [name for name in _required(maker) if name not in given]:
        raise node.error(f"{title} needs {' and '.join(missing)}")
    named = {name: _value(x, kinds[name], keys, f"{name} of {title}") for name, x in given.items()}
    args = []
    for name, parameter in signature(maker).parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL and name == vocabulary.main_parameter(maker):
            args = listed(named.pop(name, []))

    builder = current()
    outer, builder.line = builder.line, node.place
    try:
        return maker(*args, **named)
    except ConfigError as error:
        error.place = error.place or node.place
        raise
    except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError) as error:
        raise node.error(f"{title} cannot use these arguments: {error}") from error
    finally:
        builder.line = outer


def _value(node: Node, kinds: Kinds, keys: Keys, what: str) -> Any:
    value = node.value
    if value is None or kinds & {Any, Mapping}:
        return node.plain()
    if isinstance(value, list):
        return [_value(item, kinds, keys, what) for item in value]
    classes = vocabulary.classes_among(kinds)
    if isinstance(value, dict):
        if classes or kinds & {LayerOutput, Term}:
            return _make(*_split(node, kinds), node, keys)
        if Callable in kinds and str not in kinds:
            return _step(node, keys)
        raise node.error(f"{what} cannot be a mapping")
    if not isinstance(value, str) and kinds & {int, float}:
        return value
    if kinds & {LayerOutput, Term}:
        return _find(node, keys)
    if bool in kinds and node.text.lower() in _FLAGS:
        return _FLAGS[node.text.lower()]
    if str in kinds:
        return node.text
    return _named(node, kinds, keys, what) if isinstance(value, str) else value


def _named(node: Node, kinds: Kinds, keys: Keys, what: str) -> Any:
    """A word such as `relu`, `adam`, `auc_evaluator` or `label.size`."""
    word = node.value
    if int in kinds and word.endswith(".size"):
        return _find(node._replace(value=word.removesuffix(".size")), keys).size
    classes = vocabulary.classes_among(kinds)
    if any(map(vocabulary.short_name, classes.values())):
        if vocabulary.spelling(word) not in classes:
            raise _unknown(node, word, classes)
        return _make(classes[vocabulary.spelling(word)], {}, node, keys)
    if Callable in kinds:
        evaluators = [name for name in FUNCTIONS if name.endswith("_evaluator")]
        if word not in evaluators:
            raise _unknown(node, word, evaluators)
        return FUNCTIONS[word]
    wanted = ["a mapping"] * bool(classes) + ["true or false"] * (bool in kinds)
    raise node.error(f"{what} must be {', or '.join(wanted) or 'a number'}, got '{word}'")


def _find(node: Node, keys: Keys) -> Any:
    key = str(node.value)
    if key not in keys:
        raise node.error(f"no layer above this line has the key '{key}'{_hint(key, keys)}")
    if keys[key] is None:
        raise node.error(f"'{key}' makes no layer, so nothing can read it")
    return keys[key]


def _step(node: Node, keys: Keys) -> Maker:
    parts = node.value
    if "returns" not in parts or parts.keys() - {"takes", "layers", "returns"}:
        raise node.error("a step has the keys takes, layers and returns, and needs the last")
    names = [str(name) for name in listed(parts["takes"].plain())] if "takes" in parts else []
    if len(set(names)) < len(names):
        raise parts["takes"].error("takes has the same key twice")

    def step(*layers: LayerOutput) -> Any:
        if len(layers) != len(names):
            raise node.error(f"the step takes {len(names)} layer(s), but is given {len(layers)}")
        keys.update(zip(names, layers, strict=True))
        if "layers" in parts:
            _run_layers(parts["layers"], keys)
        return _value(parts["returns"], _LAYERS, keys, "returns")

    return step


def _unknown(node: Node, word: object, known: Iterable[str]) -> ConfigError:
    return node.error(f"'{word}' is not a name that can stand here{_hint(word, known)}")


def _hint(word: object, known: Iterable[str]) -> str:
    names = list(known)
    if guess := nearest(str(word), names):
        return f"; did you mean '{guess}'?"
    return f"; there are {', '.join(names)}" if 0 < len(names) <= _MOST_LISTED else ""
