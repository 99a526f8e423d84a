"""Reads all that prediction needs from a model's folder or file, and merges it into one file."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from paddlish.checkpoint import model_folder
from paddlish.checkpoint.io import Checksum, explained
from paddlish.checkpoint.manifest import read_manifest
from paddlish.checkpoint.parameter_file import Array
from paddlish.config import DESCRIPTION
from paddlish.config.description import describe, parse_description
from paddlish.config.loading import as_own_program, load_config
from paddlish.errors import ModelFileError
from paddlish.graph.model import Model
from paddlish.graph.slots import InputType
from paddlish.inference.archive import open_archive, write_archive
from paddlish.inference.config_facts import TypeSpecs, printer_names, resolve_types
from paddlish.providers.reader import Reader
from paddlish.providers.registry import PROVIDER_FILE, Learnt, decode
from paddlish.runtime.buffers import aligned_empty
from paddlish.training.options import JobOptions, OptionError

_NAMES_FILE = "labels.json"
_TEXTS = (DESCRIPTION, PROVIDER_FILE, _NAMES_FILE)

_Texts = dict[str, bytes]
_ReadValues = Callable[[Model], dict[str, Array]]


@dataclass(frozen=True)
class SavedModel:
    model: Model
    types: dict[str, InputType]
    """In slot order. With a config, only those that its answers need are sure to be here."""
    values: dict[str, Array]
    learnt: Learnt | None
    """What a built-in provider learnt from the training data."""
    names: dict[str, list[str]]
    """By layer: what its ids stand for, where that does not come from the provider."""

    @cached_property
    def reader(self) -> Reader | None:
        return self.learnt.reader() if self.learnt else None

    def merge(self, path: str | os.PathLike[str]) -> None:
        """Write the model as one file, which loads with no config."""
        fed = replace(self.model, inputs=list(self.types))
        texts = {DESCRIPTION: describe(fed, self.types).encode()}
        if self.learnt:
            texts[PROVIDER_FILE] = self.learnt.encoded
        if self.names:
            texts[_NAMES_FILE] = json.dumps(self.names).encode()
        write_archive(Path(path), texts, self.values)


def read_model(
    path: str, config: str = "", config_args: str = "", input_types: TypeSpecs | None = None
) -> SavedModel:
    """No code runs unless `config` names some."""
    if not config and (config_args or input_types):
        raise OptionError(f"{'--config_args' if config_args else '--input_types'} needs --config")
    with _opened(path) as (texts, _):
        if not config and DESCRIPTION not in texts:
            raise ModelFileError(_why_undescribed(path))
    model, types, learnt = None, dict[str, InputType](), None
    names = _decoded_names(texts.get(_NAMES_FILE, b"{}"), path)
    if DESCRIPTION in texts:
        model, types = parse_description(texts[DESCRIPTION], os.path.join(path, DESCRIPTION))
    if PROVIDER_FILE in texts:
        learnt = decode(texts[PROVIDER_FILE], os.path.join(path, PROVIDER_FILE))

    def require_learnt() -> Learnt:
        if learnt is None:
            raise ModelFileError(
                f"{path} has no {PROVIDER_FILE}, so the vocabulary and scaling that the config's "
                "provider needs are unknown"
            )
        return learnt

    if config or model is None:
        with as_own_program(config):
            presets = JobOptions().config_presets
            loaded = load_config(config, config_args, presets, saved=require_learnt)
            model, types = loaded.model, resolve_types(loaded, types, input_types or {})
        names |= printer_names(loaded)
    model_folder.check_parameter_names(model)
    with _opened(path) as (_, read_values):
        return SavedModel(model, types, read_values(model), learnt, names)


@contextmanager
def _opened(path: str) -> Iterator[tuple[_Texts, _ReadValues]]:
    if os.path.isdir(path):
        yield _folder_texts(path), lambda model: _folder_values(path, model)
    elif os.path.exists(path):
        with open_archive(path) as archive:
            yield (
                {name: text for name in _TEXTS if (text := archive.text(name)) is not None},
                lambda model: {name: archive.values(x) for name, x in model.parameters.items()},
            )
    else:
        hint = ", as only a run with test data makes it" * (Path(path).name == "best")
        raise ModelFileError(f"there is no model folder or file {path}{hint}")


def _folder_texts(folder: str) -> _Texts:
    manifest, texts = read_manifest(folder), {}
    checksums = manifest.files if manifest else {}
    for name in (DESCRIPTION, PROVIDER_FILE):
        path = Path(folder, name)
        if name in checksums or path.is_file():
            with explained(f"cannot read {path}"):
                texts[name] = path.read_bytes()
        if name in checksums:
            checksums[name].require(path, Checksum().extended(texts[name]))
    return texts


def _folder_values(folder: str, model: Model) -> dict[str, Array]:
    for name in model.parameters:
        if not Path(folder, name).exists() and not model_folder.pass_folders(folder):
            raise ModelFileError(
                f"{folder} has no file for parameter '{name}'; "
                "a config must give its layers the names that they had in training"
            )
    values = {name: aligned_empty(x.shape, np.float32) for name, x in model.parameters.items()}
    model_folder.load_parameters(folder, model, values, "fail", seed=1)
    return values


def _decoded_names(text: bytes, path: str) -> dict[str, list[str]]:
    with suppress(ValueError, RecursionError):
        names = json.loads(text)
        if isinstance(names, Mapping) and all(
            isinstance(each, list) and set(map(type, each)) <= {str} for each in names.values()
        ):
            return dict(names)
    raise ModelFileError(f"{path}: its {_NAMES_FILE} is damaged")


def _why_undescribed(path: str) -> str:
    if not os.path.isdir(path):
        return f"{path} has no {DESCRIPTION}, so merge_model did not write it"
    if passes := model_folder.pass_folders(path):
        best = os.path.join(path, "best")
        one = best if os.path.isdir(best) else passes[-1]
        return f"{path} holds several models; name one of them, such as {one}"
    copy = ""
    with suppress(ModelFileError):
        copy = f". Its own copy is {model_folder.saved_config(path)}, which is code that will run"
    return (
        f"{path} has no {DESCRIPTION}, as is so of a model that Paddle saved, "
        f"so name its config with --config{copy}"
    )
