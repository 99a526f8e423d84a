"""The threads that play tapes, and tapes linked to the kernels' machine code."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from paddlish.jit import cache
from paddlish.jit.abi import Signature
from paddlish.jit.intrinsics import ENTRY, FAULT
from paddlish.runtime import interpreter
from paddlish.runtime.buffers import View, address_of, aligned_zeros, words
from paddlish.runtime.memory_planner import allocate
from paddlish.runtime.options import EngineOptions
from paddlish.runtime.tape import Call, Echo, Label, Tape

GRAIN = 2_000_000
"""The least work, in picoseconds, that is worth handing to another thread."""


class NativeCall:
    """One kernel call that Python makes itself. It runs without the GIL."""

    def __init__(self, call: Call, addresses: dict[Signature, int]) -> None:
        self._call = call  # Keeps the arguments alive.
        self._words = words(*call.words())
        self._address = address_of(self._words)
        self._function = ENTRY(addresses[call.signature()])

    def __call__(self) -> int:
        return self._function(self._address, 0, 1)  # type: ignore[no-any-return]


class Machine:
    """Owns the helper threads. They spin while tapes play, and sleep in between."""

    def __init__(self, options: EngineOptions) -> None:
        self.options = options
        self._board = View.of(aligned_zeros((options.threads, interpreter.BOARD_WORDS), np.int64))
        self._serving = [
            Call(interpreter.serve, [self._board, part], "") for part in range(1, options.threads)
        ]
        self._helpers: list[tuple[threading.Thread, threading.Lock]] = []
        self._playing = threading.Lock()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self._wake_helpers()
        for thread, _ in self._helpers:
            thread.join()

    def link(self, tape: Tape) -> "LinkedTape":
        """Allocate the tape's buffers and compile what the cache lacks."""
        allocate(tape)
        return LinkedTape(tape, *self._prepare(tape))

    # A GPU keeps copies of some arrays from run to run: the parameters, and those that it retains.

    def retain(self, arrays: Iterable[NDArray[Any]]) -> None:
        """Promise to call one of the next two before Python uses these arrays."""

    def fetch(self, arrays: Iterable[NDArray[Any]] | None = None) -> None:
        """Bring these arrays, or else all, up to date for Python to read."""

    def release(self, arrays: Iterable[NDArray[Any]]) -> None:
        """The same, for Python to write as well, until a tape next plays."""

    def _prepare(self, tape: Tape) -> tuple[dict[Signature, int], Callable[[], int]]:
        state = tape.state
        state[interpreter.GRAIN] = 1 if self.options.tuning.always_split else GRAIN
        playing = Call(interpreter.play, [View.of(state), self._board], "")
        calls = [playing, *self._serving, *(item for item in tape.code if isinstance(item, Call))]
        addresses = cache.addresses(call.signature() for call in calls)
        if not self._helpers:
            for call in self._serving:
                self._start_helper(NativeCall(call, addresses))
        play = NativeCall(playing, addresses)

        def play_with_helpers() -> int:
            with self._playing:
                self._wake_helpers()
                return play()

        return addresses, play_with_helpers

    def _start_helper(self, serve: NativeCall) -> None:
        bell = threading.Lock()
        bell.acquire()

        def help_until_closed() -> None:
            while not self._closed and bell.acquire() and not self._closed:
                serve()

        thread = threading.Thread(target=help_until_closed, name="paddlish helper", daemon=True)
        thread.start()
        self._helpers.append((thread, bell))

    def _wake_helpers(self) -> None:
        for _, bell in self._helpers:
            if bell.locked():
                bell.release()


class LinkedTape:
    def __init__(
        self, tape: Tape, addresses: dict[Signature, int], play: Callable[[], int]
    ) -> None:
        self._state, self._play = tape.state, play
        self._no_rows = words(0, 0)
        self._calls: dict[int, Call] = {}
        labels: dict[Label | None, int] = {None: -1}
        code: list[int] = []
        self._originals: list[Call] = []
        for item, original in _expanded(tape):
            if isinstance(item, Label):
                labels[item] = len(code)
            elif isinstance(original, Call):
                self._calls[len(code)] = item
                self._originals.append(original)
                code += [0] * interpreter.HEADER + item.words()
        for (at, call), following in zip(
            self._calls.items(), [*self._calls, len(code)][1:], strict=True
        ):
            code[at + interpreter.FUNCTION] = addresses[call.signature()]
            code[at + interpreter.NEXT] = following
            code[at + interpreter.JUMP] = labels[call.jump]
            code[at + interpreter.ROW_COUNT_AT] = (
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
        self._state[interpreter.TAPE_AT] = address_of(self._code)

    def run(self) -> None:
        self._run(0, len(self._code))

    def _run(self, position: int, end: int) -> None:
        state = self._state
        while True:
            state[interpreter.POSITION], state[interpreter.TAPE_END] = position, end
            if not (status := self._play()):
                return
            position = self._attend(int(state[interpreter.POSITION]), status)

    def _attend(self, at: int, status: int) -> int:
        """Deal with the call that stopped the tape, and say where to carry on."""
        call = self._calls[at]
        if call.branches and status != FAULT:
            for branch in call.arguments[0].array().tolist():
                if branch[interpreter.STATUS]:
                    self._run(
                        self._attend(branch[interpreter.STOPPED_AT], branch[interpreter.STATUS]),
                        branch[interpreter.LAST],
                    )
        elif status == FAULT or call.on_stop is None:
            raise RuntimeError(f"kernel {call.kernel.__name__} of {call.owner} failed ({status})")
        else:
            began = time.perf_counter_ns()
            call.on_stop(status)
            self._code[at + interpreter.ELAPSED] += time.perf_counter_ns() - began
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
    """Echoes are spelt out only now, so that buffers were shared as if the code ran once."""
    for item in tape.code:
        yield from item.expand() if isinstance(item, Echo) else [(item, item)]
