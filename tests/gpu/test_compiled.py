"""Every kernel compiles for real GPUs, and its PTX gives the CPU's results."""

import gc
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor

import pytest

from paddlish.jit.cuda import binaries
from paddlish.jit.cuda.retarget import BLOCK_THREADS, WARP
from tests.gpu import compiled, zoo
from tests.gpu.ptx import PtxDevice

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
    compiler.submit(compiled.check_model, "sparse_updates", compiled.SM_80).result()


@pytest.mark.parametrize("name", zoo.MODELS)
def test_kernels_compile_for_sm_80_and_sm_90_and_give_the_cpus_results(name, compiler):
    compiler.submit(compiled.check_model, name).result()


@pytest.mark.parametrize(("multiprocessors", "is_stepwise"), [(132, False), (1, True)])
def test_a_recurrence_is_one_launch_unless_it_fills_the_gpu(compiler, multiprocessors, is_stepwise):
    job = compiler.submit(compiled.check_model, "recurrences", multiprocessors=multiprocessors)
    names = {name for name, _ in job.result()}
    assert "paddlish_run_recurrence" in names
    assert ("paddlish_lstm_cell" in names) == is_stepwise


def test_a_batch_with_more_rows_than_the_gpu_has_warps(compiler):
    grids = compiler.submit(compiled.check_model, "large_batch").result()
    assert max(blocks for _, (blocks, _, _) in grids) * BLOCK_THREADS >= 132 * 48 * WARP


# Failures of the tools, as a user of the command meets them.


def newer_ptx(ptx, capability):
    """What a linker makes of a newer compiler's output."""
    return compiled.assemble_and_keep(re.sub(r"\.version \S+", ".version 9.9", ptx), capability)


def not_found(variant, capability):
    raise ImportError("libnvvm.so is not there\n" + "a long log\n" * 500)


def only_for_softmax(variant, capability):
    is_softmax = "softmax" in variant.signature.kernel.__name__
    return (not_found if is_softmax else compiled.checked_ptx)(variant, capability)


def train(project, fault, *flags, status=0):
    device = PtxDevice((99, 0) if fault == "capability" else compiled.SM_90)
    with compiled.standing_in(device), pytest.MonkeyPatch.context() as patch:
        if fault == "load":
            device.cuModuleLoadData = lambda result, image: 209
        elif callable(fault):
            keys, broken = binaries.cache_keys, "softmax" if fault is only_for_softmax else ""

            def uncached(*arguments):
                return {x: key + "_broken" * (broken in key) for x, key in keys(*arguments).items()}

            patch.setattr(binaries, "cache_keys", uncached)
            patch.setattr(binaries, "assemble" if fault is newer_ptx else "ptx_of", fault)
        return project.run("--use_gpu=true", *flags, status=status)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (newer_ptx, "link for compute capability 9.0: nvJitLink 12.* Unsupported .version 9.9"),
        ("capability", "link for compute capability 99.0: nvJitLink 12.* does not know sm_990"),
        (not_found, "compile for compute capability 9.0: libnvvm.so is not there"),
        ("load", "load for compute capability 9.0: GPU 0 failed in cuModuleLoadData"),
        (only_for_softmax, "compile for compute capability 9.0: libnvvm.so is not there"),
    ],
)
def test_a_kernel_that_cannot_be_built_is_a_short_error_or_runs_on_the_cpu(
    fault, message, compiler, project
):
    error = compiler.submit(train, project, fault, status=1).result().splitlines()[-1]
    assert re.search(rf"kernel \w+ fails to {message}.*--allow_soft_placement would", error)
    assert len(error) < 500
    log = compiler.submit(train, project, fault, "--allow_soft_placement").result()
    assert re.search(f"Running .*on the CPU, since kernel .* fails to {message}", log)
    assert ("Using GPU 0" in log) == (fault is only_for_softmax)
    project.run("--save_dir=cpu")
    expected = project.values("cpu/pass-00000")
    assert project.values("out/pass-00000") == pytest.approx(expected, rel=1e-4)


def test_a_second_run_compiles_nothing(compiler, project):
    compiler.submit(train, project, None).result()
    log = compiler.submit(train, project, None, "--save_dir=again").result()
    assert "Using GPU 0" in log
    assert "Compiling" not in log
    assert project.files("again/pass-00000") == project.files("out/pass-00000")
