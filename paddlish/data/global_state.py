"""The lock on what configs and providers share: imports, the working directory and the global RNGs.

A call that runs a config holds the lock until it returns, so calls on other threads wait. Users'
code may make such a call from inside another, so the lock has a stack of holders. These may go on
top of the stack:

- the thread that is already there;
- a step of that call's own providers, which gives way when the call needs the state itself;
- a call on any thread, once the holder on top has stood waiting for another thread. It may be
  waiting for this very one, as a provider does that loads a model in a thread pool.
"""

import os
import random
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from itertools import dropwhile
from types import FrameType
from typing import TypeVar

import numpy as np

from paddlish.data.task_thread import TaskThread

T = TypeVar("T")

_POLL_SECONDS = 0.1
_THREAD_WAIT_SECONDS = 1.0
"""After this long in one wait for another thread, a holder counts as blocked."""
_OTHER_WAIT_SECONDS = 10.0
"""The same at any one instruction, between a provider and a callback: one may poll the other."""
_WAITING_MODULES = {"threading", "asyncio.base_events"}


class RngState:
    """A private state of `random` and `numpy.random`, which is swapped in inside `with`."""

    def __init__(self, python_seed: int, numpy_seed: int | list[int]) -> None:
        self._seeded = self._states = (
            random.Random(python_seed).getstate(),
            np.random.RandomState(numpy_seed).get_state(),
        )

    def __enter__(self) -> None:
        random.setstate(self._states[0])
        np.random.set_state(self._states[1])

    def __exit__(self, *_: object) -> None:
        self._states = random.getstate(), np.random.get_state()

    @property
    def is_used(self) -> bool:
        (python, numpy), (python_seeded, numpy_seeded) = self._states, self._seeded
        return python != python_seeded or not all(map(np.array_equal, numpy, numpy_seeded))


class _Holder:
    def __init__(self, scope: "Scope | None" = None) -> None:
        self.scope = scope
        self.thread = threading.get_ident()
        self._position: tuple[FrameType, int] | None = None
        self._since = 0.0

    def is_blocked(self, *, anywhere: bool) -> bool:
        """Whether its thread has stood in a wait for another thread, or else `anywhere`."""
        if (frame := sys._current_frames().get(self.thread)) is None:
            return True
        if (frame, frame.f_lasti) != self._position:
            self._position, self._since = (frame, frame.f_lasti), time.monotonic()
        seconds = time.monotonic() - self._since
        if _WAITING_MODULES & {x.f_globals.get("__name__") for x in (frame, frame.f_back) if x}:
            return seconds > _THREAD_WAIT_SECONDS
        return anywhere and seconds > _OTHER_WAIT_SECONDS


class _Step(_Holder):
    """A step of one of the providers of `scope`."""


class _Callback(_Holder):
    """The user's callback, called by `scope`."""


class Scope(_Holder):
    """One call that runs a config. With threads of its own, it can run inside a provider."""

    def __init__(self) -> None:
        super().__init__()
        self.provider_thread = TaskThread("provider")
        self.spill_thread = TaskThread("spill")
        """Reads samples back from disk, while the provider thread partitions the next pass."""
        self.is_waiting = False
        """Whether the call is waiting for a step of its providers to give way."""
        self.uses_rng = False
        """Whether one of its providers has been seen to draw from the global RNGs."""

    def close(self) -> None:
        self.provider_thread.close()
        self.spill_thread.close()


class _StackLock:
    def __init__(self) -> None:
        self._holders: list[_Holder] = []
        self._changed = threading.Condition()
        self._default_scope = Scope()

    def current_scope(self) -> Scope:
        with self._changed:
            mine = (x for x in reversed(self._holders) if x.thread == threading.get_ident())
            return next((x for x in mine if isinstance(x, Scope)), self._default_scope)

    @contextmanager
    def held(self, holder: _Holder, state: AbstractContextManager[object]) -> Iterator[None]:
        """Hold the lock inside `state`, which is left only once the calls above have ended."""
        try:
            below = self._acquire(holder)
            # A callback that overtakes a blocked step leaves the RNGs to it, as it may wake.
            overtakes = isinstance(holder, _Callback) and isinstance(below, _Step)
            with nullcontext() if overtakes else state:
                try:
                    yield
                finally:
                    self._wait_until(lambda: not self._has_scope_above(holder))
        finally:
            with self._changed:
                # A step that is stuck, say on a pipe, goes with its scope.
                self._holders = [x for x in self._holders if holder not in (x, x.scope)]
                self._changed.notify_all()

    def _acquire(self, holder: _Holder) -> _Holder | None:
        """Returns the holder that was on top."""
        with self._changed:
            caller = self.current_scope()
            caller.is_waiting = caller in self._holders
            try:
                self._wait_until(lambda: self._admits(holder, caller))
            finally:
                caller.is_waiting = False
            below = self._holders[-1] if self._holders else None
            self._holders.append(holder)
            return below

    def _admits(self, holder: _Holder, caller: Scope) -> bool:
        if not self._holders or (top := self._holders[-1]).thread == holder.thread:
            return True
        if not isinstance(holder, _Step):
            return top.is_blocked(anywhere=top.scope is caller)
        if top is holder.scope:
            return not top.is_waiting
        return top.scope is holder.scope and top.is_blocked(anywhere=True)

    def _has_scope_above(self, holder: _Holder) -> bool:
        from_holder = dropwhile(lambda x: x is not holder, self._holders)
        return any(isinstance(x, Scope) and x is not holder for x in from_holder)

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        with self._changed:
            while not condition():
                self._changed.wait(_POLL_SECONDS)

    def reset(self) -> None:
        """For a forked child, in which the holders' threads do not exist."""
        self._holders, self._changed, self._default_scope = [], threading.Condition(), Scope()


_LOCK = _StackLock()
os.register_at_fork(after_in_child=_LOCK.reset)


def current_scope() -> Scope:
    """The innermost scope that this thread has entered, or else one for the whole process."""
    return _LOCK.current_scope()


@contextmanager
def new_scope(state: AbstractContextManager[object]) -> Iterator[None]:
    """Hold the lock for a call that runs a config, inside `state`."""
    with closing(Scope()) as scope, _LOCK.held(scope, state):
        yield


@contextmanager
def provider_step(scope: Scope, rng_state: RngState) -> Iterator[None]:
    """Hold the lock on the provider thread of `scope`."""
    with _LOCK.held(_Step(scope), rng_state):
        yield
    scope.uses_rng = scope.uses_rng or rng_state.is_used


def with_private_rng(callback: Callable[[T], object], seed: int) -> Callable[[T], object]:
    """`callback`, kept from drawing the numbers of a provider that is reading ahead."""
    rng_state = RngState(seed, seed)

    def call(argument: T) -> object:
        scope = current_scope()
        with _LOCK.held(_Callback(scope), rng_state) if scope.uses_rng else nullcontext():
            return callback(argument)

    return call
