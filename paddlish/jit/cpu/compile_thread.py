"""A background thread, on which LLVM compiles while Numba, which needs the GIL, translates more."""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue

from paddlish.jit.gil import limit_switch_interval

_SWITCH_SECONDS = 1e-4
"""The thread waits this long for the GIL after each of its many calls. The default is 5 ms."""


@contextmanager
def compile_thread() -> Iterator[Callable[..., None]]:
    """Yield `submit(function, *arguments)`. Jobs run in order; any error cancels the rest."""
    jobs: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
    errors: list[BaseException] = []

    def work() -> None:
        try:
            while (job := jobs.get()) and not errors:
                job()
        except Exception as error:
            errors.append(error)

    def finish() -> None:
        jobs.put(None)
        thread.join()

    thread = threading.Thread(target=work, name="paddlish compiler")
    with limit_switch_interval(_SWITCH_SECONDS), _gc_disabled():
        thread.start()
        try:
            yield lambda function, *arguments: jobs.put(partial(function, *arguments))
            finish()
        except BaseException as error:
            errors.append(error)
            finish()
            raise
    if errors:
        raise errors[0]


@contextmanager
def _gc_disabled() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
