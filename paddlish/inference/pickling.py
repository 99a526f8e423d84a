"""A loaded model as data that pickle can hold. Its layers are closures, so they are built again."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np

from paddlish.checkpoint.parameter_file import Array
from paddlish.config import DESCRIPTION
from paddlish.config.description import describe_with_plugins, parse_description
from paddlish.config.loading import importing_from, isolated_config, load_config
from paddlish.config.overrides import Overrides
from paddlish.config.plugins import importing
from paddlish.errors import ConfigError, ModelFileError
from paddlish.graph.model import Model
from paddlish.graph.slots import InputType
from paddlish.inference.quantization import as_stored, from_stored
from paddlish.inference.saved_model import ConfigSource, SavedModel
from paddlish.providers.registry import FittedState
from paddlish.runtime.buffers import aligned_empty
from paddlish.training.options import JobOptions


@dataclass(frozen=True)
class _Description:
    text: str
    plugins: list[str]
    """The modules that it names."""
    folders: list[Path]
    """Where those that are not on `sys.path` were imported from."""


@dataclass(frozen=True)
class PickledModel:
    layers: _Description | ConfigSource
    types: dict[str, InputType]
    values: Mapping[str, Array]
    fitted: FittedState | None
    names: dict[str, list[str]]

    @staticmethod
    def of(saved: SavedModel) -> "PickledModel":
        return PickledModel(_layers_of(saved), saved.types, saved.values, saved.fitted, saved.names)

    def restore(self) -> SavedModel:
        if isinstance(self.layers, _Description):
            model, config = _parse(self.layers), None
        else:
            model, config = _run_again(self.layers, self.fitted), self.layers
        stored = as_stored(self.values)
        for name, parameter in model.parameters.items():
            if name not in stored or stored[name].shape != parameter.shape:
                raise ModelFileError(
                    f"the code that defines parameter '{name}' has changed since this model was "
                    "loaded; load it again"
                )
        values = aligned_copies(self.values)
        return SavedModel(model, self.types, values, self.fitted, self.names, config)


def aligned_copies(values: Mapping[str, Array]) -> Mapping[str, Array]:
    """Quantized parameters cannot be changed, so they are shared."""
    copies = dict(as_stored(values))
    for name, array in copies.items():
        if isinstance(array, np.ndarray):
            copies[name] = copy = aligned_empty(array.shape, np.float32)
            copy[...] = array
    return from_stored(copies)


def _layers_of(saved: SavedModel) -> _Description | ConfigSource:
    """A config is needed only for what a description cannot hold, or code that it brought along."""
    try:
        text, plugins = describe_with_plugins(saved.typed_model, saved.types)
    except ConfigError:
        if saved.config is None:
            raise
        return saved.config
    if saved.config and not all(name in sys.modules for name in plugins):
        return saved.config
    return _Description(text, plugins, _import_folders(plugins))


def _import_folders(modules: list[str]) -> list[Path]:
    folders = []
    for name in modules:
        if file := getattr(sys.modules.get(name), "__file__", None):
            depth = name.count(".") + (Path(file).stem == "__init__")
            folders.append(Path(file).absolute().parents[depth])
    return [folder for folder in folders if str(folder) not in sys.path]


def _parse(description: _Description) -> Model:
    with importing_from(description.folders):
        for name in description.plugins:
            with importing(name, ModelFileError):
                import_module(name)
    return parse_description(description.text, DESCRIPTION)[0]


def _run_again(source: ConfigSource, fitted: FittedState | None) -> Model:
    with isolated_config(source.path):
        presets = JobOptions().config_presets
        config = load_config(
            source.path,
            source.args,
            presets,
            saved=lambda: fitted,
            overrides=Overrides(source.overrides),
        )
    if config.text != source.text:
        raise ModelFileError(
            f"{source.path} has changed since this model was loaded; load it again"
        )
    return config.model
