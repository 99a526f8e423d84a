"""The CPU executor: owns the thread pool, links tapes to compiled kernels, and runs them."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from paddlish.jit import cache
from paddlish.jit.abi import Signature, words_of
from paddlish.jit.call import BoundKernel
from paddlish.jit.intrinsics import FAULT
from paddlish.runtime import interpreter
from paddlish.runtime.buffers import View, address_of, aligned_zeros, words
from paddlish.runtime.memory_planner import allocate
from paddlish.runtime.options import EngineOptions
from paddlish.runtime.tape import Call, Label, Tape, ThreadClone

GRAIN_SIZE = 2_000_000
"""The least time, in picoseconds, that other threads must save to be worth their tasks."""

_executors: "weakref.WeakSet[Executor]" = weakref.WeakSet()


def _reset_executors() -> None:
    for executor in _executors:
        executor.after_fork()


os.register_at_fork(after_in_child=_reset_executors)


class Executor:
    """Owns the worker threads. They spin while a tape runs, and sleep in between."""

    def __init__(self, options: EngineOptions) -> None:
        self.options = options
        self._work_slots = View.of(
            aligned_zeros((options.threads, interpreter.WORK_SLOT_WORDS), np.int64)
        )
        self._workers: list[tuple[threading.Thread, threading.Lock]] = []
        self._run_lock = threading.Lock()
        self._closed = False
        _executors.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self._wake_workers()
        for thread, _ in self._workers:
            thread.join()

    def after_fork(self) -> None:
        """A child has none of the parent's threads, which may have been in the middle of a tape."""
        self._workers, self._run_lock = [], threading.Lock()
        self._work_slots.array()[:] = 0

    def link(self, tape: Tape) -> "LinkedTape":
        """Allocate the tape's buffers and compile what the cache lacks."""
        allocate(tape)
        return LinkedTape(tape, *self._prepare(tape))

    # Coherence with a GPU, which keeps its own copies of the parameters, and of the arrays given to
    # `keep_on_device`, between executions of tapes. On the CPU these methods do nothing.

    def keep_on_device(self, arrays: Iterable[NDArray[Any]]) -> None:
        """Promise to call `sync_to_host` or `acquire_for_write` before Python uses these arrays."""

    def sync_to_host(self, arrays: Iterable[NDArray[Any]] | None = None) -> None:
        """Bring these arrays, or else all, up to date for Python to read."""

    def acquire_for_write(self, arrays: Iterable[NDArray[Any]]) -> None:
        """Like `sync_to_host`, but Python may also write the arrays until a tape next runs."""

    def _prepare(self, tape: Tape) -> tuple[dict[Signature, int], Callable[[], int]]:
        state = tape.state
        state[interpreter.GRAIN_SIZE] = 1 if self.options.tuning.always_split else GRAIN_SIZE
        calls = [Call(interpreter.run_tape, [state, self._work_slots], "")]
        if self.options.threads > 1:
            calls.append(Call(interpreter.worker_loop, [self._work_slots, 1], ""))
        calls += (item for item in tape.code if isinstance(item, Call))
        addresses = cache.addresses(call.signature() for call in calls)
        run_tape = BoundKernel(interpreter.run_tape, state, self._work_slots)
        worker_count = self.options.threads - 1

        def run_with_workers() -> int:
            with self._run_lock:
                while len(self._workers) < worker_count:
                    self._start_worker()
                self._wake_workers()
                return run_tape.unchecked()

        return addresses, run_with_workers

    def _start_worker(self) -> None:
        worker_loop = BoundKernel(interpreter.worker_loop, self._work_slots, len(self._workers) + 1)
        wakeup = threading.Lock()
        wakeup.acquire()

        def work_until_closed() -> None:
            while not self._closed and wakeup.acquire() and not self._closed:
                worker_loop()

        thread = threading.Thread(target=work_until_closed, name="paddlish worker", daemon=True)
        thread.start()
        self._workers.append((thread, wakeup))

    def _wake_workers(self) -> None:
        for _, wakeup in self._workers:
            if wakeup.locked():
                wakeup.release()


class LinkedTape:
    """A tape encoded as the interpreter's instructions, with kernels and labels resolved."""

    def __init__(
        self, tape: Tape, addresses: dict[Signature, int], run_tape: Callable[[], int]
    ) -> None:
        self._state, self._run_tape = tape.state, run_tape
        self._no_rows = words(0, 0)
        self._calls: dict[int, Call] = {}
        labels: dict[Label | None, int] = {None: -1}
        code: list[int] = []
        self._originals: list[Call] = []
        self._keep_alive: list[Any] = []
        for item, original in _expanded(tape):
            if isinstance(item, Label):
                labels[item] = len(code)
            elif isinstance(original, Call):
                self._calls[len(code)] = item
                self._originals.append(original)
                code += [0] * interpreter.HEADER_WORDS + words_of(item.arguments, self._keep_alive)
        for (at, call), following in zip(
            self._calls.items(), [*self._calls, len(code)][1:], strict=True
        ):
            code[at + interpreter.FUNCTION] = addresses[call.signature()]
            code[at + interpreter.NEXT] = following
            code[at + interpreter.JUMP] = labels[call.jump]
            code[at + interpreter.ROW_COUNT_ADDRESS] = (
                address_of(call.rows.window if call.rows else self._no_rows) + 8
            )
            code[at + interpreter.WORK_PER_ROW] = call.work
            code[at + interpreter.SETUP] = call.setup
            if call.branches:
                edges = [labels[label] for label in call.branches]
                call.arguments[0].array()[:, [interpreter.FIRST, interpreter.LAST]] = list(
                    pairwise(edges)
                )
        self._code = np.array(code, np.int64)
        self._state[interpreter.TAPE_ADDRESS] = address_of(self._code)

    def run(self) -> None:
        self._run(0, len(self._code))

    def _run(self, position: int, end: int) -> None:
        state = self._state
        while True:
            state[interpreter.POSITION], state[interpreter.TAPE_END] = position, end
            if not (status := self._run_tape()):
                return
            position = self._handle_stop(int(state[interpreter.POSITION]), status)

    def _handle_stop(self, at: int, status: int) -> int:
        """Handle the call that stopped the tape, and return the position to resume at."""
        call = self._calls[at]
        if call.branches and status != FAULT:
            for branch in call.arguments[0].array().tolist():
                if branch[interpreter.STATUS]:
                    self._run(
                        self._handle_stop(
                            branch[interpreter.STOPPED_AT], branch[interpreter.STATUS]
                        ),
                        branch[interpreter.LAST],
                    )
        elif status == FAULT or call.on_stop is None:
            raise RuntimeError(f"kernel {call.kernel.__name__} of {call.owner} failed ({status})")
        else:
            start_time = time.perf_counter_ns()
            call.on_stop(status)
            self._code[at + interpreter.ELAPSED] += time.perf_counter_ns() - start_time
        return int(self._code[at + interpreter.NEXT])

    def run_timed(self) -> list[tuple[Call, float]]:
        """Run, and return the seconds that each call took in all."""
        slots = np.array(list(self._calls), np.int64) + interpreter.ELAPSED
        self._code[slots] = 0
        self._state[interpreter.TIMED] = 1
        try:
            self.run()
        finally:
            self._state[interpreter.TIMED] = 0
        seconds = dict.fromkeys(self._originals, 0.0)
        for call, nanoseconds in zip(self._originals, self._code[slots].tolist(), strict=True):
            seconds[call] += nanoseconds / 1e9
        return list(seconds.items())


def _expanded(tape: Tape) -> Iterator[tuple[Call | Label, Call | Label]]:
    """Clones are expanded only now, so that memory is planned as if the code ran once."""
    for item in tape.code:
        yield from item.expand() if isinstance(item, ThreadClone) else [(item, item)]
