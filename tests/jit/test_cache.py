"""The cache of compiled kernels, as separate processes see it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import sys
import numpy as np
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import Call
from paddlish.jit import cache
from paddlish.jit.intrinsics import ENTRY
from paddlish.jit.language import kernel, lanes

@kernel
def scale(y, count):
    for j in lanes(count):
        y[j] *= {factor}

y = np.ones(3, np.float32)
call = Call(scale, [View.of(y), {count}], "")
words = np.array(call.words())
status = ENTRY(cache.addresses([call.signature()])[call.signature()])(words.ctypes.data, 0, 1)
print(status, y.sum(), "numba" in sys.modules)
"""


@pytest.fixture
def launch(tmp_path):
    def launch(factor=2, count=3, **variables):
        script = tmp_path / "script.py"
        script.write_text(SCRIPT.format(factor=factor, count=count))
        env = {
            **os.environ,
            "PADDLISH_CACHE_DIR": str(tmp_path / "cache"),
            "PYTHONPATH": str(Path(__file__).parents[2]),
            **variables,
        }
        done = subprocess.run(
            [sys.executable, script], env=env, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    return launch


def test_a_warm_start_needs_no_numba_and_an_edit_is_noticed(launch):
    assert launch() == ["0", "6.0", "True"]
    assert launch() == ["0", "6.0", "False"]
    assert launch(factor=3) == ["0", "9.0", "True"]


def test_corrupt_code_is_compiled_again(launch, tmp_path):
    launch()
    (code,) = (tmp_path / "cache").glob("*.o")
    code.write_bytes(code.read_bytes()[:100])
    assert launch() == ["0", "6.0", "True"]


def test_kernels_run_when_the_cache_cannot_be_written(launch, tmp_path):
    (tmp_path / "cache").write_text("a file in the way")
    assert launch() == ["0", "6.0", "True"]


def test_a_generic_processor(launch):
    assert launch(NUMBA_CPU_NAME="generic")[:2] == ["0", "6.0"]


def test_bounds_checks_stop_a_kernel(launch):
    assert launch(count=4, NUMBA_BOUNDSCHECK="1")[:2] == ["-1", "3.0"]
