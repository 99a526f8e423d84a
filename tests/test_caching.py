"""A cached property is computed once, and under no lock."""

import threading
from dataclasses import dataclass

from paddlish.caching import cached_property


@dataclass(frozen=True)
class Lazy:
    compute: object

    @cached_property
    def value(self):
        return self.compute()


def test_the_value_is_kept():
    lazy = Lazy(object)
    assert lazy.value is lazy.value


def test_one_instance_does_not_wait_for_another():
    began, finished = threading.Event(), threading.Event()
    slow = Lazy(lambda: began.set() or finished.wait(5))
    thread = threading.Thread(target=lambda: slow.value)
    thread.start()
    began.wait()
    assert Lazy(int).value == 0
    finished.set()
    thread.join()
    assert slow.value
