"""SIGINT and SIGTERM, held back until the run is at a point from which it can be saved."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar

from paddlish.training.process_group import ALONE, Team

_T = TypeVar("_T")

SIGNALLED = 128
"""Shells report an end by signal as this plus the signal's number."""
_ECHO_SECONDS = 1.0
"""A launcher may pass on a Ctrl-C that has already arrived. One this soon is not the user's."""


class Stopped(KeyboardInterrupt):
    """The run was asked to stop, and has done so between two batches."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number

    def __reduce__(self) -> tuple[Any, ...]:
        return Stopped, (self.number,)


class StopSignals:
    """Inside its `with` block a signal is only noted, unless the run is waiting for data."""

    def __init__(self, on_signal: Callable[[], None], team: Team = ALONE) -> None:
        """The members of a `team` stop together, at the first `check` after any has a signal."""
        self._on_signal, self._team = on_signal, team
        self._process = os.getpid()
        self._usual: dict[int, Any] = {}
        self._number, self._since = 0, 0.0
        self._waiting = False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._usual[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        self._restore()

    def check(self) -> None:
        if number := max(self._team.share(self._number)):
            raise Stopped(number)

    def watching(self, items: Iterable[_T]) -> Iterator[_T]:
        """Pass `items` on, with a `check` before each is fetched."""
        self.check()
        for item in items:
            yield item
            self.check()

    def awaiting(self, items: Iterator[_T]) -> Iterator[_T]:
        """Pass `items` on. A signal ends the wait for the next, which a provider may make long."""
        while True:
            try:
                self._waiting = True
                self._give_up_waiting()
                item = next(items, None)
                self._waiting = False
            except Stopped as stop:
                self._team.interrupt(stop)
                raise
            finally:
                self._waiting = False
            if item is None:
                return
            yield item

    def _give_up_waiting(self) -> None:
        if self._waiting and self._number:
            self._waiting = False
            raise Stopped(self._number)

    def _note(self, number: int, _: object) -> None:
        if os.getpid() != self._process:  # A provider's forked worker must still die when told.
            self._restore()
            signal.raise_signal(number)
        elif not self._number:
            self._number, self._since = number, time.monotonic()
            self._on_signal()
            self._give_up_waiting()
        elif number == signal.SIGINT and time.monotonic() - self._since > _ECHO_SECONDS:
            raise KeyboardInterrupt

    def _restore(self) -> None:
        for number, handler in self._usual.items():
            signal.signal(number, handler)
