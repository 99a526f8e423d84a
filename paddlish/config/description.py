"""`model.yaml`: a saved model's layers, settings and input types. Reading one imports nothing."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path

from paddlish.config import DESCRIPTION, plugins
from paddlish.config.vocabulary import FUNCTIONS, Factory
from paddlish.config.yaml_arguments import substitute_arguments
from paddlish.config.yaml_reading import run_sections
from paddlish.config.yaml_text import FlowMapping, Node, parse, unparse
from paddlish.config.yaml_writing import Writer, check_same_model, users_layers
from paddlish.data.input_types import type_name
from paddlish.errors import ConfigError, ModelFileError
from paddlish.graph.model import Call, Model, Parameter
from paddlish.graph.slots import DataType, InputType, SequenceType
from paddlish.layers.core.arguments import MAX_SIZE
from paddlish.layers.core.model_builder import building
from paddlish.layers.core.tracing import is_extension

FORMATS = (1, 2)
"""The text is the same in both. 2 marks a merged model with compressed or quantized members."""

# Omit what names a file or holds user data. The order of the input types replaces `inputs`.
_OMITTED = {
    "define_py_data_sources2",
    "initial_value",
    "initializer",
    "dictionary",
    "inputs",
    "Inputs",
    "top_k",
}
_OMITTED |= {"evaluator", *(name for name in FUNCTIONS if "evaluator" in name)}


def _base_name(input_type: InputType) -> str:
    return type_name(input_type).partition("(")[0]


INPUT_TYPES_BY_NAME = {
    _base_name(x): x for x in (InputType(1, *pair) for pair in product(SequenceType, DataType))
}


def describe(model: Model, input_types: Mapping[str, InputType], version: int = 1) -> str:
    """The text of `model.yaml`. A `ConfigError` names any layer that YAML cannot hold."""
    return describe_with_plugins(model, input_types, version)[0]


def describe_with_plugins(
    model: Model, input_types: Mapping[str, InputType], version: int = 1
) -> tuple[str, list[str]]:
    """`describe`, and the modules that must be imported before the text is read."""
    types = {name: input_types[name] for name in model.inputs}
    declared = {
        name: FlowMapping({_base_name(input_type): input_type.dim})
        for name, input_type in types.items()
    }
    writer = Writer(_OMITTED)
    if layers := users_layers(model):
        writer.write_traced(model, types, layers)
    sections = writer.sections(list(map(_without_users_optimizer, model.calls)))
    text = unparse({"format": version, "input_types": declared, **sections})
    rebuilt = _parse(text, DESCRIPTION, writer.extensions)[0]
    check_same_model(_for_prediction(model, rebuilt), _for_prediction(rebuilt, rebuilt))
    return text, sorted({extension.__module__ for extension in writer.extensions.values()})


def _without_users_optimizer(call: Call) -> Call:
    """It would make the model need a plugin that plays no part in prediction."""
    method = call.arguments.get("learning_method")
    if isinstance(method, Call) and is_extension(method.function):
        return replace(call, arguments=call.arguments | {"learning_method": None})
    return call


def _for_prediction(model: Model, rebuilt: Model) -> Model:
    """Without what a description may leave out: evaluators, and what the optimizer decides."""
    parameters = {name: Parameter(name, x.shape) for name, x in model.parameters.items()}
    settings = replace(model.settings, optimizer=rebuilt.settings.optimizer)
    return replace(model, settings=settings, parameters=parameters, evaluators=[])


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
    with _as_model_file_error(path):
        return _parse(text, path, {})


def parse_input_types(text: bytes, path: str) -> dict[str, InputType]:
    """Just those, which need none of the model's plugins."""
    with _as_model_file_error(path), building({}, path):
        return _input_types(_sections(text, path)["input_types"])


@contextmanager
def _as_model_file_error(path: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ModelFileError(str(error)) from None
    except RecursionError:
        raise ModelFileError(f"{path}: its values are nested too deeply") from None


def _sections(text: bytes | str, path: str) -> dict[str, Node]:
    root = parse(text, path)
    version = root.mapping("a model's description").get("format")
    if version is None or "input_types" not in root.value:
        raise ConfigError("this is not the description of a saved model", path)
    if version.value not in FORMATS:
        known = " and ".join(map(str, FORMATS))
        raise version.error(f"it has format {version.text}, and this paddlish reads {known}")
    return {name: node for name, node in substitute_arguments(root).items() if name != "format"}


def _parse(
    text: bytes | str, path: str, extensions: Mapping[str, Factory]
) -> tuple[Model, dict[str, InputType]]:
    with building({}, path) as builder, plugins.without_imports(extensions):
        builder.saved_architecture = _refuse_to_fetch
        sections = _sections(text, path)
        declared = sections.pop("input_types")
        slots = declared.mapping("input_types")
        run_sections(sections)
        builder.inputs = [(name, node.place) for name, node in slots.items()]
        model = builder.finish()

    # The file may be untrusted, so the model keeps nothing that reads, writes or imports.
    for name, parameter in model.parameters.items():
        parameter.pretrained = None
        if Path(name).name != name or name == "..":
            raise ConfigError(f"parameter '{name}' would lie outside the model's folder", path)
    model = replace(model, evaluators=[], train_data=None, test_data=None)
    return model, _input_types(declared)


def _refuse_to_fetch(name: str) -> None:
    raise ConfigError(f"the pretrained encoder {name!r} has no architecture")


def _input_types(declared: Node) -> dict[str, InputType]:
    return {name: _input_type(node) for name, node in declared.mapping("input_types").items()}


def _input_type(node: Node) -> InputType:
    match list(node.mapping("an input type").items()):
        case [(base_name, Node(int(dim)))] if (
            base_name in INPUT_TYPES_BY_NAME and 1 <= dim <= MAX_SIZE
        ):
            return replace(INPUT_TYPES_BY_NAME[base_name], dim=dim)
    raise node.error("an input type must look like {integer_value_sequence: 1000}")
