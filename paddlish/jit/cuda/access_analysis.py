"""What a kernel does to its arrays, worked out from its source.

Arrays are numbered in the order of the arguments, with those of a named tuple in turn.
"""

import ast
import functools
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from paddlish.jit import language
from paddlish.jit.abi import ArrayKind, Kind, Signature, TupleKind, takes_part
from paddlish.jit.cuda.retarget import PRIMITIVES, WARP, AtStep, narrowed
from paddlish.jit.language import SUBROUTINES, Block

_NOTHING: frozenset[int] = frozenset()


@dataclass
class Effects:
    touched: set[int] = field(default_factory=set)
    """The arrays whose numbers it may read or write, and not just measure."""
    written: set[int] = field(default_factory=set)
    has_lanes: bool = False
    has_status: bool = False
    is_portable: bool = True
    """Whether a card has every primitive that it uses."""


class _Record(NamedTuple):
    """A tuple. Any other value is a constant, or the set of arrays that it may be a view of."""

    names: tuple[str, ...]
    members: tuple[Any, ...]


@functools.cache
def effects_of(signature: Signature) -> Effects:
    numbers = count()
    arguments = [_given(kind, numbers) for kind in signature.kinds]
    leading = [_NOTHING] if takes_part(signature.kernel) else []
    returns = (x for x in ast.walk(_definition(signature.kernel)) if isinstance(x, ast.Return))
    effects = Effects(has_status=any(statement.value for statement in returns))
    _Frame(signature.kernel, (*leading, *arguments), effects, {}).run()
    return effects


def _given(kind: Kind, numbers: Iterator[int]) -> Any:
    if isinstance(kind, TupleKind):
        names = getattr(kind.cls, "_fields", ())
        return _Record(names, tuple(_given(member, numbers) for member in kind.members))
    if isinstance(kind, ArrayKind):
        return frozenset([next(numbers)])
    return kind if isinstance(kind, FunctionType | Block) else _NOTHING


@functools.cache
def _definitions(module: str) -> dict[str, ast.FunctionDef]:
    tree = ast.parse(Path(sys.modules[module].__file__ or "").read_text(encoding="utf-8"))
    return {node.name: node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}


def _definition(function: Any) -> ast.FunctionDef:
    return _definitions(function.__module__)[function.__name__]


def _arrays(value: Any) -> frozenset[int]:
    if isinstance(value, _Record):
        return _NOTHING.union(*map(_arrays, value.members))
    return value if isinstance(value, frozenset) else _NOTHING


def _either(a: Any, b: Any) -> Any:
    if a in (b, _NOTHING) or b == _NOTHING:
        return b if a == _NOTHING else a
    if isinstance(a, _Record) and isinstance(b, _Record) and len(a.members) == len(b.members):
        return _Record(a.names, tuple(map(_either, a.members, b.members)))
    return _arrays(a) | _arrays(b)


class _Frame(ast.NodeVisitor):
    """One call. Both sides of every branch are taken, and a name keeps all that it ever meant."""

    def __init__(
        self, function: Any, arguments: tuple[Any, ...], effects: Effects, seen: dict[Any, Any]
    ) -> None:
        self._function, self._effects, self._seen = function, effects, seen
        self._names = dict(zip(function.__code__.co_varnames, arguments, strict=False))
        self._result: Any = _NOTHING
        self._in_lanes = False

    def run(self) -> Any:
        before = None
        while before != self._names:
            before = dict(self._names)
            for statement in _definition(self._function).body:
                self.visit(statement)
        return self._result

    def generic_visit(self, node: ast.AST) -> Any:
        for child in ast.iter_child_nodes(node):
            self.visit(child)
        return _NOTHING

    def _bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self._names[target.id] = _either(self._names.get(target.id, _NOTHING), value)
        elif isinstance(target, ast.Tuple):
            members = value.members if isinstance(value, _Record) else [value] * len(target.elts)
            for each, member in zip(target.elts, members, strict=False):
                self._bind(each, member)
        else:
            self._effects.written |= _arrays(self.visit(target))

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self._bind(target, value)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self.visit(node.value)
        self._bind(node.target, _NOTHING)

    def visit_AnnAssign(self, node: ast.AnnAssign | ast.NamedExpr) -> Any:
        self._bind(node.target, value := self.visit(node.value) if node.value else _NOTHING)
        return value

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        return self.visit_AnnAssign(node)

    def visit_For(self, node: ast.For) -> None:
        items, outer = _arrays(self.visit(node.iter)), self._in_lanes
        self._effects.touched |= items
        self._bind(node.target, items)
        call = node.iter if isinstance(node.iter, ast.Call) else None
        if call and self.visit(call.func) in (language.lanes, language.blocks):
            # One loop inside another pairs their lanes, and so relies on the vectors' width.
            self._effects.is_portable &= not outer or self.visit(call.args[-1]) == Block(WARP)
            self._effects.has_lanes = self._in_lanes = True
        for statement in node.body:
            self.visit(statement)
        self._in_lanes = outer

    def visit_Return(self, node: ast.Return) -> None:
        if node.value:
            self._result = _either(self._result, self.visit(node.value))

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id in self._function.__code__.co_varnames:
            return self._names.get(node.id, _NOTHING)
        return _constant(self._function.__globals__.get(node.id))

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner = self.visit(node.value)
        if isinstance(owner, ModuleType):
            return _constant(getattr(owner, node.attr))
        if isinstance(owner, _Record) and node.attr in owner.names:
            return owner.members[owner.names.index(node.attr)]
        return _NOTHING if node.attr == "shape" else _arrays(owner)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.visit(node.slice)
        arrays = _arrays(self.visit(node.value))
        self._effects.touched |= arrays
        return arrays

    def visit_Tuple(self, node: ast.Tuple) -> Any:
        members = tuple(map(self.visit, node.elts))
        is_spliced = any(isinstance(each, ast.Starred) for each in node.elts)
        return _arrays(_Record((), members)) if is_spliced else _Record((), members)

    def visit_Starred(self, node: ast.Starred) -> Any:
        return _arrays(self.visit(node.value))

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        self.visit(node.test)
        return _either(self.visit(node.body), self.visit(node.orelse))

    def visit_Call(self, node: ast.Call) -> Any:
        function, arguments = self.visit(node.func), tuple(map(self.visit, node.args))
        if function is narrowed and isinstance(arguments[0], _Record):
            marked = (x.members[0] if _is_marked(x) else x for x in arguments[0].members)
            return _Record((), (_NOTHING, *marked))
        if isinstance(function, type) and issubclass(function, tuple) and not node.keywords:
            return _Record(getattr(function, "_fields", ()), arguments)
        if not isinstance(function, FunctionType) or function.__module__.startswith("numpy"):
            return _arrays(function)  # A built-in gives no view, but an array's method may.
        self._effects.is_portable &= function in SUBROUTINES or function in PRIMITIVES
        if len(node.args) == 1 and isinstance(first := node.args[0], ast.Starred):
            given = self.visit(first.value)
            count = function.__code__.co_argcount
            arguments = given.members if isinstance(given, _Record) else (given,) * count
        elif node.keywords or any(isinstance(each, ast.Starred) for each in node.args):
            named = (self.visit(keyword.value) for keyword in node.keywords)
            arguments = (
                _arrays(_Record((), (*arguments, *named))),
            ) * function.__code__.co_argcount
        if (function, arguments) not in self._seen:
            self._seen[function, arguments] = _NOTHING  # It may call itself.
            frame = _Frame(function, arguments, self._effects, self._seen)
            self._seen[function, arguments] = frame.run()
        return self._seen[function, arguments]


def _is_marked(value: Any) -> bool:
    return isinstance(value, _Record) and value.names == AtStep._fields


def _constant(value: Any) -> Any:
    return value if isinstance(value, FunctionType | ModuleType | Block | type) else _NOTHING
