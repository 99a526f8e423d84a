"""The compiler refuses a kernel that does more with an array than it declares."""

from typing import NamedTuple

import numpy as np
import pytest

from paddlish.errors import ConfigError
from paddlish.jit.call import BoundKernel
from paddlish.jit.language import (
    Array,
    Mutable,
    Out,
    Shape,
    as_matrix,
    inline,
    kernel,
    lanes,
    subroutine,
    transpose_tile,
)


class Pair(NamedTuple):
    y: Out
    x: Array


@inline
def clear(row):
    for j in lanes(len(row)):
        row[j] = 0


@subroutine
def clear_first(y: Out) -> None:
    clear(y[0])


@kernel
def stores(y: Out, x: Array) -> None:
    x[0, 0] = y[0, 0]


@kernel
def stores_into_a_view(y: Out, x: "Array | None") -> None:
    clear(as_matrix(x[1:][0], 2, 2)[1])


@kernel
def calls_a_subroutine(y: Out, x: Array) -> None:
    clear_first(x)


@kernel
def calls_a_primitive(y: Out, x: Array) -> None:
    transpose_tile(x, y)


@kernel
def stores_into_either(y: Out, x: Array) -> None:
    either = y if len(y) else x
    either[0, 0] = 1


@kernel
def reads(y: Out, x: Shape) -> None:
    y[0, 0] = x[0, 0]


@kernel
def returns(y: Out, x: Array) -> None:
    return len(x)


@kernel
def stores_into_a_plain_tuple(pair: Pair) -> None:
    pair.y[0, 0] = 1


@kernel
def stores_into_the_wrong_field(pair: Mutable[Pair]) -> None:
    pair.x[0, 0] = 1


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (stores, r"declarations.py:\d+: kernel stores writes .* `Out`\n +x\[0, 0\] = y\[0, 0\]$"),
        (stores_into_a_view, r"kernel stores_into_a_view writes .*\n +row\[j\] = 0"),
        (calls_a_subroutine, "kernel calls_a_subroutine writes"),
        (calls_a_primitive, r"writes .*\n +transpose_tile"),
        (stores_into_either, "writes"),
        (reads, "reads an array that is declared `Shape`"),
        (returns, "returns a status, but declares None"),
        (stores_into_a_plain_tuple, "writes"),
        (stores_into_the_wrong_field, "writes"),
    ],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_a_wrong_declaration_is_refused(wrong, message):
    pair = Pair(np.zeros((8, 8), np.float32), np.zeros((8, 8), np.float32))
    with pytest.raises(ConfigError, match=message):
        BoundKernel(wrong, *(pair if wrong.__code__.co_argcount == 2 else [pair]))


@kernel
def add_either(pair: Mutable[Pair], count: Shape, undeclared) -> int:
    for i in range(len(count[1:])):
        source = pair.x if i else pair.y
        pair.y[i] += source[i]
    clear(undeclared)
    return len(count)


def test_all_that_is_declared_is_allowed():
    y, x, undeclared = np.ones(3), np.full(3, 5.0), np.ones(2)
    assert BoundKernel(add_either, Pair(y, x), np.empty(3), undeclared)() == 3
    assert (y.tolist(), undeclared.tolist()) == ([2, 6, 1], [0, 0])


def test_a_changed_declaration_is_checked_although_the_code_is_cached():
    def declaring(annotation):
        @kernel
        def double(w: annotation) -> None:
            w[0] *= 2

        return double

    BoundKernel(declaring(Out), np.ones(1))
    with pytest.raises(ConfigError, match="kernel double writes"):
        BoundKernel(declaring(Array), np.ones(1))


def test_a_call_with_too_few_arguments_names_the_kernel():
    with pytest.raises(ConfigError, match=r"py:\d+: kernel stores takes \(y, x\), but is given 1 "):
        BoundKernel(stores, np.ones((1, 1)))
