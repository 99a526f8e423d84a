"""Shortens the GIL's switch interval, which a thread may wait after each native call."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _SwitchInterval:
    """The interval is process-wide, and the contexts that shorten it may exit in any order."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.limits: list[tuple[int, float]] = []
        """The thread and the seconds of each active context."""
        self._hosts = self._ours = sys.getswitchinterval()

    def update(self) -> None:
        if (current := sys.getswitchinterval()) != self._ours:
            self._hosts = current
        wanted = min([self._hosts, *(seconds for _, seconds in self.limits)])
        sys.setswitchinterval(wanted + 5e-7)  # Python rounds down to a microsecond.
        self._ours = sys.getswitchinterval()

    def after_fork(self) -> None:
        """The contexts of the parent's other threads will never exit."""
        self.lock = threading.RLock()
        self.limits = [limit for limit in self.limits if limit[0] == threading.get_ident()]
        self.update()


_interval = _SwitchInterval()
os.register_at_fork(after_in_child=_interval.after_fork)


@contextmanager
def limit_switch_interval(seconds: float) -> Iterator[None]:
    """Within the context, the switch interval is at most `seconds`."""
    limit = threading.get_ident(), seconds
    with _interval.lock:
        _interval.limits.append(limit)
        _interval.update()
    try:
        yield
    finally:
        with _interval.lock:
            _interval.limits.remove(limit)
            _interval.update()
