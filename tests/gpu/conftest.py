from importlib import import_module
from importlib.util import find_spec

import pytest


def pytest_pycollect_makemodule():
    if find_spec("numba_cuda") is None:
        pytest.skip("numba-cuda is not installed")


@pytest.fixture
def any_gpu(request):
    """Let `--use_gpu=true` find a GPU, real or simulated."""
    from tests.gpu.devices import has_real_gpu

    if not has_real_gpu():
        request.getfixturevalue("simulator")


@pytest.fixture
def simulator(monkeypatch):
    # If it were first imported under this variable, it could never compile for a real GPU.
    import_module("paddlish.jit.cuda.numba_cuda")
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
