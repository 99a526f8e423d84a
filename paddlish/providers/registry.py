"""The registry of built-in and plugin providers, and their fitted state, `provider.json`."""

import json
import pkgutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from paddlish.caching import cached_property
from paddlish.data.provider import Provider
from paddlish.errors import ConfigError, ModelFileError, PaddlishError
from paddlish.messages import choices, user_code
from paddlish.providers.options import from_options
from paddlish.providers.reader import Reader

PROVIDER_FILE = "provider.json"
FORMAT = 2
_ENTRY_POINT_GROUP = "paddlish.providers"
_BUILT_IN = {
    "table": "paddlish.providers.builtin:TableReader",
    "text": "paddlish.providers.builtin:TextReader",
    "csv": "paddlish.providers.builtin:CsvReader",
    "jsonl": "paddlish.providers.builtin:JsonLinesReader",
    "libsvm": "paddlish.providers.builtin:LibsvmReader",
    "conll": "paddlish.providers.builtin:ConllReader",
    "numpy": "paddlish.providers.builtin:NumpyReader",
}


def find(name: str) -> type[Reader] | Provider:
    found: Any
    if name in _BUILT_IN:
        found = pkgutil.resolve_name(_BUILT_IN[name])
    else:
        from importlib.metadata import entry_points  # Slow to import, and slower to search.

        plugins = entry_points(group=_ENTRY_POINT_GROUP)
        if name not in plugins.names:
            known = choices(name, [*_BUILT_IN, *sorted(plugins.names)])
            raise ConfigError(f"no provider called {name!r} is built in or installed; {known}")
        with user_code(f"loading the provider {name!r} from {plugins[name].value}"):
            found = plugins[name].load()
    if isinstance(found, Provider) or (isinstance(found, type) and issubclass(found, Reader)):
        return found
    raise ConfigError(f"the installed provider {name!r} is neither a Reader nor a @provider")


def make_reader(name: str, options: dict[str, Any]) -> Reader:
    cls = find(name)
    if isinstance(cls, Provider):
        raise ConfigError(f"the provider {name!r} is not a Reader")
    return from_options(cls, options, f"the provider {name!r}")


@dataclass(frozen=True)
class FittedState:
    """What `provider.json` holds: a provider's name, its options, and what `Reader.fit` gave."""

    provider: str
    options: dict[str, Any]
    state: dict[str, Any]

    @cached_property
    def encoded(self) -> bytes:
        record = {"provider": self.provider, "options": self.options, "learnt": self.state}
        return json.dumps({"format": FORMAT, **record}).encode() + b"\n"

    def reader(self, options: dict[str, Any] | None = None) -> Reader:
        reader = make_reader(self.provider, self.options if options is None else options)
        reader.load_state(self.state)
        return reader


def decode(text: bytes, origin: str) -> FittedState:
    """From the bytes of a `provider.json`."""
    try:
        record = json.loads(text)
        if record["format"] > FORMAT:
            raise ModelFileError(f"it has format {record['format']}, which needs a newer paddlish")
        fitted = FittedState(record["provider"], record["options"], record["learnt"])
        fitted.reader()
    except PaddlishError as error:
        raise ModelFileError(f"{origin}: {error}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ModelFileError(f"{origin} is damaged, or was not written by paddlish") from error
    return fitted


def load_fitted_state(folder: str | Path) -> FittedState | None:
    path = Path(folder, PROVIDER_FILE)
    return decode(path.read_bytes(), str(path)) if path.is_file() else None
