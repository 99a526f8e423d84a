"""What YAML calls each function and class of the vocabulary, and what their arguments take.

All of it is derived from the names and annotations, so a new layer needs no entry here.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, Literal, TypeAlias, get_args, get_origin, get_type_hints

from paddlish.config.traced_layers import traced_layer
from paddlish.layers import PRELUDE, layer_math
from paddlish.layers.core.layer_builder import Weight
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.core.tracing import EXTENSIBLE, is_extension, is_vocabulary, signature
from paddlish.layers.dense.mixed import end_mixed
from paddlish.layers.sequence.generation import BaseGeneratedInput
from paddlish.layers.sequence.recurrent_group import memory, set_input
from paddlish.layers.settings.optimization import settings

Factory: TypeAlias = Callable[..., Any]
AllowedTypes: TypeAlias = frozenset[Any]
"""The classes that an annotation allows, alone or in lists."""

UNTYPED: AllowedTypes = frozenset([LayerOutput, int, float, bool, str])
"""For a user's parameter of which nothing is known. A text is a layer if one has that key."""

_FAMILY = re.compile(r"(Activation|Pooling|Optimizer|Regularization|Input)$")
_HELPERS = vars(import_module("paddlish.trainer_config_helpers"))


class CustomInput(BaseGeneratedInput):
    """A `BaseGeneratedInput` whose two methods are step functions written in YAML."""

    def __init__(self, before_real_step: Factory, after_real_step: Factory) -> None:
        self._before, self._after = before_real_step, after_real_step

    def before_real_step(self) -> Any:
        return self._before()

    def after_real_step(self, *results: LayerOutput) -> Any:
        return self._after(*results)


_STATEMENTS = {
    name: x
    for name, x in PRELUDE.items()
    if name not in ("get_config_arg", "reset_parser", "search_space")
}
SECTIONS: dict[str, Factory] = {
    "data": _HELPERS["define_py_data_sources2"],
    **{name: _HELPERS[name] for name in ("settings", "inputs", "outputs")},
    **_STATEMENTS,
}
"""The calls that can stand at the top level of a file."""

FUNCTIONS: dict[str, Factory] = {
    **{name: x for name, x in _HELPERS.items() if inspect.isfunction(x) and name[0] != "_"},
    **{name: getattr(layer_math, name) for name in layer_math.__all__},
    **{x.__name__: x for x in (layer_math.add, layer_math.subtract, layer_math.multiply)},
    **{x.__name__: x for x in (end_mixed, set_input, traced_layer)},
    **_STATEMENTS,
}
FUNCTIONS |= {name.removesuffix("_layer"): x for name, x in FUNCTIONS.items()}

_CLASSES: dict[str, type] = {
    name: x
    for name, x in (_HELPERS | {"CustomInput": CustomInput, "Weight": Weight}).items()
    if isinstance(x, type) and (is_vocabulary(x) or x is CustomInput)
    if x is not LayerOutput and not name.startswith("Base")
}


def normalize_name(name: str) -> str:
    """The form in which `ReluActivation`, `Relu` and `relu` compare equal."""
    return _FAMILY.sub("", name).replace("_", "").lower()


def short_name(factory: Factory) -> str | None:
    """Its name in a dump. None for a class, such as `ParamAttr`, that its argument implies."""
    if is_extension(factory):
        return full_name(factory)
    if not isinstance(factory, type):
        return factory.__name__.removesuffix("_layer")
    name = [name for name, cls in _CLASSES.items() if cls is factory][-1]
    return normalize_name(name) if _FAMILY.search(name) else None


def full_name(extension: Factory) -> str:
    """With its module, so that two plugins may use one name."""
    return f"{extension.__module__}.{extension.__name__}"


def may_stand_for(extension: Factory, allowed: AllowedTypes) -> bool:
    if not isinstance(extension, type):
        return LayerOutput in allowed
    bases = (x for x in allowed if isinstance(x, type) and issubclass(x, EXTENSIBLE))
    return issubclass(extension, tuple(bases))


@cache
def classes_among(allowed: AllowedTypes) -> dict[str, type]:
    bases = tuple(cls for cls in allowed if is_vocabulary(cls))
    return {normalize_name(name): x for name, x in _CLASSES.items() if issubclass(x, bases)}


@cache
def parameters_of(factory: Factory) -> dict[str, AllowedTypes]:
    own = signature(factory).parameters
    hints = {}
    with suppress(NameError):  # A user's annotations may name what only a type checker imports.
        hints = get_type_hints(factory.__init__ if isinstance(factory, type) else factory)  # type: ignore[misc]
    allowed = {
        name: _allowed_types(hints[name]) if name in hints else _implied_types(name, x.default)
        for name, x in own.items()
        if x.kind is not x.VAR_KEYWORD
    }
    if len(allowed) < len(own) and not is_extension(factory):  # `Settings` passes keywords on.
        allowed |= {name: x for name, x in parameters_of(settings).items() if name not in allowed}
    return allowed


def parameters_for(factory: Factory, given: Iterable[Any]) -> dict[str, AllowedTypes]:
    """`parameters_of`, and those of `given` that go to the `**keywords` of a user's function."""
    own = signature(factory).parameters.values()
    if is_extension(factory) and any(x.kind is x.VAR_KEYWORD for x in own):
        return {name: _implied_types(str(name), None) for name in given} | parameters_of(factory)
    return parameters_of(factory)


def _implied_types(name: str, default: object) -> AllowedTypes:
    """For a parameter with no annotation: as in `fc_layer`, or else as its default."""
    usual = parameters_of(FUNCTIONS["fc_layer"])
    for usual_name, allowed in usual.items():
        if name == usual_name or name.endswith(f"_{usual_name}"):
            return allowed
    if name.endswith("_attr"):
        return usual["bias_attr"]
    if isinstance(default, EXTENSIBLE):
        return usual["act"]
    return frozenset([type(default)]) if isinstance(default, int | float | str) else UNTYPED


def _allowed_types(hint: Any) -> AllowedTypes:
    origin = get_origin(hint)
    if origin is Literal:
        return frozenset(map(type, get_args(hint)))
    if origin in (Callable, Mapping):
        return frozenset([origin])
    if dict in (hint, origin):
        return frozenset([Mapping])
    if hint in (list, tuple):
        return UNTYPED
    return frozenset().union(*map(_allowed_types, get_args(hint))) if origin else frozenset([hint])


def main_parameter(factory: Factory) -> str | None:
    """The parameter whose value follows the function's name, as in `{fc: words}`."""
    if inspect.unwrap(factory) is memory:
        return "name"
    names = [name for name in parameters_of(factory) if name != "name"] or [*parameters_of(factory)]
    return "input" if "input" in names else next(iter(names), None)


def is_named_by_key(factory: Factory) -> bool:
    """Whether the key of a call to it becomes its `name`."""
    return "name" in parameters_of(factory) and main_parameter(factory) != "name"
