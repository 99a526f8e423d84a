"""Loads what inference needs from a model's folder or archive, or from a config that runs."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import BinaryIO

import numpy as np

from paddlish.checkpoint import model_folder
from paddlish.checkpoint.io import Checksum, wrap_os_errors
from paddlish.checkpoint.manifest import read_manifest
from paddlish.checkpoint.missing import describe_absent, describe_other_folder, may_be_model
from paddlish.checkpoint.parameter_file import Array
from paddlish.config import DESCRIPTION
from paddlish.config.description import (
    INPUT_TYPES_BY_NAME,
    describe,
    parse_description,
    parse_input_types,
)
from paddlish.config.loading import Config, importing_from, isolated_config, load_config
from paddlish.config.overrides import Overrides, model_overrides
from paddlish.config.plugins import importing
from paddlish.data.provider import find_entries, find_provider
from paddlish.errors import ConfigError, DataError, ModelFileError
from paddlish.graph.model import Model
from paddlish.graph.slots import InputType, Slot
from paddlish.inference.archive import NAMES_FILE, TEXTS, open_archive, write_archive
from paddlish.inference.heads import default_heads, slots_needed
from paddlish.inference.quantization import from_stored, quantize
from paddlish.messages import choices, show
from paddlish.paths import find_file
from paddlish.providers.features.derived_slots import DerivedSlots
from paddlish.providers.reader import Reader
from paddlish.providers.registry import PROVIDER_FILE, FittedState, decode
from paddlish.runtime.buffers import aligned_empty
from paddlish.training.options import JobOptions, OptionError

TypeSpecs = Mapping[str, InputType | str]
"""By data layer: a type, or a name such as `integer_value_sequence`, which takes its size."""
Plugins = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
"""Modules, by name or by the path of their file."""

_Texts = dict[str, bytes]


@dataclass(frozen=True)
class ConfigSource:
    """The config that gave a loaded model its layers."""

    path: Path
    args: str
    text: bytes
    overrides: tuple[str, ...] = ()


@dataclass(frozen=True)
class SavedModel:
    model: Model
    types: dict[str, InputType]
    """In slot order. With a config, only those that its output heads need are sure to be here."""
    values: Mapping[str, Array]
    fitted: FittedState | None
    """The state that a built-in provider fitted to the training data."""
    names: dict[str, list[str]]
    """By layer: the name of each id, where the provider does not supply it."""
    config: ConfigSource | None = None

    @property
    def typed_model(self) -> Model:
        """The model, whose inputs are just the slots of a known type."""
        return replace(self.model, inputs=list(self.types))

    @cached_property
    def reader(self) -> Reader | None:
        return self.fitted.reader() if self.fitted else None

    @cached_property
    def derived(self) -> DerivedSlots | None:
        """The provider's derived slots, if the model reads any."""
        derived = self.reader.feature_set.derived if self.reader else None
        return derived if derived and not self.types.keys().isdisjoint(derived.encoders) else None

    def slots_to_feed(self, slots: list[Slot]) -> list[Slot]:
        """These, with each derived one replaced by those that it is computed from."""
        if self.derived is None or self.reader is None:
            return slots
        given = {slot.name: slot for slot in slots}
        types = self.reader.types
        return [given.get(x) or Slot(x, types[x]) for x in self.derived.sources(given)]

    @cached_property
    def quantized(self) -> "SavedModel":
        return replace(self, values=quantize(self.model, self.types, self.values))

    def merge(self, file: BinaryIO) -> None:
        """Write the model as one file, which loads with no config."""
        texts = {PROVIDER_FILE: self.fitted.encoded} if self.fitted else {}
        if self.names:
            texts[NAMES_FILE] = json.dumps(self.names).encode()
        description = partial(describe, self.typed_model, self.types)
        write_archive(file, self.model, description, texts, self.values)


def read_model(
    path: str, config: str = "", config_args: str = "", input_types: TypeSpecs | None = None
) -> SavedModel:
    """No code runs unless `config` names some."""
    if not config and (config_args or input_types):
        raise OptionError(f"{'--config_args' if config_args else '--input_types'} needs --config")
    texts = _read_texts(path)
    if not config and DESCRIPTION not in texts:
        raise ModelFileError(_missing_description_message(path))
    model, types, fitted, source = None, dict[str, InputType](), None, None
    names = _parse_names(texts.get(NAMES_FILE, b"{}"), path)
    if DESCRIPTION in texts and config:
        types = parse_input_types(texts[DESCRIPTION], os.path.join(path, DESCRIPTION))
    elif DESCRIPTION in texts:
        model, types = parse_description(texts[DESCRIPTION], os.path.join(path, DESCRIPTION))
    if PROVIDER_FILE in texts:
        fitted = decode(texts[PROVIDER_FILE], os.path.join(path, PROVIDER_FILE))

    def require_fitted() -> FittedState:
        if fitted is None:
            raise ModelFileError(
                f"{path} has no {PROVIDER_FILE}, so the vocabulary and scaling that the config's "
                "provider needs are unknown"
            )
        return fitted

    if config or model is None:
        with isolated_config(config):
            presets = JobOptions().config_presets
            overrides = Overrides(inherited=model_overrides(model_folder.saved_overrides(path)))
            loaded = load_config(
                config,
                config_args,
                presets,
                saved=require_fitted,
                overrides=overrides,
                description=texts.get(DESCRIPTION, b""),
                trains=False,
            )
            model, types = loaded.model, _resolve_types(loaded, types, input_types or {})
        names |= _printer_names(loaded)
        source = ConfigSource(
            loaded.path.absolute(), config_args, loaded.text, (*overrides.applied,)
        )
    model_folder.check_parameter_names(model)
    return SavedModel(model, types, _read_values(path, model), fitted, names, source)


def import_plugins(plugins: Plugins) -> None:
    """Import the modules that the user names. The working directory is searched first."""
    for item in [plugins] if isinstance(plugins, str | os.PathLike) else plugins:
        plugin = os.fspath(item)
        path = Path(plugin).absolute()
        is_path = path.suffix == ".py" or os.sep in plugin
        if is_path and not path.exists():
            raise OptionError(f"--plugin: there is no file {plugin}")
        name, folder = (path.stem, path.parent) if is_path else (plugin, Path.cwd())
        with importing_from([folder]), importing(name, OptionError):
            module = import_module(name)
        if is_path and not Path(module.__file__ or path).resolve().is_relative_to(path.resolve()):
            raise OptionError(
                f"--plugin: {plugin} has the name of {module.__file__}, which is imported already"
            )


def _read_texts(path: str) -> _Texts:
    if os.path.isdir(path):
        return _folder_texts(path)
    if not os.path.exists(path):
        raise ModelFileError(f"there is no model folder or file {path}; {describe_absent(path)}")
    with open_archive(path) as archive:
        return {name: text for name in TEXTS if (text := archive.text(name)) is not None}


def _read_values(path: str, model: Model) -> Mapping[str, Array]:
    if os.path.isdir(path):
        return _folder_values(path, model)
    with open_archive(path) as archive:
        return from_stored({name: archive.values(x) for name, x in model.parameters.items()})


def _folder_texts(folder: str) -> _Texts:
    manifest, texts = read_manifest(folder), {}
    checksums = manifest.files if manifest else {}
    for name in (DESCRIPTION, PROVIDER_FILE):
        path = Path(folder, name)
        if name in checksums or path.is_file():
            with wrap_os_errors(f"cannot read {path}"):
                texts[name] = path.read_bytes()
        if name in checksums:
            checksums[name].require(path, Checksum().extended(texts[name]))
    return texts


def _folder_values(folder: str, model: Model) -> dict[str, Array]:
    for name in model.parameters:
        if not Path(folder, name).exists():
            model_folder.require_model(folder, model)
            raise ModelFileError(
                f"{folder} has no file for parameter '{name}'; "
                "a config must give its layers the names that they had in training"
            )
    values = {name: aligned_empty(x.shape, np.float32) for name, x in model.parameters.items()}
    model_folder.load_parameters(folder, model, values, "fail", seed=1)
    return values


def _parse_names(text: bytes, path: str) -> dict[str, list[str]]:
    with suppress(ValueError, RecursionError):
        names = json.loads(text)
        if isinstance(names, Mapping) and all(
            isinstance(each, list) and set(map(type, each)) <= {str} for each in names.values()
        ):
            return dict(names)
    raise ModelFileError(f"{path}: its {NAMES_FILE} is damaged")


def _missing_description_message(path: str) -> str:
    if not os.path.isdir(path):
        return f"{path} has no {DESCRIPTION}, so merge_model did not write it"
    if not may_be_model(path):
        return describe_other_folder(path)
    copy = ""
    with suppress(ModelFileError):
        copy = f". Its own copy is {model_folder.saved_config(path)}, which is code that will run"
    return (
        f"{path} has no {DESCRIPTION}, as is so of a model that Paddle saved, "
        f"so name its config with --config{copy}"
    )


def _resolve_types(
    config: Config, saved: Mapping[str, InputType], given: TypeSpecs
) -> dict[str, InputType]:
    """In order of precedence: `given` by the caller, `saved` in the model, or the provider's."""
    model = config.model
    sizes = {layer.name: layer.size for layer in model.layers if layer.expand is None}
    types = {**saved, **{name: _parse_type(name, spec, sizes) for name, spec in given.items()}}
    needed = slots_needed(model, [head.layer for head in default_heads(model, types)])
    if missing := [name for name in needed if name not in types]:
        try:
            types = provider_types(config, missing) | types
        except DataError as error:
            example = ",".join(f"{name}=TYPE" for name in missing)
            raise ConfigError(
                f"the input types of {', '.join(map(repr, missing))} are unknown. The model does "
                f"not record them, and a config's come from its provider, but {error}\n"
                f"Give them with --input_types={example}, where a TYPE is such as dense_vector, "
                "sparse_binary_vector or integer_value_sequence",
                str(config.path),
            ) from error
    return {name: types[name] for name in [*model.inputs, *sizes] if name in types}


def _parse_type(name: str, spec: InputType | str, sizes: Mapping[str, int]) -> InputType:
    if name not in sizes:
        raise OptionError(f"--input_types: there is no data layer {name!r}; {choices(name, sizes)}")
    if isinstance(spec, InputType):
        return spec
    if spec not in INPUT_TYPES_BY_NAME:
        raise OptionError(
            f"--input_types: {show(spec)} is no type; {choices(spec, INPUT_TYPES_BY_NAME)}"
        )
    return replace(INPUT_TYPES_BY_NAME[spec], dim=sizes[name])


def provider_types(config: Config, wanted: list[str]) -> dict[str, InputType]:
    """Runs the provider's `init_hook`, but reads no sample."""
    model = config.model
    if (spec := model.test_data or model.train_data) is None:
        raise DataError("it names none")
    if reader := config.readers.reader(spec, model.train_data):
        if missing := [name for name in wanted if name not in reader.types]:
            raise DataError(f"that has no slot {missing[0]!r}")
        return dict(reader.types)
    with importing_from(config.folders):
        provider = find_provider(config.readers.bind(spec, model), config.folders)
        try:
            entries = find_entries(spec, config.folders)
        except DataError:
            entries = []  # A model is often deployed without its data.
        slots = list(dict.fromkeys([*model.inputs, *wanted]))
        return provider.types(provider.start(entries, slots, spec.args, False), slots)


def _printer_names(config: Config) -> dict[str, list[str]]:
    """By layer, the lines of the `dict_file` of its `seqtext_printer_evaluator`."""
    names = {}
    for call in config.model.calls:
        file = call.arguments.get("dict_file")
        if call.function.__name__ == "seqtext_printer_evaluator" and file:
            names[call.arguments["input"].name] = read_names(find_file(file, config.folders))
    return names


def read_names(path: str | Path) -> list[str]:
    """One a line, in order of id."""
    with wrap_os_errors(f"cannot read the names in {path}"):
        return Path(path).read_text("utf-8-sig", "surrogateescape").rstrip("\n").split("\n")
