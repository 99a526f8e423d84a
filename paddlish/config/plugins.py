"""Finds what users have added, by the name that YAML gives it: `module.name`.

A config may import the module. A saved model may not, since its file may be untrusted: its plugins
must be installed, or imported already. Neither can call anything but an extension.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from types import ModuleType
from typing import Any

from paddlish.config import CONFIG_MODULE, vocabulary
from paddlish.config.vocabulary import AllowedTypes, Factory
from paddlish.errors import ConfigError, MissingPluginError
from paddlish.layers.core.tracing import is_extension
from paddlish.messages import USER_ERRORS, choices
from paddlish.user_code import describe_exception

ENTRY_POINT_GROUP = "paddlish.plugins"

_at_hand: ContextVar[Mapping[str, Factory] | None] = ContextVar("at_hand", default=None)


@contextmanager
def without_imports(at_hand: Mapping[str, Factory]) -> Iterator[None]:
    """In the block, a name never causes an import. Those `at_hand` need no module."""
    token = _at_hand.set(at_hand)
    try:
        yield
    finally:
        _at_hand.reset(token)


def find(name: str, allowed: AllowedTypes) -> Factory | None:
    """The extension `module.name`; or with no module, an installed one if there is any."""
    module_name, _, own_name = name.rpartition(".")
    if not module_name:
        return _find_installed(name, allowed)
    if (at_hand := _at_hand.get()) is None:
        with importing(module_name, ConfigError):
            found = _extensions(import_module(module_name))
    elif name in at_hand:
        found = {own_name: at_hand[name]}
    else:
        found = _extensions(_supplied_module(module_name, own_name))
    if factory := _called(own_name, found, allowed):
        return factory
    fitting = [key for key, x in found.items() if vocabulary.may_stand_for(x, allowed)]
    hint = choices(own_name, fitting) if fitting else "a layer's function needs @layer"
    raise ConfigError(f"the plugin {module_name} has no '{own_name}' that can stand here; {hint}")


def _find_installed(name: str, allowed: AllowedTypes) -> Factory | None:
    installed = map(_extensions, _load_entry_points(lambda module: True))
    matches = {factory for each in installed if (factory := _called(name, each, allowed))}
    if len(matches) > 1:
        full_names = " or ".join(sorted(map(vocabulary.full_name, matches)))
        raise ConfigError(f"several installed plugins have '{name}'; write {full_names}")
    return next(iter(matches), None)


def _supplied_module(name: str, wanted: str) -> ModuleType:
    if name not in sys.modules:
        package = name.partition(".")[0]
        _load_entry_points(lambda module: module.partition(".")[0] == package)
    if module := sys.modules.get(name):
        return module
    if name == CONFIG_MODULE:
        raise MissingPluginError(f"needs {wanted}, which its config defines; name it with --config")
    raise MissingPluginError(
        f"needs {wanted} from the plugin {name}; install that, or name its module or file, as in "
        f"--plugin={name} (plugins=[{name!r}] in Python)"
    )


def _load_entry_points(is_wanted: Callable[[str], bool]) -> list[Any]:
    from importlib.metadata import entry_points  # Slow to import, and slower to search.

    loaded = []
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        if is_wanted(entry.module):
            with importing(entry.module, ConfigError):
                loaded.append(entry.load())
    return loaded


@contextmanager
def importing(name: str, error_type: Callable[[str], Exception]) -> Iterator[None]:
    """Report a failure to import the module `name`."""
    try:
        yield
    except USER_ERRORS as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise error_type(f"there is no module {name} to import as a plugin") from None
        failure = f"importing the plugin {name} failed:\n{describe_exception(error)}"
        raise error_type(failure) from error


def _extensions(source: Any) -> dict[str, Factory]:
    """Those in a module, by name; or the one that an entry point names."""
    # `vars`, since a module's `__getattr__` may import.
    members = dict(vars(source)) if isinstance(source, ModuleType) else {"": source}
    found = {key: x for key, x in members.items() if is_extension(x)}
    return {x.__name__: x for x in found.values()} | {key: x for key, x in found.items() if key}


def _called(name: str, found: Mapping[str, Factory], allowed: AllowedTypes) -> Factory | None:
    """As in the vocabulary, `gated` is `gated_layer`, and `leaky_relu` is `LeakyReluActivation`."""
    fitting = {key: x for key, x in found.items() if vocabulary.may_stand_for(x, allowed)}
    short = {vocabulary.normalize_name(key): x for key, x in fitting.items() if isinstance(x, type)}
    exact = fitting.get(name) or fitting.get(f"{name}_layer")
    return exact or short.get(vocabulary.normalize_name(name))
