"""The compiler's threads. LLVM compiles on one while Numba, which needs the GIL, translates more.

Both recurse deeply, so neither runs on the caller's stack, which may be small.
"""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue

from paddlish.jit.gil import limit_switch_interval

_SWITCH_SECONDS = 1e-4
"""The thread waits this long for the GIL after each of its many calls. The default is 5 ms."""
_STACK_BYTES = 16 << 20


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
        _start_with_large_stack(thread)
        try:
            yield lambda function, *arguments: jobs.put(partial(function, *arguments))
            finish()
        except BaseException as error:
            errors.append(error)
            finish()
            raise
    if errors:
        raise errors[0]


def run_numba(function: Callable[..., object], *arguments: object) -> None:
    """Call a function that imports or uses Numba's compiler, and wait for it.

    Numba's registries and contexts are shared with the host program's own compiles.
    """

    def locked() -> None:
        from numba.core.compiler_lock import global_compiler_lock

        with global_compiler_lock:
            function(*arguments)

    with compile_thread() as submit:
        submit(locked)


def _start_with_large_stack(thread: threading.Thread) -> None:
    hosts_size = threading.stack_size(_STACK_BYTES)  # Python has no setting for a single thread.
    try:
        thread.start()
    finally:
        threading.stack_size(hosts_size)


@contextmanager
def _gc_disabled() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
