"""Options from a config, checked against the dataclass that takes them."""

from collections.abc import Mapping
from dataclasses import fields
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from paddlish.errors import ConfigError
from paddlish.messages import choices, show

T = TypeVar("T")


def from_options(cls: type[T], options: Mapping[str, Any], owner: str) -> T:
    hints = get_type_hints(cls)
    known = {field.name: hints[field.name] for field in fields(cls)}  # type: ignore[arg-type]
    for name, value in options.items():
        if name not in known:
            raise ConfigError(f"{owner} has no option {name!r}; {choices(name, known)}")
        members = get_args(known[name]) if isinstance(known[name], UnionType) else [known[name]]
        types = [get_origin(member) or member for member in members]
        if type(value) not in types and not (type(value) is int and float in types):
            expected = " or ".join(each.__name__ for each in types if each is not type(None))
            raise ConfigError(f"{owner} needs {name} to be {expected}, got {show(value)}")
    try:
        return cls(**options)
    except ValueError as error:
        raise ConfigError(f"{owner}: {error}") from None


def require_positive(owner: object, *names: str) -> None:
    for name in names:
        if (value := getattr(owner, name)) is not None and value < 1:
            raise ValueError(f"{name} must be at least 1, got {value}")
