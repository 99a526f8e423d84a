"""A thread that runs submitted functions in order."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class TaskThread:
    """Unlike a `ThreadPoolExecutor`'s, it is a daemon: a stuck provider must not hold up exit."""

    def __init__(self, name: str) -> None:
        self._steps: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._start_lock = threading.Lock()

    def submit(self, step: Callable[[], T]) -> Future[T]:
        with self._start_lock:
            if self._thread.ident is None:
                self._thread.start()
        future: Future[T] = Future()
        self._steps.put((step, future))
        return future

    def close(self) -> None:
        """The thread ends after the steps that it has been given."""
        self._steps.put(None)

    def _serve(self) -> None:
        while task := self._steps.get():
            self._run(*task)
            del task  # Or its result would stay alive until the next.

    @staticmethod
    def _run(step: Callable[[], Any], future: Future[Any]) -> None:
        try:
            result = step()
        except BaseException as error:  # The consumer raises it.
            future.set_exception(error)
        else:
            future.set_result(result)
