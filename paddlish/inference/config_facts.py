"""What prediction needs beside a config's layers: its input types, and the words of its ids."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from paddlish.checkpoint.io import explained
from paddlish.config.description import TYPES
from paddlish.config.loading import Config, importing_from
from paddlish.data.faults import show
from paddlish.data.locating import find_entries, find_provider
from paddlish.errors import ConfigError, DataError
from paddlish.graph.slots import InputType
from paddlish.inference.heads import default_answers, slots_needed
from paddlish.providers.options import choices
from paddlish.training.options import OptionError

TypeSpecs = Mapping[str, InputType | str]
"""By data layer: a type, or a name such as `integer_value_sequence`, which takes its size."""


def resolve_types(
    config: Config, saved: Mapping[str, InputType], given: TypeSpecs
) -> dict[str, InputType]:
    """From the caller; or else from the `saved` model; or else from the config's provider."""
    model = config.model
    sizes = {layer.name: layer.size for layer in model.layers if layer.expand is None}
    types = {**saved, **{name: _typed(name, spec, sizes) for name, spec in given.items()}}
    needed = slots_needed(model, [answer.layer for answer in default_answers(model)])
    if missing := [name for name in needed if name not in types]:
        try:
            types = _provider_types(config, missing) | types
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


def _typed(name: str, spec: InputType | str, sizes: Mapping[str, int]) -> InputType:
    if name not in sizes:
        raise OptionError(f"--input_types: there is no data layer {name!r}; {choices(name, sizes)}")
    if isinstance(spec, InputType):
        return spec
    if spec not in TYPES:
        raise OptionError(f"--input_types: {show(spec)} is no type; {choices(spec, TYPES)}")
    return replace(TYPES[spec], dim=sizes[name])


def _provider_types(config: Config, wanted: list[str]) -> dict[str, InputType]:
    """The provider's hook runs, but no sample is read."""
    model = config.model
    if (spec := model.test_data or model.train_data) is None:
        raise DataError("it names none")
    if reader := config.readers.reader(spec, model.train_data):
        if lacking := [name for name in wanted if name not in reader.types]:
            raise DataError(f"that has no slot {lacking[0]!r}")
        return dict(reader.types)
    with importing_from(config.folders):
        provider = find_provider(config.readers.bind(spec, model), config.folders)
        try:
            entries = find_entries(spec, config.folders)
        except DataError:
            entries = []  # The data often stays behind when a model is deployed.
        slots = list(dict.fromkeys([*model.inputs, *wanted]))
        return provider.types(provider.start(entries, slots, spec.args, False), slots)


def printer_names(config: Config) -> dict[str, list[str]]:
    """By layer, the lines of the `dict_file` that a `seqtext_printer_evaluator` spells it with."""
    names = {}
    for call in config.model.calls:
        file = call.arguments.get("dict_file")
        if call.function.__name__ == "seqtext_printer_evaluator" and file:
            places = [Path(folder, file) for folder in config.folders]
            path = next(filter(Path.exists, places), places[0])
            names[call.arguments["input"].name] = read_names(path)
    return names


def read_names(path: str | Path) -> list[str]:
    """One a line, in order of id."""
    with explained(f"cannot read the names in {path}"):
        return Path(path).read_text("utf-8-sig", "surrogateescape").rstrip("\n").split("\n")
