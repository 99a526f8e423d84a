import gc
import signal

import pytest

from tests.jit.frames import large_frames
from tests.scratch_project import Project


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would the processes that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """A long file that started late would leave the other workers idle.

    The rest keep their order, so that a folder's files follow each other and share its fixtures.
    """
    items.sort(key=lambda item: not item.get_closest_marker("long_file"))


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would walk through all the tests and their imports.


@pytest.fixture(scope="session", autouse=True)
def _no_kernel_that_a_test_ran_needs_a_large_stack():
    yield
    assert large_frames() == {}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
