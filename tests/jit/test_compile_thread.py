"""The compile thread ends with its jobs, and restores Python's GC and switch interval."""

import gc
import sys
import threading
import time

import pytest

from paddlish.jit.cpu.compile_thread import compile_thread


@pytest.fixture(autouse=True)
def _nothing_is_left_behind():
    def state():
        return gc.isenabled(), sys.getswitchinterval(), threading.active_count()

    before = state()
    yield
    assert state() == before


def test_jobs_run_in_order_on_another_thread():
    seen = []
    with compile_thread() as submit:
        submit(lambda: seen.append(threading.current_thread() is threading.main_thread()))
        submit(seen.extend, [1, 2])
    assert seen == [False, 1, 2]


def test_an_error_of_the_thread_is_raised_and_cancels_the_rest():
    seen = []

    def work():
        with compile_thread() as submit:
            submit(int, "a word")
            submit(seen.append, 1)

    with pytest.raises(ValueError, match="a word"):
        work()
    assert not seen


def test_an_interrupt_waits_only_for_the_running_job():
    seen, began = [], threading.Event()

    def slowly():
        began.set()
        time.sleep(0.5)
        seen.append("finished")

    def work():
        with compile_thread() as submit:
            submit(slowly)
            submit(seen.append, "begun")
            began.wait()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        work()
    assert seen == ["finished"]
