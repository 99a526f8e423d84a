"""What YAML calls each function and class of the vocabulary, and what their arguments take.

All of it is drawn from the names and annotations, so a new layer needs no entry here.
"""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from typing import Any, Literal, TypeAlias, get_args, get_origin, get_type_hints

from paddlish.layers import PRELUDE, layer_math
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.core.tracing import is_vocabulary, signature
from paddlish.layers.dense.mixed import end_mixed
from paddlish.layers.sequence.generation import BaseGeneratedInput
from paddlish.layers.sequence.recurrent_group import memory, set_input
from paddlish.layers.settings.optimization import settings

Maker: TypeAlias = Callable[..., Any]
Kinds: TypeAlias = frozenset[Any]
"""The classes that an annotation allows, alone or in lists."""

_FAMILY = re.compile(r"(Activation|Pooling|Optimizer|Regularization|Input)$")
_HELPERS = vars(import_module("paddlish.trainer_config_helpers"))


class CustomInput(BaseGeneratedInput):
    """A generated input that is made of two steps."""

    def __init__(self, before_real_step: Maker, after_real_step: Maker) -> None:
        self._before, self._after = before_real_step, after_real_step

    def before_real_step(self) -> Any:
        return self._before()

    def after_real_step(self, *results: LayerOutput) -> Any:
        return self._after(*results)


_STATEMENTS = {name: x for name, x in PRELUDE.items() if name != "get_config_arg"}
SECTIONS: dict[str, Maker] = {
    "data": _HELPERS["define_py_data_sources2"],
    **{name: _HELPERS[name] for name in ("settings", "inputs", "outputs")},
    **_STATEMENTS,
}
"""The calls that can stand at the top level of a file."""

FUNCTIONS: dict[str, Maker] = {
    **{name: x for name, x in _HELPERS.items() if inspect.isfunction(x) and name[0] != "_"},
    **{name: getattr(layer_math, name) for name in layer_math.__all__},
    **{x.__name__: x for x in (layer_math.add, layer_math.subtract, layer_math.multiply)},
    **{x.__name__: x for x in (end_mixed, set_input)},
    **_STATEMENTS,
}
FUNCTIONS |= {name.removesuffix("_layer"): x for name, x in FUNCTIONS.items()}

_CLASSES: dict[str, type] = {
    name: x
    for name, x in (_HELPERS | {"CustomInput": CustomInput}).items()
    if isinstance(x, type) and (is_vocabulary(x) or x is CustomInput)
    if x is not LayerOutput and not name.startswith("Base")
}


def spelling(name: str) -> str:
    """`ReluActivation`, `Relu` and `relu` are one name."""
    return _FAMILY.sub("", name).replace("_", "").lower()


def short_name(maker: Maker) -> str | None:
    """What a dump calls it: nothing, for attributes and others that have no alternative."""
    if not isinstance(maker, type):
        return maker.__name__.removesuffix("_layer")
    name = [name for name, kind in _CLASSES.items() if kind is maker][-1]
    return spelling(name) if _FAMILY.search(name) else None


@cache
def classes_among(kinds: Kinds) -> dict[str, type]:
    bases = tuple(kind for kind in kinds if is_vocabulary(kind))
    return {spelling(name): x for name, x in _CLASSES.items() if issubclass(x, bases)}


@cache
def parameters_of(maker: Maker) -> dict[str, Kinds]:
    own = signature(maker).parameters
    hints = get_type_hints(maker.__init__ if isinstance(maker, type) else maker)  # type: ignore[misc]
    kinds = {name: _kinds(hints[name]) for name, x in own.items() if x.kind is not x.VAR_KEYWORD}
    if len(kinds) < len(own):  # `Settings` passes other keywords on.
        kinds |= {name: x for name, x in parameters_of(settings).items() if name not in kinds}
    return kinds


def _kinds(hint: Any) -> Kinds:
    origin = get_origin(hint)
    if origin is Literal:
        return frozenset(map(type, get_args(hint)))
    if origin in (Callable, Mapping):
        return frozenset([origin])
    return frozenset().union(*map(_kinds, get_args(hint))) if origin else frozenset([hint])


def main_parameter(maker: Maker) -> str | None:
    """The one whose value follows the function's name, as in `{fc: words}`."""
    if inspect.unwrap(maker) is memory:
        return "name"
    names = [name for name in parameters_of(maker) if name != "name"] or [*parameters_of(maker)]
    return "input" if "input" in names else next(iter(names), None)


def takes_its_key(maker: Maker) -> bool:
    """Whether the key of a call to it becomes its `name`."""
    return "name" in parameters_of(maker) and main_parameter(maker) != "name"
