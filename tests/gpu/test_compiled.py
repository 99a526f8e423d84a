"""Every kernel compiles for real GPUs, and its PTX gives the CPU's results."""

import gc
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from tests.gpu import compiled, zoo

pytestmark = pytest.mark.long_file


@pytest.fixture(scope="module")
def compiler():
    """One process for all models, which have most of their kernels in common."""
    spawn, seldom = multiprocessing.get_context("spawn"), (100_000,)
    with (
        pytest.MonkeyPatch.context() as patch,
        ProcessPoolExecutor(1, spawn, gc.set_threshold, seldom) as process,
    ):
        patch.delenv("NUMBA_ENABLE_CUDASIM", raising=False)
        yield process


def test_the_ptx_for_sm_80_gives_the_cpus_results(compiler):
    compiler.submit(compiled.check_model, "sparse_updates", compiled.compiled_for_sm_80).result()


@pytest.mark.parametrize("name", zoo.MODELS)
def test_kernels_compile_for_sm_80_and_sm_90_and_give_the_cpus_results(name, compiler):
    compiler.submit(compiled.check_model, name, compiled.compiled_for_both).result()
