"""The compiler's second thread ends with its work, and leaves the interpreter as it was."""

import gc
import sys
import threading
import time

import pytest

from paddlish.jit.cpu.compile_thread import relay


@pytest.fixture(autouse=True)
def _nothing_is_left_behind():
    def state():
        return gc.isenabled(), sys.getswitchinterval(), threading.active_count()

    before = state()
    yield
    assert state() == before


def test_calls_are_made_in_order_on_another_thread():
    seen = []
    with relay() as hand_over:
        hand_over(lambda: seen.append(threading.current_thread() is threading.main_thread()))
        hand_over(seen.extend, [1, 2])
    assert seen == [False, 1, 2]


def test_an_error_of_the_thread_is_raised_and_drops_the_rest():
    seen = []

    def work():
        with relay() as hand_over:
            hand_over(int, "a word")
            hand_over(seen.append, 1)

    with pytest.raises(ValueError, match="a word"):
        work()
    assert not seen


def test_an_interrupt_waits_only_for_the_call_under_way():
    seen, began = [], threading.Event()

    def slowly():
        began.set()
        time.sleep(0.5)
        seen.append("finished")

    def work():
        with relay() as hand_over:
            hand_over(slowly)
            hand_over(seen.append, "begun")
            began.wait()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        work()
    assert seen == ["finished"]
