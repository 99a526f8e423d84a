"""The cache of compiled kernels, as separate processes see it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from paddlish.jit import cache

SCRIPT = """
import sys
import numpy as np
from paddlish.jit.call import BoundKernel
from paddlish.jit.language import kernel, lanes

@kernel
def scale(y, count):
    for j in lanes(count):
        y[j] *= {factor}

y = np.ones(3, np.float32)
status = BoundKernel(scale, y, {count}).unchecked()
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


def test_an_edited_compiler_compiles_again_and_a_process_from_before_saves_nothing(
    tmp_path, monkeypatch
):
    shutil.copytree(Path(cache.__file__).parent, tmp_path / "jit")
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "jit/cache.py"))
    monkeypatch.setenv("PADDLISH_CACHE_DIR", str(tmp_path))
    before = cache._compiler_digests()
    cache.write_cached("first", b"code")
    (tmp_path / "jit/cpu/new_pass.py").write_text("LEVEL = 2")
    cache.write_cached("second", b"code")
    assert all(cache._compiler_digests()[name] != before[name] for name in ("cpu", "cuda"))
    assert [cache.read_cached(name) for name in ("first", "second")] == [b"code", b""]
