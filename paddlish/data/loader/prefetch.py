"""Reading in the background, without giving up repeatable results.

Providers share module state and the global random generators. So all of them run on one thread,
a step at a time, and only the consumer queues steps: their order never depends on timing.
"""

import random
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import numpy as np

from paddlish.jit.gil import switching_within

T = TypeVar("T")

_SWITCH_INTERVAL = 2e-4
"""Seconds. At Python's default, the trainer would wait 5 ms for the GIL after every native call."""
_CLOSE_PATIENCE = 1.0
"""Seconds. A provider that is stuck, say on a pipe, must not hold up the end of a run."""
_SIGNAL_PATIENCE = 0.2
"""Seconds. A signal that comes just as a wait begins does not end it."""


class _Worker:
    """A thread that is a daemon, for the same reason as `_CLOSE_PATIENCE`."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._steps: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()

    def submit(self, step: Callable[[], T]) -> Future[T]:
        with self._starting:
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
                self._thread.start()
        future: Future[T] = Future()
        self._steps.put((step, future))
        return future

    def _serve(self) -> None:
        while True:
            self._run(*self._steps.get())

    @staticmethod
    def _run(step: Callable[[], Any], future: Future[Any]) -> None:
        try:
            result = step()
        except BaseException as error:  # the consumer raises it
            future.set_exception(error)
        else:
            future.set_result(result)


# There is one for the process, like the state that it guards.
_WORKER = _Worker("provider")
LOADER = _Worker("spill")
"""Reads samples back from the disk, while the providers' thread deals the next pass."""


def patiently(step: Future[T]) -> T:
    while not step.done():
        wait([step], _SIGNAL_PATIENCE)
    return step.result()


class _AbandonedError(Exception):
    """Unwinds a step whose result nobody waits for any more."""


class Generators:
    """The state of `random` and `numpy.random`, for a provider to have to itself."""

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
    def are_used(self) -> bool:
        (python, numpy), (python_seeded, numpy_seeded) = self._states, self._seeded
        return python != python_seeded or not all(map(np.array_equal, numpy, numpy_seeded))


class Reading(Generic[T]):
    """Runs a generator on the providers' thread, `ahead` items ahead of its consumer.

    The generator finds `random` and `numpy.random` seeded with `seed`, and has them to itself.
    """

    def __init__(
        self, produce: Callable[["Reading[T]"], Generator[T, None, None]], seed: int, ahead: int
    ) -> None:
        self._closed = False
        self._items = produce(self)
        self.generators = Generators(seed, seed)
        self._pending = deque(_WORKER.submit(self._step) for _ in range(ahead))

    def __iter__(self) -> Iterator[T]:
        return self

    def __next__(self) -> T:
        item = patiently(self._pending.popleft())
        if item is None:
            self._closed = True
            raise StopIteration
        self._pending.append(_WORKER.submit(self._step))
        return item

    def while_open(self, items: Iterable[Any]) -> Iterator[Any]:
        """Pass `items` on inside a long step, so that `close` can cut the step short."""
        return map(self._unless_closed, items)  # A loop would hold each item until it has the next.

    def _unless_closed(self, item: Any) -> Any:
        if self._closed:
            raise _AbandonedError
        return item

    def close(self) -> None:
        """Stop early, and give the generator the chance to clean up."""
        was_open, self._closed = not self._closed, True
        self._pending.clear()
        if was_open and not sys.is_finalizing():
            wait([_WORKER.submit(self._items.close)], _CLOSE_PATIENCE)

    def _step(self) -> T | None:
        if self._closed:
            return None
        with switching_within(_SWITCH_INTERVAL), self.generators:
            return next(self._items, None)
