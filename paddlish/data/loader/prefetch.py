"""Deterministic prefetching on a background thread.

Providers share module state and the global RNGs. So a job's providers run on one thread, a step at
a time, and only the consumer queues steps: their order never depends on timing.
"""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from typing import Any, Generic, TypeVar

from paddlish.data.chunks import BatchGroup, BatchGroups
from paddlish.data.global_state import RngState, current_scope, provider_step
from paddlish.jit.gil import limit_switch_interval

T = TypeVar("T")

_SWITCH_INTERVAL = 2e-4
"""Seconds. At Python's default, the trainer would wait 5 ms for the GIL after every native call."""
_CLOSE_TIMEOUT = 1.0
"""Seconds. A provider that is stuck, say on a pipe, must not hold up the end of a run."""
_POLL_INTERVAL = 0.2
"""Seconds. A signal that comes just as a wait begins does not end it."""


def wait_for(step: Future[T]) -> T:
    """`step.result()`, but polling, so that signals are handled promptly."""
    while not step.done():
        wait([step], _POLL_INTERVAL)
    return step.result()


class _CancelledError(Exception):
    """Unwinds a step whose result nobody waits for any more."""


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
        self._scope, self._held = current_scope(), ExitStack()
        self._thread = self._scope.provider_thread
        self._pending = deque(self._thread.submit(self._step) for _ in range(ahead))

    def __iter__(self) -> Iterator[T]:
        return self

    def __next__(self) -> T:
        item = wait_for(self._pending.popleft())
        if item is None:
            self._closed = True
            raise StopIteration
        self._pending.append(self._thread.submit(self._step))
        return item

    def while_open(self, items: Iterable[Any]) -> Iterator[Any]:
        """Pass `items` on inside a long step, which can then be cut short, or paused."""
        return map(self._pass_on, items)  # A loop would hold each item until it has the next.

    def _pass_on(self, item: Any) -> Any:
        if self._scope.is_waiting:
            self._held.close()
            self._acquire()
        if self._closed:
            raise _CancelledError
        return item

    def close(self) -> None:
        """Stop early, and give the generator the chance to clean up."""
        was_open, self._closed = not self._closed, True
        self._pending.clear()
        if was_open and not sys.is_finalizing():
            wait([self._thread.submit(self._clean_up)], _CLOSE_TIMEOUT)

    def _step(self) -> T | None:
        if self._closed:
            return None
        with limit_switch_interval(_SWITCH_INTERVAL), self._acquire():
            return next(self._items, None)

    def _clean_up(self) -> None:
        with self._acquire():
            self._items.close()

    def _acquire(self) -> ExitStack:
        self._held.enter_context(provider_step(self._scope, self.rng_state))
        return self._held


def after_first_batch(groups: Iterator[BatchGroup], action: Callable[[], object]) -> BatchGroups:
    """The first of `groups`, with `action` done once its first batch has been used."""
    for first in islice(groups, 1):
        yield first.between(0, 1)
        action()
        if len(first) > 1:
            yield first.between(1, len(first))


def prefetch_from_disk(groups: Iterator[BatchGroup]) -> BatchGroups:
    """Read each batch group from disk while the one before it trains."""
    thread, pending = current_scope().spill_thread, []

    def load() -> None:
        pending.append(thread.submit(partial(next, groups, None)))

    load()
    while (group := wait_for(pending.pop())) is not None:
        # The engine holds the previous group until it is given a batch of this one.
        yield from after_first_batch(iter([group]), load)


def single_result(prefetcher: Prefetcher[T]) -> T:
    with closing(prefetcher):
        (result,) = prefetcher
    return result
