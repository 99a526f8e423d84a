from importlib import import_module
from importlib.util import find_spec

import pytest


def pytest_pycollect_makemodule():
    if find_spec("numba_cuda") is None:
        pytest.skip("numba-cuda is not installed")


@pytest.fixture
def any_card(request):
    """Let `--use_gpu=true` find a card."""
    from tests.gpu.cards import has_real_card

    if not has_real_card():
        request.getfixturevalue("simulator")


@pytest.fixture
def simulator(monkeypatch):
    # If it were first imported under this variable, it could never compile for a real card.
    import_module("paddlish.jit.cuda.numba_cuda")
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
