"""Threads for recurrences: each takes its own samples through all the steps, with no barrier.

A step reads all of its weights, however few its rows. So two independent recurrences, such as the
directions of an RNN, run side by side, each on some of the threads.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from paddlish.runtime import control_flow
from paddlish.runtime.buffers import Buffer, View, Window, step_window
from paddlish.runtime.executor import GRAIN_SIZE
from paddlish.runtime.tape import Call, Item, Label, Tape, ThreadClone

STEP_WORK_PER_THREAD = 8 * GRAIN_SIZE
"""What a thread must get of one step to be worth the barriers between the step's kernels."""


@dataclass
class SampleLoop:
    """A loop whose samples are independent, with the calls that go around it."""

    before: list[Item]
    code: list[Item]
    after: list[Item]
    windows: Sequence[Window]
    """Those that each thread needs a copy of. The first is its sample range."""
    bounds: Window
    """Where each thread's samples begin, and then where the last end."""
    spans: View
    tokens: View

    @property
    def work(self) -> int:
        """Picoseconds for each token."""
        return max(1, sum(call.work for call in self.code if isinstance(call, Call)))

    def for_thread(self, number: int) -> list[Item]:
        if number == 0:
            return self.code
        own = [(window, step_window(len(window))) for window in self.windows]
        for window, copy in own:
            copy[:] = window
        own[0][1][control_flow.THREAD_INDEX] = number
        return [ThreadClone(self.code, own)]


def record_loops(tape: Tape, loops: Sequence[SampleLoop], threads: int) -> None:
    """Record one loop, or two of which the second needs no result of the first."""
    is_shared = len(loops) == 2 and _can_overlap(*loops)
    for group in [loops] if is_shared else [[loop] for loop in loops]:
        tape.code += (item for loop in group for item in loop.before)
        _fork(tape, group, threads)
        tape.code += (item for loop in group for item in loop.after)


def _can_overlap(first: SampleLoop, second: SampleLoop) -> bool:
    """Gradients alias and add to each other, so this goes by the buffers and not by the graph."""
    resizes = any(isinstance(call, Call) and call.on_stop for call in first.after)
    shared = _activations(first.code + first.after) & _activations(second.before + second.code)
    return not (resizes or shared)


def _activations(code: Iterable[Item]) -> set[Buffer]:
    buffers = (view.buffer for call in code if isinstance(call, Call) for view in call.views())
    return {buffer for buffer in buffers if buffer.data is None and buffer.dtype.kind == "f"}


def _fork(tape: Tape, loops: Sequence[SampleLoop], threads: int) -> None:
    first, *others = (
        control_flow.LoopSamples(View.of(loop.bounds), loop.spans, float(loop.work))
        for loop in loops
    )
    no_samples = first._replace(
        bounds=View.of(np.zeros(threads + 1, np.int64)),
        spans=loops[0].spans.with_window(step_window()),
    )
    undivided = Label()
    second = others[0] if others else no_samples
    tape.call(control_flow.divide_samples, first, second, STEP_WORK_PER_THREAD, jump=undivided)
    work = sum(loop.work for loop in loops) // threads
    for number in tape.fork(range(threads), loops[0].tokens, max(work, 1)):
        if number == 0:
            tape.place(undivided)
        tape.code += (item for loop in loops for item in loop.for_thread(number))
