"""Deterministic prefetching on a background thread.

Providers share module state and the global RNGs. So all of them run on one thread, a step at a
time, and only the consumer queues steps: their order never depends on timing.
"""

import random
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import closing
from functools import partial
from itertools import islice
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import numpy as np

from paddlish.data.chunks import BatchGroup, BatchGroups
from paddlish.jit.gil import limit_switch_interval

T = TypeVar("T")

_SWITCH_INTERVAL = 2e-4
"""Seconds. At Python's default, the trainer would wait 5 ms for the GIL after every native call."""
_CLOSE_TIMEOUT = 1.0
"""Seconds. A provider that is stuck, say on a pipe, must not hold up the end of a run."""
_POLL_INTERVAL = 0.2
"""Seconds. A signal that comes just as a wait begins does not end it."""


class _TaskThread:
    """Runs submitted steps in order. It is a daemon, for the same reason as `_CLOSE_TIMEOUT`."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._steps: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._start_lock = threading.Lock()

    def submit(self, step: Callable[[], T]) -> Future[T]:
        with self._start_lock:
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
_PROVIDER_THREAD = _TaskThread("provider")
_SPILL_THREAD = _TaskThread("spill")
"""Reads samples back from disk, while the provider thread partitions the next pass."""


def wait_for(step: Future[T]) -> T:
    """`step.result()`, but polling, so that signals are handled promptly."""
    while not step.done():
        wait([step], _POLL_INTERVAL)
    return step.result()


class _CancelledError(Exception):
    """Unwinds a step whose result nobody waits for any more."""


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


class Prefetcher(Generic[T]):
    """Runs a generator on the provider thread, `ahead` items ahead of its consumer.

    The generator finds `random` and `numpy.random` seeded with `seed`, and has them to itself.
    """

    def __init__(
        self, produce: Callable[["Prefetcher[T]"], Generator[T, None, None]], seed: int, ahead: int
    ) -> None:
        self._closed = False
        self._items = produce(self)
        self.rng_state = RngState(seed, seed)
        self._pending = deque(_PROVIDER_THREAD.submit(self._step) for _ in range(ahead))

    def __iter__(self) -> Iterator[T]:
        return self

    def __next__(self) -> T:
        item = wait_for(self._pending.popleft())
        if item is None:
            self._closed = True
            raise StopIteration
        self._pending.append(_PROVIDER_THREAD.submit(self._step))
        return item

    def while_open(self, items: Iterable[Any]) -> Iterator[Any]:
        """Pass `items` on inside a long step, so that `close` can cut the step short."""
        return map(self._unless_closed, items)  # A loop would hold each item until it has the next.

    def _unless_closed(self, item: Any) -> Any:
        if self._closed:
            raise _CancelledError
        return item

    def close(self) -> None:
        """Stop early, and give the generator the chance to clean up."""
        was_open, self._closed = not self._closed, True
        self._pending.clear()
        if was_open and not sys.is_finalizing():
            wait([_PROVIDER_THREAD.submit(self._items.close)], _CLOSE_TIMEOUT)

    def _step(self) -> T | None:
        if self._closed:
            return None
        with limit_switch_interval(_SWITCH_INTERVAL), self.rng_state:
            return next(self._items, None)


def after_first_batch(groups: Iterator[BatchGroup], action: Callable[[], object]) -> BatchGroups:
    """The first of `groups`, with `action` done once its first batch has been used."""
    for first in islice(groups, 1):
        yield first.between(0, 1)
        action()
        if len(first) > 1:
            yield first.between(1, len(first))


def prefetch_from_disk(groups: Iterator[BatchGroup]) -> BatchGroups:
    """Read each batch group from disk while the one before it trains."""
    pending = []

    def load() -> None:
        pending.append(_SPILL_THREAD.submit(partial(next, groups, None)))

    load()
    while (group := wait_for(pending.pop())) is not None:
        # The engine holds the previous group until it is given a batch of this one.
        yield from after_first_batch(iter([group]), load)


def single_result(prefetcher: Prefetcher[T]) -> T:
    with closing(prefetcher):
        (result,) = prefetcher
    return result
