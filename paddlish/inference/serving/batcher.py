"""Dynamic batching: the requests that are waiting run as one batch, and none waits for company."""

import asyncio
import time
from collections import deque
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import lru_cache, partial
from typing import Any, NamedTuple

from paddlish.errors import DataError, PaddlishError
from paddlish.inference.api import TrainedModel
from paddlish.inference.serving.requests import PredictOptions

_MAX_INLINE_SECONDS = 0.005
"""A batch that should take no longer runs on the event loop, which saves two thread switches."""
_LAYER_CHOICES_KEPT, _TIMINGS_KEPT = 8, 64
"""Clients choose the options, so what is kept for each choice has a limit."""

Results = list[dict[str, Any]]


class _Request(NamedTuple):
    samples: list[Any]
    options: PredictOptions
    size: int
    """In bytes, from which its time is estimated."""
    answer: "asyncio.Future[Results]"


class Batcher:
    """Runs one batch at a time. Make it and call it on the event loop."""

    def __init__(self, model: TrainedModel, max_batch_size: int) -> None:
        self._max_batch_size = max_batch_size
        # A model keeps a program for each choice of layers. Its copies share only the parameters.
        self._model_for = lru_cache(_LAYER_CHOICES_KEPT)(lambda x: copy(model) if x else model)
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "paddlish-serve")
        self._queue: deque[_Request] = deque()
        self._is_busy = False
        self._seconds_per_byte: dict[PredictOptions, float] = {}
        self.waiting = 0
        """The requests that have no answer yet."""

    def submit(
        self, samples: list[Any], options: PredictOptions, size: int
    ) -> "asyncio.Future[Results]":
        answer = self._loop.create_future()
        self._queue.append(_Request(samples, options, size, answer))
        self.waiting += 1
        if not self._is_busy:
            self._is_busy = True
            self._loop.call_soon(self._start)  # After the requests that arrived with this one.
        return answer

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    def _start(self) -> None:
        batch, seconds = self._take_batch()
        if seconds <= _MAX_INLINE_SECONDS:
            self._finish(self._run(batch))
        else:  # Meanwhile the loop reads requests, refuses them, and answers /health.
            running = self._loop.run_in_executor(self._thread, self._run, batch)
            running.add_done_callback(lambda done: self._finish(done.result()))

    def _take_batch(self) -> tuple[list[_Request], float]:
        """The oldest requests, and how long they may take. New options may need the compiler."""
        queue, batch, count, seconds = self._queue, list[_Request](), 0, 0.0
        while queue and (not batch or count + len(queue[0].samples) <= self._max_batch_size):
            batch.append(request := queue.popleft())
            count += len(request.samples)
            seconds += request.size * self._seconds_per_byte.get(request.options, 1.0)
        return batch, seconds

    def _finish(self, outcomes: list[tuple[_Request, Results | Exception]]) -> None:
        self.waiting -= len(outcomes)
        for request, outcome in outcomes:
            if request.answer.cancelled():
                continue
            if isinstance(outcome, Exception):
                request.answer.set_exception(outcome)
            else:
                request.answer.set_result(outcome)
        self._is_busy = bool(self._queue)
        if self._is_busy:
            self._loop.call_soon(self._start)

    def _run(self, batch: list[_Request]) -> list[tuple[_Request, Results | Exception]]:
        groups: dict[Hashable, list[_Request]] = {}
        for request in batch:
            groups.setdefault((request.options, self._form(request)), []).append(request)
        outcomes: list[tuple[_Request, Results | Exception]] = []
        for group in groups.values():
            outcomes += zip(group, self._predict(group), strict=True)
        return outcomes

    def _form(self, request: _Request) -> Hashable:
        """Equal for requests that are read together just as each is alone.

        `predict` infers from all its samples which columns there are, and whether they are raw.
        """
        samples, options = request.samples, request.options
        try:
            (form,) = set(map(_structure, samples))
            if form is str:
                return form
            model = self._model_for(options.layers)
            return form, model.is_raw(samples, options.layers, options.raw)
        except Exception:  # It runs alone, and any error in it comes again then.
            return object()

    def _predict(self, group: list[_Request]) -> list[Results | Exception]:
        """A group that fails is halved, until each error is with the request that caused it."""
        options, started = group[0].options, time.perf_counter()
        predict: Any = partial(self._model_for(options.layers).predict, **options._asdict())
        try:
            if len(group) == 1:
                _check_each_structure(predict, group[0].samples)
            results = predict([sample for request in group for sample in request.samples])
        except Exception as error:
            if len(group) == 1:
                # A traceback would keep the samples alive until the next garbage collection.
                return [error.with_traceback(None) if isinstance(error, PaddlishError) else error]
        else:
            if len(self._seconds_per_byte) >= _TIMINGS_KEPT:
                self._seconds_per_byte.clear()
            size = sum(request.size for request in group)
            self._seconds_per_byte[options] = (time.perf_counter() - started) / size
            end = 0
            return [results[end : (end := end + len(request.samples))] for request in group]
        half = len(group) // 2
        return self._predict(group[:half]) + self._predict(group[half:])


def _check_each_structure(predict: Any, samples: list[Any]) -> None:
    """Beside a sample that has a column, one that lacks it would count as having a blank."""
    numbers = {_structure(x): i for i, x in enumerate(samples)} if len(samples) > 1 else {}
    for number in numbers.values() if len(numbers) > 1 else ():
        try:
            predict([samples[number]])
        except DataError as error:
            raise DataError(f"samples[{number}], read alone: {error}") from None


def _structure(sample: Any) -> Any:
    """A dict's keys, with those of any dict in it; or else its type."""
    if type(sample) is not dict:
        return type(sample)
    if dict not in map(type, sample.values()):
        return frozenset(sample)
    return frozenset((key, type(x) is dict and _structure(x)) for key, x in sample.items())
