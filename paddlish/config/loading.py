"""Runs a config that is written in Python or in YAML."""

import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from paddlish.config import CONFIG_MODULE, DESCRIPTION, aliases
from paddlish.config.arguments import TrackedArguments, parse_config_args
from paddlish.config.given_data import GivenData
from paddlish.config.isolation import project_state
from paddlish.config.overrides import Overrides
from paddlish.config.scope import RAW_STYLE_NAMES, raw_style_message
from paddlish.data.global_state import new_scope
from paddlish.errors import ConfigError, ModelFileError
from paddlish.graph.model import Model
from paddlish.layers import PRELUDE
from paddlish.layers.core.model_builder import building
from paddlish.layers.core.tracing import traced
from paddlish.layers.settings.optimization import settings
from paddlish.messages import LocatedError
from paddlish.paths import is_yaml, project_folders
from paddlish.providers.binding import Readers, SavedModel
from paddlish.user_code import describe_exception, format_location, user_frames

logger = logging.getLogger("paddlish")

_PREDICTION_BATCH_SIZE = 128


@dataclass(frozen=True)
class Config:
    model: Model
    path: Path
    text: bytes
    """As read at start-up; the file may have changed since."""
    folders: tuple[Path, ...]
    """Where to look for the modules and list files that it names, in order."""
    readers: Readers
    """Its built-in providers, and their fitted state."""
    overrides: Overrides
    search_space: dict[str, tuple[Any, str]]
    """For `paddlish tune`: by path, a range and the place that gave it."""


def load_config(
    path: str | Path,
    args: str = "",
    presets: Mapping[str, str] | None = None,
    embedding_mode: str | None = None,
    saved: SavedModel = None,
    data: GivenData | None = None,
    overrides: Overrides | None = None,
    description: bytes | None = None,
    sizes_only: bool = False,
    trains: bool = True,
) -> Config:
    """Run the config at `path`. `args` is written like `--config_args`, and overrides `presets`.

    A built-in provider takes its vocabulary from the `saved` model, if there is one. It reads
    any `data` in place of the config's lists. A pretrained encoder takes its architecture from the
    saved model's `description`, which by default is read from its folder.
    `sizes_only` says that the model will not be run. Unless it `trains`, it needs no `settings`.
    """
    path = Path(path)
    given = parse_config_args(args)
    overrides = overrides or Overrides()
    arguments = TrackedArguments({**(presets or {}), **given, **overrides.config_args(given)})
    try:
        text = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read the config: {error.strerror}", str(path)) from error

    folders = project_folders(path)
    data = data or GivenData()
    readers = Readers(path, saved, data.in_memory, sizes_only, data.cache)
    aliases.install()
    with _as_config_error(path), building(arguments, str(path), embedding_mode) as builder:
        builder.slot_size, builder.slot_names = readers.size, readers.names
        builder.slot_summary = readers.summary
        builder.given_entries, builder.on_call = data.entries, overrides.applying
        builder.saved_architecture = partial(_saved_architecture, saved, description)
        with importing_from(folders):
            _run(path, text)
        if not (trains or builder.settings):
            traced(settings)(batch_size=_PREDICTION_BATCH_SIZE)
        model = builder.finish()
    overrides.finish(arguments.accessed)
    data.require_readers(model, readers)

    if unread := [key for key in given if key not in arguments.accessed]:
        logger.warning("%s never asks for the config argument %s", path, ", ".join(unread))
    return Config(model, path, text, folders, readers, overrides, builder.search_space)


def _saved_architecture(saved: SavedModel, description: bytes | None, name: str) -> Any:
    from paddlish.config.yaml_arguments import escape_dollars
    from paddlish.config.yaml_text import parse

    if description is None:
        folder = saved() if callable(saved) else saved
        if not (isinstance(folder, str) and Path(folder, DESCRIPTION).is_file()):
            return None
        description = Path(folder, DESCRIPTION).read_bytes()
    pending = [parse(description, DESCRIPTION).plain()] if description else []
    while pending:
        if isinstance(call := pending.pop(), dict):
            if call.get("name_or_folder") == escape_dollars(name):
                return call.get("architecture")
            pending += call.values()
    return None


def _run(path: Path, text: bytes) -> None:
    if is_yaml(path):
        from paddlish.config.yaml_reading import run_yaml  # A Python config need not wait for it.

        run_yaml(text)
    else:
        namespace = {"__name__": CONFIG_MODULE, "__file__": str(path), **PRELUDE}
        exec(compile(text, str(path), "exec", dont_inherit=True), namespace)


@contextmanager
def importing_from(folders: Sequence[Path]) -> Iterator[None]:
    """Put a config's folders, and the aliases for any child process, on `sys.path` for a block."""
    entries = [str(folder) for folder in (aliases.ALIAS_PATH, *folders)]
    sys.path[:0] = entries
    try:
        yield
    finally:
        for entry in entries:
            if entry in sys.path:
                sys.path.remove(entry)


def isolated_config(config: str | Path) -> AbstractContextManager[None]:
    """For a call that runs a config inside another program, or inside another config's run."""
    return new_scope(project_state(Path(config)))


@contextmanager
def _as_config_error(config: Path) -> Iterator[None]:
    """Turn any failure into a `ConfigError` at the user's innermost line."""
    try:
        yield
    except Exception as error:
        frames = user_frames(error)
        place = format_location(frames[-1]) if frames else str(config)
        if isinstance(error, ConfigError):
            error.place = error.place or place
            raise
        if isinstance(error, LocatedError | ModelFileError):
            raise
        if isinstance(error, NameError) and error.name in RAW_STYLE_NAMES:
            raise ConfigError(raw_style_message(error.name), place) from error
        raise ConfigError(describe_exception(error), place) from error
