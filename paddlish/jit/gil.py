"""How long a thread that returns from a native call may have to wait for the GIL."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# There is one interval for the process, and those who shorten it may finish in any order.
_lock = threading.Lock()
_wishes: list[float] = []
"""The process's own interval, and then those that are wanted now."""


@contextmanager
def switching_within(seconds: float) -> Iterator[None]:
    with _lock:
        if len(_wishes) < 2:
            _wishes[:] = [sys.getswitchinterval()]
        _wishes.append(seconds)
        sys.setswitchinterval(min(_wishes))
    try:
        yield
    finally:
        with _lock:
            del _wishes[_wishes.index(seconds, 1)]
            sys.setswitchinterval(min(_wishes))
