"""Graceful shutdown: SIGINT and SIGTERM are deferred until the run can be checkpointed."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar

from paddlish.training.process_group import SINGLE_PROCESS, ProcessGroup

_T = TypeVar("_T")

SIGNALLED = 128
"""Shells report an end by signal as this plus the signal's number."""
_DUPLICATE_SECONDS = 1.0
"""A launcher may forward a Ctrl-C that has already arrived. One this soon is a duplicate."""


class Stopped(KeyboardInterrupt):
    """The run was asked to stop, and has done so between two batches."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number

    def __reduce__(self) -> tuple[Any, ...]:
        return Stopped, (self.number,)


class StopSignals:
    """Inside its `with` block a signal is only recorded, unless the run is waiting for data."""

    def __init__(self, on_signal: Callable[[], None], group: ProcessGroup = SINGLE_PROCESS) -> None:
        """The ranks of `group` stop together, at the first `check` after any has a signal."""
        self._on_signal, self._group = on_signal, group
        self._pid = os.getpid()
        self._previous_handlers: dict[int, Any] = {}
        self._number, self._since = 0, 0.0
        self._waiting = False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._previous_handlers[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        self._restore()

    def check(self) -> None:
        if number := max(self._group.all_gather(self._number)):
            raise Stopped(number)

    def checking(self, items: Iterable[_T]) -> Iterator[_T]:
        """Yield `items`, with a `check` before each is fetched."""
        self.check()
        for item in items:
            yield item
            self.check()

    def interruptible(self, items: Iterator[_T]) -> Iterator[_T]:
        """Yield `items`. A signal interrupts the wait for the next, as a provider may be slow."""
        while True:
            try:
                self._waiting = True
                self._interrupt_wait()
                item = next(items, None)
                self._waiting = False
            except Stopped as stop:
                self._group.interrupt(stop)
                raise
            finally:
                self._waiting = False
            if item is None:
                return
            yield item

    def _interrupt_wait(self) -> None:
        if self._waiting and self._number:
            self._waiting = False
            raise Stopped(self._number)

    def _handle(self, number: int, _: object) -> None:
        if os.getpid() != self._pid:  # A provider's forked worker must still die when told.
            self._restore()
            signal.raise_signal(number)
        elif not self._number:
            self._number, self._since = number, time.monotonic()
            self._on_signal()
            self._interrupt_wait()
        elif number == signal.SIGINT and time.monotonic() - self._since > _DUPLICATE_SECONDS:
            raise KeyboardInterrupt

    def _restore(self) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)
