"""A kernel gets the same arguments from a tape as from a direct call."""

from typing import NamedTuple

import numpy as np
import pytest

from paddlish.jit.call import BoundKernel
from paddlish.jit.language import inline, kernel
from paddlish.runtime.buffers import View
from paddlish.runtime.executor import Executor
from paddlish.runtime.options import EngineOptions
from paddlish.runtime.tape import Tape


class Pair(NamedTuple):
    array: np.ndarray
    scale: float


@inline
def negated(x):
    return -x


@kernel
def copy_arguments(out, nothing, pair, formula, flag, count, view):
    out[0], out[1], out[2] = pair.array[1], formula(pair.scale), flag
    out[3], out[4] = count, view[1, 0]


def on_a_tape(*arguments):
    tape = Tape()
    tape.call(*arguments)
    with Executor(EngineOptions()) as executor:
        executor.link(tape).run()


@pytest.mark.parametrize("call", [on_a_tape, lambda *x: BoundKernel(*x)()], ids=["tape", "direct"])
def test_every_type_of_argument(call):
    out, pair = np.zeros(5), Pair(np.frombuffer(b"\1\2", np.uint8), np.float32(0.5))
    view = View.of(np.arange(6.0).reshape(2, 3)).columns(1, 2)
    call(copy_arguments, out, None, pair, negated, True, np.int32(-7), view)
    assert out.tolist() == [2, -0.5, 1, -7, 4]


def test_an_array_with_gaps_is_refused():
    with pytest.raises(ValueError, match="contiguous"):
        BoundKernel(copy_arguments, np.zeros(10)[::2])
