"""Checksums of what each layer computes: of its ops, and of any user's code that they call."""

import ast
import inspect
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from tokenize import TokenError
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from paddlish.engine.ops.registry import BACKWARD, FORWARD
from paddlish.graph.ir import BeamSearch, Loop, Node, Rows, Value, topological_sort
from paddlish.graph.lowering import Network
from paddlish.graph.model import Layer, Parameter
from paddlish.graph.slots import Slot

_LIBRARIES = ("paddlish", "numpy", "numba", "math", "builtins")


class Fingerprint(NamedTuple):
    ops: int
    """Of the ops, their constants and their wiring. Another version may lower to other ops."""
    user_code: int | None
    """Of the users' formulas and kernels among them, if any. It is the same in every version."""


def fingerprints(network: Network) -> dict[Layer, Fingerprint]:
    """Neither the evaluators nor the order of the layers make a difference."""
    values = replace(network, model=replace(network.model, evaluators=[])).graph().values
    producers: dict[Node, Layer] = {}
    for layer, value in values.items():
        producers.setdefault(value.node, layer)
    return {layer: _fingerprint(layer, value, producers) for layer, value in values.items()}


def _fingerprint(layer: Layer, output: Value, producers: dict[Node, Layer]) -> Fingerprint:
    """Covers the nodes between the outputs of other layers and those of this one."""
    outputs = [output, *output.extras.values()]
    nodes = topological_sort(
        (x.node for x in outputs), known=lambda node: producers.get(node, layer) is not layer
    )
    numbers = {node: number for number, node in enumerate(nodes)}
    definitions: list[Any] = []

    def reference(value: Value | None) -> object:
        if value is None:
            return None
        source = numbers[value.node] if value.node in numbers else producers[value.node].full_name
        return source, value.node.outputs.index(value)

    parts = [
        (_plain(x.op, definitions), list(map(reference, x.inputs)), [y.width for y in x.outputs])
        for x in nodes
    ]
    every_rules = FORWARD, BACKWARD, FORWARD.cuda, BACKWARD.cuda
    definitions += [rules.get(type(x.op)) for x in nodes for rules in every_rules]
    return Fingerprint(_crc32([parts, list(map(reference, outputs))]), code_checksum(definitions))


def _plain(value: Any, definitions: list[Any]) -> object:
    """An op, or a field of one, as plain data. Its classes and functions go to `definitions`."""
    match value:
        case Enum() | Parameter() | Slot():
            return value.name
        case int() | float() | np.number():
            return float(value)  # A config may write 1 or 1.0.
        case str():
            return value
        case tuple() | list():
            return [_plain(item, definitions) for item in value]
        case np.ndarray():
            return value.shape, zlib.crc32(value.tobytes())
        case FunctionType() | type():
            definitions.append(value)
            return value.__name__
        case Loop():
            return value.reverse
        case Value() | Rows() | BeamSearch():  # Parts of the graph, which the wiring covers.
            return None
        case _ if is_dataclass(value):
            members = [getattr(value, field.name) for field in fields(value)]
            return _plain([type(value), *members], definitions)
    return None


def _crc32(data: object) -> int:
    return zlib.crc32(ascii(data).encode())


def code_checksum(definitions: Iterable[Any]) -> int | None:
    """Of the users' classes and functions among these, and the helpers and constants that they use.

    It reads syntax trees, as bytecode depends on the version of Python. Checkpoints hold the
    result, so what goes into it must never change. None if there is no such code, or no source.
    """
    own = [x for x in dict.fromkeys(definitions) if x and _is_users(x)]
    functions = [function for x in own for function in _functions_of(x)]
    seen: set[object] = set()
    try:
        return _crc32([_reached(x, (), seen) for x in functions]) if functions else None
    except (OSError, SyntaxError, TokenError):
        return None


def _is_users(definition: Any) -> bool:
    module = definition.__name__ if inspect.ismodule(definition) else definition.__module__
    return str(module).partition(".")[0] not in _LIBRARIES


def _functions_of(definition: Any) -> Iterator[FunctionType]:
    """A function, or the methods of a class that take part in training."""
    if inspect.isfunction(definition):
        yield definition
        return
    for name, method in inspect.getmembers(definition, inspect.isfunction):
        if not name.startswith("__") and name != "onnx" and _is_users(method):
            yield method


def _reached(value: Any, attributes: Iterable[str], seen: set[object]) -> object:
    """A value that code refers to, as plain data. Of a namespace, only `attributes` count."""
    value = value.cell_contents if isinstance(value, CellType) else value
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, int | float | str):
        return value
    if isinstance(value, tuple):
        return [_reached(item, attributes, seen) for item in value]
    if not isinstance(value, ModuleType | type):
        value = inspect.unwrap(value)  # As from `numba.njit`.
    if not isinstance(value, FunctionType | ModuleType | type):
        return None
    key = value if isinstance(value, FunctionType) else (value, tuple(attributes))
    if not _is_users(value) or key in seen:
        return None
    seen.add(key)
    if isinstance(value, FunctionType):
        return _function(value, seen)
    members = vars(value)
    return [_reached(members[name], attributes, seen) for name in attributes if name in members]


def _function(function: FunctionType, seen: set[object]) -> object:
    """Its body, without comments, docstring or layout; and what that refers to."""
    code, source = function.__code__, inspect.getsource(function)
    tree = ast.parse(f"if 1:\n{source}" if source[0].isspace() else source)
    body: list[Any] = tree.body  # For a lambda, that is its whole statement.
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            body = node.body[ast.get_docstring(node) is not None :]
            break
    nodes = [node for statement in body for node in ast.walk(statement)]
    names = {x.id for x in nodes if isinstance(x, ast.Name)} - set(code.co_varnames)
    attributes = sorted({x.attr for x in nodes if isinstance(x, ast.Attribute)})
    scope = function.__globals__ | dict(
        zip(code.co_freevars, function.__closure__ or (), strict=True)
    )
    used = function.__defaults__, *map(scope.get, sorted(names))
    arguments = code.co_varnames[: code.co_argcount]
    return arguments, list(map(_syntax, nodes)), _reached(used, attributes, seen)


def _syntax(node: ast.AST) -> object:
    leaves = [x for _, x in ast.iter_fields(node) if isinstance(x, int | float | str)]
    return type(node).__name__, len(list(ast.iter_child_nodes(node))), leaves
