"""Read/write-set analysis of a kernel, by abstract interpretation of its source.

Arrays are numbered in argument order, with named tuples flattened.
"""

import ast
import dis
import functools
import linecache
from collections.abc import Iterator
from dataclasses import dataclass, field
from inspect import isfunction
from itertools import count
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from paddlish.jit import language
from paddlish.jit.abi import ArgType, ArrayType, Signature, TupleType, takes_part
from paddlish.jit.cuda.retarget import PRIMITIVES, WARP, AtStep, names_in, slice_arguments
from paddlish.jit.language import SUBROUTINES, BlockSize

_NO_ARRAYS: frozenset[int] = frozenset()


@dataclass
class Effects:
    accessed: set[int] = field(default_factory=set)
    """The arrays whose elements it may read or write. Taking a shape is not an access."""
    written: set[int] = field(default_factory=set)
    has_lanes: bool = False
    has_status: bool = False
    is_portable: bool = True
    """Whether every primitive that it uses exists on the GPU."""


class _Tuple(NamedTuple):
    """An abstract tuple. Other values are constants, or sets of arrays that they may alias."""

    names: tuple[str, ...]
    members: tuple[Any, ...]


@functools.cache
def effects_of(signature: Signature) -> Effects:
    array_ids = count()
    arguments = [_abstract_value(kind, array_ids) for kind in signature.arg_types]
    leading = [_NO_ARRAYS] if takes_part(signature.kernel) else []
    definition = _definition(signature.kernel)
    returns = (x for x in ast.walk(definition) if isinstance(x, ast.Return)) if definition else ()
    effects = Effects(has_status=any(statement.value for statement in returns))
    _Frame(signature.kernel, (*leading, *arguments), effects, {}).run()
    return effects


def _abstract_value(kind: ArgType, array_ids: Iterator[int]) -> Any:
    if isinstance(kind, TupleType):
        names = getattr(kind.cls, "_fields", ())
        return _Tuple(names, tuple(_abstract_value(member, array_ids) for member in kind.members))
    if isinstance(kind, ArrayType):
        return frozenset([next(array_ids)])
    return kind if isinstance(kind, FunctionType | BlockSize) else _NO_ARRAYS


@functools.cache
def _definitions(filename: str) -> dict[str, ast.FunctionDef]:
    """The functions of a file or of a notebook's cell, by their qualified names."""

    def within(node: ast.AST, prefix: str) -> Iterator[tuple[str, ast.FunctionDef]]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef):
                yield prefix + child.name, child
                yield from within(child, f"{prefix}{child.name}.<locals>.")
            elif isinstance(child, ast.ClassDef):
                yield from within(child, f"{prefix}{child.name}.")
            elif isinstance(child, ast.stmt):
                yield from within(child, prefix)

    return dict(within(ast.parse("".join(linecache.getlines(filename))), ""))


def _definition(function: Any) -> ast.FunctionDef | None:
    return _definitions(function.__code__.co_filename).get(function.__code__.co_qualname)


def _is_portable_formula(function: Any) -> bool:
    """Whether it stores nothing and uses only what the GPU has, judged by its bytecode."""
    if function not in SUBROUTINES:
        return function in PRIMITIVES - {language.lanes, language.blocks}
    if any(x.opname in ("STORE_SUBSCR", "STORE_SLICE") for x in dis.get_instructions(function)):
        return False
    names = set(names_in(function.__code__))
    used = [function.__globals__.get(name) for name in names]
    used += [cell.cell_contents for cell in function.__closure__ or ()]
    used += [vars(x).get(name) for x in used if isinstance(x, ModuleType) for name in names]
    return all(_is_portable_formula(x) for x in set(filter(isfunction, used)) - {function})


def _arrays(value: Any) -> frozenset[int]:
    if isinstance(value, _Tuple):
        return _NO_ARRAYS.union(*map(_arrays, value.members))
    return value if isinstance(value, frozenset) else _NO_ARRAYS


def _join(a: Any, b: Any) -> Any:
    """The join of two abstract values."""
    if a in (b, _NO_ARRAYS) or b == _NO_ARRAYS:
        return b if a == _NO_ARRAYS else a
    if isinstance(a, _Tuple) and isinstance(b, _Tuple) and len(a.members) == len(b.members):
        return _Tuple(a.names, tuple(map(_join, a.members, b.members)))
    return _arrays(a) | _arrays(b)


class _Frame(ast.NodeVisitor):
    """One call. It is flow-insensitive: all branches are taken, and names accumulate values."""

    def __init__(
        self, function: Any, arguments: tuple[Any, ...], effects: Effects, seen: dict[Any, Any]
    ) -> None:
        self._function, self._effects, self._seen = function, effects, seen
        self._names = dict(zip(function.__code__.co_varnames, arguments, strict=False))
        self._result: Any = _NO_ARRAYS
        self._in_lanes = False

    def run(self) -> Any:
        if (definition := _definition(self._function)) is None:
            return self._run_without_source()
        before = None
        while before != self._names:
            before = dict(self._names)
            for statement in definition.body:
                self.visit(statement)
        return self._result

    def _run_without_source(self) -> frozenset[int]:
        """Anything but a formula runs on the host, and is taken to write all that it is given."""
        arrays = _NO_ARRAYS.union(*map(_arrays, self._names.values()))
        self._effects.accessed |= arrays
        functions = self._function, *filter(isfunction, self._names.values())
        if not all(map(_is_portable_formula, functions)):
            self._effects.written |= arrays
            self._effects.is_portable = False
        return arrays

    def generic_visit(self, node: ast.AST) -> Any:
        for child in ast.iter_child_nodes(node):
            self.visit(child)
        return _NO_ARRAYS

    def _bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self._names[target.id] = _join(self._names.get(target.id, _NO_ARRAYS), value)
        elif isinstance(target, ast.Tuple):
            members = value.members if isinstance(value, _Tuple) else [value] * len(target.elts)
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
        self._bind(node.target, _NO_ARRAYS)

    def visit_AnnAssign(self, node: ast.AnnAssign | ast.NamedExpr) -> Any:
        self._bind(node.target, value := self.visit(node.value) if node.value else _NO_ARRAYS)
        return value

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        return self.visit_AnnAssign(node)

    def visit_For(self, node: ast.For) -> None:
        items, outer = _arrays(self.visit(node.iter)), self._in_lanes
        self._effects.accessed |= items
        self._bind(node.target, items)
        call = node.iter if isinstance(node.iter, ast.Call) else None
        if call and self.visit(call.func) in (language.lanes, language.blocks):
            # Nested loops pair up their lanes, and so depend on the vector width.
            self._effects.is_portable &= not outer or self.visit(call.args[-1]) == BlockSize(WARP)
            self._effects.has_lanes = self._in_lanes = True
        for statement in node.body:
            self.visit(statement)
        self._in_lanes = outer

    def visit_Return(self, node: ast.Return) -> None:
        if node.value:
            self._result = _join(self._result, self.visit(node.value))

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id in self._function.__code__.co_varnames:
            return self._names.get(node.id, _NO_ARRAYS)
        if node.id in (free := self._function.__code__.co_freevars):
            return _constant(self._function.__closure__[free.index(node.id)].cell_contents)
        return _constant(self._function.__globals__.get(node.id))

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        base = self.visit(node.value)
        if isinstance(base, ModuleType):
            return _constant(getattr(base, node.attr))
        if isinstance(base, _Tuple) and node.attr in base.names:
            return base.members[base.names.index(node.attr)]
        return _NO_ARRAYS if node.attr == "shape" else _arrays(base)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.visit(node.slice)
        arrays = _arrays(self.visit(node.value))
        self._effects.accessed |= arrays
        return arrays

    def visit_Tuple(self, node: ast.Tuple) -> Any:
        members = tuple(map(self.visit, node.elts))
        has_starred = any(isinstance(each, ast.Starred) for each in node.elts)
        return _arrays(_Tuple((), members)) if has_starred else _Tuple((), members)

    def visit_Starred(self, node: ast.Starred) -> Any:
        return _arrays(self.visit(node.value))

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        self.visit(node.test)
        return _join(self.visit(node.body), self.visit(node.orelse))

    def visit_Call(self, node: ast.Call) -> Any:
        function, arguments = self.visit(node.func), tuple(map(self.visit, node.args))
        if function is slice_arguments and isinstance(arguments[0], _Tuple):
            marked = (x.members[0] if _is_marked(x) else x for x in arguments[0].members)
            return _Tuple((), (_NO_ARRAYS, *marked))
        if isinstance(function, type) and issubclass(function, tuple) and not node.keywords:
            return _Tuple(getattr(function, "_fields", ()), arguments)
        if not isinstance(function, FunctionType) or function.__module__.startswith("numpy"):
            return _arrays(function)  # A built-in returns no view, but an array method may.
        self._effects.is_portable &= function in SUBROUTINES or function in PRIMITIVES
        if len(node.args) == 1 and isinstance(first := node.args[0], ast.Starred):
            unpacked = self.visit(first.value)
            count = function.__code__.co_argcount
            arguments = unpacked.members if isinstance(unpacked, _Tuple) else (unpacked,) * count
        elif node.keywords or any(isinstance(each, ast.Starred) for each in node.args):
            named = (self.visit(keyword.value) for keyword in node.keywords)
            arguments = (_arrays(_Tuple((), (*arguments, *named))),) * function.__code__.co_argcount
        if (function, arguments) not in self._seen:
            self._seen[function, arguments] = _NO_ARRAYS  # It may call itself.
            frame = _Frame(function, arguments, self._effects, self._seen)
            self._seen[function, arguments] = frame.run()
        return self._seen[function, arguments]


def _is_marked(value: Any) -> bool:
    return isinstance(value, _Tuple) and value.names == AtStep._fields


def _constant(value: Any) -> Any:
    return value if isinstance(value, FunctionType | ModuleType | BlockSize | type) else _NO_ARRAYS
