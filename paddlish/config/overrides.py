"""`--set`: replaces arguments of a config's calls while it runs, be it Python or YAML.

A path starts with a call, such as `settings`, `data` or `layers.hidden`. The rest leads into that
call's arguments.
"""

import inspect
import json
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from paddlish.config.arguments import parse_overrides
from paddlish.errors import ConfigError, OptionError
from paddlish.layers.core.model_builder import Member, current_builder
from paddlish.messages import choices, show
from paddlish.paths import is_yaml

logger = logging.getLogger("paddlish")

ARGUMENTS = "config_args."
_SECTIONS = {"settings": "settings", "Settings": "settings", "define_py_data_sources2": "data"}
_MODEL_PATHS = ("layers.", "data.args", ARGUMENTS)
"""Those that can change what a saved parameter means."""

OverrideSpecs = str | Sequence[str] | Mapping[str, object]


class SettableCall(NamedTuple):
    function: Callable[..., Any]
    arguments: dict[str, Any]
    """As they stand after any overrides."""


class Overrides:
    def __init__(self, given: Sequence[str] = (), inherited: Sequence[str] = ()) -> None:
        """Each is `PATH=VALUE`. Those `inherited` from a saved model need not fit the config."""
        self._given = parse_overrides(given)
        self._values = parse_overrides([*inherited, *given])
        self._used: set[str] = set()
        self.calls: dict[str, SettableCall] = {}
        """The config's calls, by the path of each."""
        self._enclosing: list[str] = []
        self._counts, self._counts_before_members = Counter[str](), Counter[str]()
        self._member: Member | None = None

    @property
    def applied(self) -> list[str]:
        return [f"{path}={text}" for path, text in self._values.items() if path in self._used]

    def config_args(self, given: Mapping[str, str]) -> dict[str, str]:
        """Those that paths name. `given` are the ones from `--config_args`."""
        for name in given:
            if ARGUMENTS + name in self._given:
                raise OptionError(f"{name} is in --config_args, so {ARGUMENTS}{name} cannot be set")
            self._values.pop(ARGUMENTS + name, None)
        paths = [path for path in self._values if path.startswith(ARGUMENTS)]
        return {path.removeprefix(ARGUMENTS): self._values[path] for path in paths}

    @contextmanager
    def applying(
        self, function: Callable[..., Any], bound: inspect.BoundArguments
    ) -> Iterator[None]:
        """Edits `bound`, and lasts for the call."""
        paths = self._paths_of(function, bound)
        # In a step, a layer also has its full path, such as layers.group.step.layers.hidden.
        outer = [f"{x}.step." for x in self._enclosing]
        starts = ["".join(outer[i:]) + path for path in paths for i in range(len(outer) + 1)]
        for path, text in self._values.items():
            start = next((x for x in starts if f"{path}.".startswith(f"{x}.")), None)
            if start and not path.startswith(f"{start}.step.layers."):
                from paddlish.config.override_values import override  # It needs PyYAML.

                override(function, bound, path, start, text)
                self._used.add(path)
        for path in paths:
            self.calls.setdefault(path, SettableCall(function, dict(bound.arguments)))
        self._enclosing += paths[:1]
        try:
            yield
        finally:
            del self._enclosing[len(outer) :]

    def finish(self, arguments_read: set[str]) -> None:
        """Refuses a path that led nowhere."""
        self._used |= {ARGUMENTS + name for name in arguments_read}
        for path in (path for path in self._values if path not in self._used):
            if path in self._given:
                raise ConfigError(self._why_unused(path, arguments_read), f"--set {path}")
            logger.warning("The saved model has --set %s, which this config has no place for", path)

    def _paths_of(self, function: Callable[..., Any], bound: inspect.BoundArguments) -> list[str]:
        builder, title = current_builder(), function.__name__
        key, builder.key = builder.key, None
        if title in _SECTIONS or title.startswith("default_"):
            return [_SECTIONS.get(title, title)]
        keys = [x for x in (key, bound.arguments.get("name")) if isinstance(x, str)]
        if title == "memory":  # Its `name` is another layer's.
            keys = [key] if key else []
        if not keys and not is_yaml(builder.path):
            keys = [self._next_key(title.removesuffix("_layer"), builder.member)]
        # A user's function passes its name on, together with arguments that are already set.
        return [x for x in dict.fromkeys(f"layers.{x}" for x in keys) if x not in self._enclosing]

    def _next_key(self, title: str, member: Member | None) -> str:
        """As in `dump_config`, so that the members of an ensemble have the same keys."""
        if member and not self._member:
            self._counts_before_members = self._counts.copy()
        elif member and member is not self._member:
            self._counts = self._counts_before_members.copy()
        self._member = member
        self._counts[title] += 1
        return f"_{title}_{self._counts[title] - 1}"

    def _why_unused(self, path: str, arguments_read: set[str]) -> str:
        section, name = [*path.split("."), ""][:2]
        layers = [x.removeprefix("layers.") for x in self.calls if x.startswith("layers.")]
        if section == "layers" and ".step.layers." in path and name in layers:
            return f"{name!r} has no step with that layer"
        if section == "layers":
            return f"the config has no layer {name!r}; {choices(name, layers)}"
        if path.startswith(ARGUMENTS):
            hint = f"; {choices(name, sorted(arguments_read))}" if arguments_read else ""
            return f"the config never asks for the argument {name!r}{hint}"
        if section in layers:
            return f"a layer's path starts with layers, as in layers.{path}"
        sections = dict.fromkeys([*(x.partition(".")[0] for x in self.calls), ARGUMENTS[:-1]])
        return f"the config has no section {section!r}; {choices(section, sections)}"


def model_overrides(overrides: Sequence[str]) -> list[str]:
    """Without those that only say how a run trains, and on which files."""
    return [x for x in overrides if x.startswith(_MODEL_PATHS)]


def format_overrides(overrides: OverrideSpecs) -> tuple[str, ...]:
    """Each as `PATH=VALUE`."""
    if isinstance(overrides, Mapping):
        return tuple(f"{path}={_as_text(str(path), x)}" for path, x in overrides.items())
    items = [overrides] if isinstance(overrides, str) else overrides
    if not isinstance(items, Sequence) or not all(isinstance(x, str) for x in items):
        raise OptionError(f"--set takes a value for each path, in a dict; got {show(overrides)}")
    return tuple(items)


def _as_text(path: str, value: object) -> str:
    def plain(item: object) -> object:
        if isinstance(item, np.generic | np.ndarray):
            return item.tolist()
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        raise OptionError(
            f"the value of {path} must be plain data, as in a YAML config; got {show(item)}"
        )

    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        is_word = text.isidentifier() and text.lower() not in ("true", "false", "null")
        if is_word or path.startswith(ARGUMENTS):  # A config argument is text, and not YAML.
            return str(text)
    return json.dumps(value, ensure_ascii=False, default=plain)
