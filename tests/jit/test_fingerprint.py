"""A kernel is compiled again when anything that it reaches changes, and only then."""

import importlib
import sys
from types import ModuleType

import numpy as np
import pytest

from paddlish.jit.call import BoundKernel
from paddlish.jit.fingerprint import fingerprint
from paddlish.jit.language import kernel

IMPORTS = """
import enum, numba, numpy as np
from typing import NamedTuple
from paddlish.jit.language import BlockSize, inline, kernel, stack_array
"""


@kernel
def apply(y, formula):
    y[0] = formula(y[0])


def result_of(formula):
    y = np.ones(1)
    BoundKernel(apply, y, formula)()
    return y[0]


def run_cell(text, scope=None):
    """As a notebook would, with no file."""
    scope = {} if scope is None else scope
    exec(IMPORTS + text, scope)
    return scope


def formula_after(text, expression):
    return f"{text}\n@inline\ndef f(x):\n    return {expression}"


DEFINITIONS = {
    "literal": formula_after("", "x * {}"),
    "global": formula_after("SLOPE = {}", "x * SLOPE"),
    "NumPy scalar": formula_after("SLOPE = np.float32({})", "x * SLOPE"),
    "array": formula_after("TABLE = np.full(200_000, {}.0)", "x * TABLE[100_000]"),
    "callee": formula_after("@inline\ndef g(x):\n    return x * {}", "g(x)"),
    "njit": formula_after("@numba.njit\ndef g(x):\n    return x * {}", "g(x)"),
    "module": formula_after("m = type(np)('m')\nm.SLOPE = {}", "x * m.SLOPE"),
    "module as argument": formula_after(
        "m = type(np)('m')\nm.SLOPE = {}\n@inline\ndef g(n):\n    return n.SLOPE", "x * g(m)"
    ),
    "named tuple": formula_after("class P(NamedTuple):\n    a: int\nGIVEN = P({})", "x * GIVEN.a"),
    "enum": formula_after("class E(enum.Enum):\n    A = {}", "x * E.A.value"),
    "closure": "def make(a):\n    return inline(lambda x: x * a)\nf = make({})",
    "method": "class C:\n    @staticmethod\n    @inline\n    def f(x):\n        return x * {}\n"
    "f = C.f",
}


@pytest.mark.parametrize("text", DEFINITIONS.values(), ids=DEFINITIONS)
def test_an_edit_changes_the_result_and_a_comment_does_not_change_the_key(text):
    formulas = [run_cell(text.format(slope))["f"] for slope in (2, 3)]
    assert list(map(result_of, formulas)) == [2, 3]
    commented = run_cell("\n# A comment.\n" + text.format(2))["f"]
    assert fingerprint(commented) == fingerprint(formulas[0])


@pytest.mark.parametrize(
    "text",
    [
        "@inline\ndef f(x, a={}):\n    return a * x",
        formula_after("class P(NamedTuple):\n    a: int = {}", "P().a"),
        formula_after("class P(NamedTuple):\n    a{}: int", "P(x)"),
        formula_after("SIZE = BlockSize({})", "stack_array(x, SIZE)"),
        formula_after("SLOPE = {}", "[SLOPE for _ in x]"),
        formula_after("SLOPE = {}", "(" + "".join(f"x.a{i}, " for i in range(300)) + "SLOPE)"),
    ],
    ids=["default", "field's default", "field's name", "block", "inner code", "300 names"],
)
def test_an_edit_changes_the_key(text):
    first, same, other = (fingerprint(run_cell(text.format(n))["f"]) for n in (2, 2, 4))
    assert first == same != other


def test_a_later_cell_redefines_what_an_earlier_one_uses():
    scope = run_cell(formula_after("A = 2\n@inline\ndef g(x):\n    return x * A", "g(x)"))
    assert result_of(scope["f"]) == 2
    assert result_of(run_cell("A = 5", scope)["f"]) == 5
    assert result_of(run_cell("@inline\ndef g(x):\n    return x + A", scope)["f"]) == 6


def test_an_array_is_changed_in_place():
    scope = run_cell(formula_after("A = np.full(3, 2.0)", "x * A[1]"))
    assert result_of(scope["f"]) == 2
    scope["A"][1] = 7
    assert result_of(scope["f"]) == 7


def test_an_attribute_is_added_later():
    module = ModuleType("constants")
    formula = run_cell(formula_after("", "m.SLOPE"), {"m": module})["f"]
    before = fingerprint(formula)
    module.SLOPE = 2
    assert fingerprint(formula) != before


def test_an_edited_file_counts_once_it_is_reloaded(tmp_path, monkeypatch):
    def write(slope):
        (tmp_path / "slopes.py").write_text(IMPORTS + formula_after("", f"x * {slope}"))

    write(11)
    monkeypatch.syspath_prepend(tmp_path)
    formula = run_cell(formula_after("import slopes", "slopes.f(x)"))["f"]
    try:
        write(12.5)
        assert result_of(formula) == 11
        importlib.reload(sys.modules["slopes"])
        assert result_of(formula) == 12.5
    finally:
        del sys.modules["slopes"]
