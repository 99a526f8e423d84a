"""Large stack arrays lie in scratch memory, so that any thread's stack will do."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from paddlish.jit.call import BoundKernel
from paddlish.jit.language import BlockSize, inline, kernel, stack_array, subroutine
from tests.jit.frames import large_frames

COUNT = 100_001
LARGE = BlockSize(COUNT)


@inline
def fill(x, value):
    for i in range(len(x)):
        x[i] = value


@subroutine
def inner_element(like, value, index):
    own = stack_array(like, LARGE)
    fill(own, value)
    return own[index]


@kernel
def nested_arrays(out, value, index):
    first, second = stack_array(out, LARGE), stack_array(out, LARGE)
    fill(first, value)
    fill(second, value + 1)
    out[2] = inner_element(out, value + 2, index)
    out[0], out[1] = first[index], second[index]


@kernel
def one_array(out, size):
    own = stack_array(out, size)
    fill(own, 1)
    out[0] = own[out[0]]


def test_arrays_of_callers_callees_and_other_threads_do_not_overlap():
    def errors(value):
        out = np.zeros(3, np.int64)
        BoundKernel(nested_arrays, out, value, value % 2 * (COUNT - 1))()
        return (out != value + np.arange(3)).sum()

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(errors, range(200))) == 0
    assert large_frames() == {}


def test_an_array_beyond_the_scratch_memory_is_refused():
    with pytest.raises(ValueError, match=r"one_array .* 16,000,000 bytes"):
        BoundKernel(one_array, np.zeros(1, np.int64), BlockSize(2_000_000))
