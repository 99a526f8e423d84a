"""`model.yaml`: a saved model's layers, settings and input types. Reading one runs no user code."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path

from paddlish.config import DESCRIPTION
from paddlish.config.vocabulary import FUNCTIONS
from paddlish.config.yaml_arguments import substitute_arguments
from paddlish.config.yaml_reading import run_sections
from paddlish.config.yaml_text import FlowMapping, Node, parse, unparse
from paddlish.config.yaml_writing import Writer, check_same_model
from paddlish.data.input_types import type_name
from paddlish.errors import ConfigError, ModelFileError
from paddlish.graph.model import Model
from paddlish.graph.slots import DataType, InputType, SequenceType
from paddlish.layers.core.arguments import MAX_SIZE
from paddlish.layers.core.model_builder import building

FORMAT = 1

# Omit what names a file or holds user data. The order of the input types replaces `inputs`.
_OMITTED = {"define_py_data_sources2", "initial_value", "dictionary", "inputs", "Inputs", "top_k"}
_OMITTED |= {"evaluator", *(name for name in FUNCTIONS if "evaluator" in name)}


def _base_name(input_type: InputType) -> str:
    return type_name(input_type).partition("(")[0]


INPUT_TYPES_BY_NAME = {
    _base_name(x): x for x in (InputType(1, *pair) for pair in product(SequenceType, DataType))
}


def describe(model: Model, input_types: Mapping[str, InputType]) -> str:
    """The text of `model.yaml`. A `ConfigError` names any layer that YAML cannot hold."""
    types = {name: input_types[name] for name in model.inputs}
    declared = {
        name: FlowMapping({_base_name(input_type): input_type.dim})
        for name, input_type in types.items()
    }
    sections = Writer(_OMITTED).sections(model.calls)
    text = unparse({"format": FORMAT, "input_types": declared, **sections})
    check_same_model(replace(model, evaluators=[]), _parse(text, DESCRIPTION)[0])
    return text


def read_description(path: str | Path) -> tuple[Model, dict[str, InputType]]:
    """The model in a `model.yaml`, or in a folder's, and its input types in slot order."""
    file = Path(path, DESCRIPTION) if Path(path).is_dir() else Path(path)
    try:
        text = file.read_bytes()
    except OSError as error:
        raise ModelFileError(f"cannot read {file}: {error.strerror}") from None
    return parse_description(text, str(file))


def parse_description(text: bytes | str, path: str) -> tuple[Model, dict[str, InputType]]:
    """`read_description` for text. `path` is what errors call it."""
    try:
        return _parse(text, path)
    except ConfigError as error:
        raise ModelFileError(str(error)) from None
    except RecursionError:
        raise ModelFileError(f"{path}: its values are nested too deeply") from None


def _parse(text: bytes | str, path: str) -> tuple[Model, dict[str, InputType]]:
    with building({}, path) as builder:
        root = parse(text, path)
        version = root.mapping("a model's description").get("format")
        if version is None or "input_types" not in root.value:
            raise ConfigError("this is not the description of a saved model", path)
        if version.value != FORMAT:
            raise version.error(f"it has format {version.text}, and this paddlish reads {FORMAT}")
        sections = substitute_arguments(root)
        del sections["format"]
        slots = sections.pop("input_types").mapping("input_types")
        run_sections(sections)
        builder.inputs = [(name, node.place) for name, node in slots.items()]
        model = builder.finish()

    # The file may be untrusted, so the model keeps nothing that reads, writes or imports.
    for name, parameter in model.parameters.items():
        parameter.pretrained = None
        if Path(name).name != name or name == "..":
            raise ConfigError(f"parameter '{name}' would lie outside the model's folder", path)
    model = replace(model, evaluators=[], train_data=None, test_data=None)
    return model, {name: _input_type(node) for name, node in slots.items()}


def _input_type(node: Node) -> InputType:
    match list(node.mapping("an input type").items()):
        case [(base_name, Node(int(dim)))] if (
            base_name in INPUT_TYPES_BY_NAME and 1 <= dim <= MAX_SIZE
        ):
            return replace(INPUT_TYPES_BY_NAME[base_name], dim=dim)
    raise node.error("an input type must look like {integer_value_sequence: 1000}")
