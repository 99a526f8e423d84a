"""The data that `paddlish.train` is given in place of a config's lists."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from paddlish.data.cache import DataCache
from paddlish.errors import OptionError
from paddlish.graph.model import Model
from paddlish.paths import CommandLinePath
from paddlish.providers.binding import Readers

_ARGUMENTS = ("train_data", "test_data")


@dataclass(frozen=True)
class GivenData:
    entries: tuple[tuple[str, ...] | None, ...] = (None, None)
    """For training and for testing. None keeps the config's list, and no entries removes it."""
    in_memory: Mapping[str, Any] = field(default_factory=dict)
    """The tables, by the entries that stand for them."""
    cache: DataCache | None = None

    @staticmethod
    def of(train_data: Any, test_data: Any) -> "GivenData":
        entries: list[tuple[str, ...] | None] = []
        in_memory = {}
        for name, data in zip(_ARGUMENTS, (train_data, test_data), strict=True):
            paths = data if isinstance(data, list | tuple) else [data]
            if data is None:
                entries.append(None)
            elif all(isinstance(path, str | os.PathLike) for path in paths):
                entries.append(tuple(CommandLinePath(os.fspath(path)) for path in paths))
            elif isinstance(data, Iterator):
                raise OptionError(f"{name} may be read twice, so it cannot be an iterator")
            else:
                entries.append((f"<{name}>",))
                in_memory[f"<{name}>"] = data
        return GivenData(tuple(entries), in_memory)

    def require_readers(self, model: Model, readers: Readers) -> None:
        sources = model.train_data, model.test_data
        for name, given, source in zip(_ARGUMENTS, self.entries, sources, strict=True):
            if given and not source:
                raise OptionError(f"{name} needs a config that names a built-in provider")
            if given and source and not readers.reader(source, model.train_data):
                provider = getattr(source.obj, "__name__", source.obj)
                raise OptionError(
                    f"{name} is for built-in providers, but the config has its own, {provider!r}; "
                    "name that provider's files with config_args"
                )
