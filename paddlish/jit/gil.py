"""Shortens the GIL's switch interval, which a thread may wait after each native call."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# The interval is process-wide, and the contexts that shorten it may exit in any order.
_lock = threading.Lock()
_intervals: list[float] = []
"""The original interval, followed by those of the active contexts."""


@contextmanager
def limit_switch_interval(seconds: float) -> Iterator[None]:
    """Within the context, the switch interval is at most `seconds`."""
    with _lock:
        if len(_intervals) < 2:
            _intervals[:] = [sys.getswitchinterval()]
        _intervals.append(seconds)
        sys.setswitchinterval(min(_intervals))
    try:
        yield
    finally:
        with _lock:
            del _intervals[_intervals.index(seconds, 1)]
            sys.setswitchinterval(min(_intervals))
