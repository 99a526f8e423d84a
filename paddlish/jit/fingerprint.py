"""Hashes a kernel by what it is: its bytecode, and every function and constant that this reaches.

It reads the live objects, as the compiler does, and no source file. So it holds for code that has
no file, and for code whose file has changed since it was imported.
"""

import functools
import hashlib
import operator
from collections.abc import Callable, Hashable
from itertools import compress
from opcode import opmap
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from paddlish.jit.abi import TupleType
from paddlish.jit.declarations import declarations
from paddlish.jit.ffi import EXTERN_FUNCTIONS
from paddlish.jit.language import SUBROUTINES
from paddlish.user_code import is_user_defined

_KNOWN_BY_NAME = ("numpy.", "numba.", "paddlish.jit.")
"""The compiler has its own code for these packages' functions, and never reads their bodies."""
_IS_LOAD_GLOBAL = bytes(opcode == opmap["LOAD_GLOBAL"] for opcode in range(256))
_UNBOUND = object()

_fingerprints: dict[tuple[Hashable, ...], "_Fingerprint"] = {}


def fingerprint(*values: Hashable) -> str:
    """A hash of functions, constants and argument types, which is the same in every process."""
    return _walked(values).digest


def functions_reached(*values: Hashable) -> set[FunctionType]:
    """The functions that these may call, down to the primitives."""
    return {x for x in _walked(values).visited if isinstance(x, FunctionType)}


def _walked(values: tuple[Hashable, ...]) -> "_Fingerprint":
    known = _fingerprints.get(values)
    if known is None or not known.is_current():
        known = _fingerprints[values] = _Fingerprint(values)
    return known


class _Fingerprint:
    """A walk over all that some values reach. It keeps its look-ups, which are quick to repeat."""

    def __init__(self, values: tuple[Hashable, ...]) -> None:
        self._lookups: list[Callable[[], object]] = []
        self._results: list[object] = []
        self._is_mutable = False
        self._parts: list[object] = []
        self.visited: dict[object, int] = {}
        self._attribute_names: set[str] = set()
        self._namespaces: list[tuple[Any, set[str]]] = []
        """Each module or class, and the names that have been looked up in it."""
        self._add(values)
        while self._add_attributes():
            pass
        self.digest = hashlib.sha256(repr(self._parts).encode()).hexdigest()
        del self._parts, self._attribute_names, self._namespaces

    def is_current(self) -> bool:
        """False once a name has been rebound, as by a reload or by running a notebook's cell."""
        results = map(operator.call, self._lookups)
        return not self._is_mutable and all(map(operator.is_, results, self._results))

    def _look_up(self, getter: Callable[..., Any], *arguments: object) -> Any:
        self._lookups.append(lookup := functools.partial(getter, *arguments))
        self._results.append(result := lookup())
        return result

    def _add(self, value: Any) -> None:
        if value is _UNBOUND:
            self._parts.append(None)
        elif type(value) in (int, float, bool, str):
            self._parts.append(repr(value))
        elif isinstance(value, FunctionType | ModuleType | type):
            self._add_definition(value)
        elif isinstance(value, TupleType):
            self._add((value.cls, value.members))
        elif isinstance(value, tuple):
            self._parts.append((len(value), getattr(value, "_fields", None)))
            for member in value:
                self._add(member)
        elif isinstance(value, np.ndarray | np.generic):
            self._is_mutable |= not isinstance(value, np.number)
            self._parts.append((value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()))
        elif hasattr(value, "__wrapped__"):  # A static method, or a function under `numba.njit`.
            self._parts.append((type(value).__name__, getattr(value, "targetoptions", None)))
            self._add(value.__wrapped__)
        else:
            self._parts.append((type(value).__name__, repr(value)))

    def _add_definition(self, value: Any) -> None:
        if value in self.visited:
            self._parts.append(self.visited[value])
            return
        self.visited[value] = len(self.visited)
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        is_known = value not in SUBROUTINES and f"{module}.".startswith(_KNOWN_BY_NAME)
        if value in EXTERN_FUNCTIONS:
            self._parts.append((value.__name__, value.__annotations__))
        elif is_known or value in (int, float, bool, tuple):
            self._parts.append((module, value.__name__))
            if module.startswith("paddlish.") and isinstance(value, ModuleType):
                self._namespaces.append((value, set()))  # Its constants may depend on the CPU.
        elif isinstance(value, FunctionType):
            self._add_function(value)
        elif isinstance(value, type) and issubclass(value, tuple):
            self._parts.append(getattr(value, "_fields", None))
            self._add_declarations(value)
            self._add(tuple(getattr(value, "_field_defaults", {}).items()))
        else:
            self._parts.append(value.__name__)
            self._namespaces.append((value, set()))

    def _add_function(self, function: FunctionType) -> None:
        code = _summary(self._look_up(getattr, function, "__code__"))
        self._parts.append((code.digest, SUBROUTINES.get(function)))
        self._add_declarations(function)
        self._attribute_names |= code.names
        self._add(self._look_up(getattr, function, "__defaults__"))
        if keyword_defaults := self._look_up(getattr, function, "__kwdefaults__"):
            self._add(tuple(keyword_defaults.items()))
        for cell in function.__closure__ or ():
            self._add(self._look_up(_contents, cell))
        for name in code.globals:
            self._add(self._look_up(function.__globals__.get, name, _UNBOUND))

    def _add_declarations(self, owner: Any) -> None:
        """So that the compiler checks a user's again. To read all would slow a warm start."""
        if is_user_defined(owner):
            self._parts.append(declarations(owner))

    def _add_attributes(self) -> bool:
        """Add the attributes that any function names, as one may pass a module to another."""
        count = len(self._parts)
        for index, (namespace, done) in enumerate(self._namespaces):
            names = sorted(self._attribute_names - done)
            done.update(names)
            is_class = isinstance(namespace, type)
            getter = functools.partial(getattr, namespace) if is_class else vars(namespace).get
            for name in names:
                if (value := self._look_up(getter, name, _UNBOUND)) is not _UNBOUND:
                    self._parts.append((index, name))
                    self._add(value)
        return len(self._parts) > count


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNBOUND


class _Summary(NamedTuple):
    """Of a code object and those inside it."""

    digest: str
    """It leaves out the file and the line numbers."""
    names: frozenset[str]
    globals: tuple[str, ...]


@functools.cache
def _summary(code: CodeType) -> _Summary:
    names, bytecode = code.co_names, code.co_code
    # `dis` is far too slow for a warm start. An instruction is an opcode and the low byte of its
    # argument, which for LOAD_GLOBAL is twice the name's index, plus a flag.
    arguments = compress(bytecode[1::2], bytecode[::2].translate(_IS_LOAD_GLOBAL))
    loaded = [name for low in sorted({x >> 1 for x in arguments}) for name in names[low::128]]
    inner = [_summary(x) for x in code.co_consts if isinstance(x, CodeType)]
    parts = (
        bytecode.hex(),
        code.co_exceptiontable,
        (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags),
        (names, code.co_varnames, code.co_cellvars, code.co_freevars),
        [_constant(x) for x in code.co_consts],
    )
    return _Summary(
        hashlib.sha256(repr(parts).encode()).hexdigest(),
        frozenset(names).union(*(x.names for x in inner)),
        (*loaded, *(name for x in inner for name in x.globals)),
    )


def _constant(value: object) -> object:
    if isinstance(value, CodeType):
        return [_summary(value).digest]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value
