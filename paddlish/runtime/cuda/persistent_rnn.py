"""Play a recurrence as one launch, where its steps are too small to repay launches of their own."""

from collections.abc import Iterator, Sequence
from typing import Any

from paddlish.jit.cuda.retarget import TEAM, WARP, AtSample, AtStep
from paddlish.jit.language import Kernel
from paddlish.kernels.cpu import matmul
from paddlish.kernels.cuda import image, persistent_rnn
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import Extent, View, Window, address_of
from paddlish.runtime.cuda.overrides import record_twin
from paddlish.runtime.cuda.placement import Placement, written
from paddlish.runtime.cuda.recorder import Recorder, Walk
from paddlish.runtime.tape import Call, Label, Tape

MOST_WEIGHT_BYTES = 1 << 19
"""Every block reads all the weights at every step, which for more takes longer than a launch."""
SAMPLES_PER_PROCESSOR = 2
"""With more, cuBLAS does better, as it reads the weights once for many samples."""


class Recurrence:
    """The calls of one loop, from `start_loop` to the label at its end."""

    def __init__(self, code: Sequence[Any]) -> None:
        self.start, _, self.advance, *self.body, _, self.end = code
        self._step = int(self.advance.arguments[0].buffer.pointer[0])

    @staticmethod
    def all_on(tape: Tape) -> Iterator["Recurrence"]:
        """Those whose samples never meet."""
        for first, last in tape.loops:
            if last in tape.loops_by_sample:
                yield Recurrence(tape.code[tape.code.index(first) - 1 : tape.code.index(last) + 1])

    def _is_stepped(self, argument: Any) -> bool:
        return isinstance(argument, View) and address_of(argument.window) == self._step

    def can_fuse(self, placement: Placement) -> bool:
        if not self.body or not placement.calls.issuperset(self.body):
            return False
        weights = [call.arguments[3] for call in self.body if call.kernel is matmul.multiply]
        size = sum(int(b.window[1]) * b.width * b.buffer.dtype.itemsize for b in weights)
        return size <= MOST_WEIGHT_BYTES and all(map(self._suits_a_team, self.body))

    def _suits_a_team(self, call: Call) -> bool:
        if call.kernel is matmul.multiply:
            c, _, a, b, how = call.arguments
            by_row = self._is_stepped(c) and self._is_stepped(a) and not how.left_transposed
            return by_row and b.buffer not in self._results()
        trial = Recorder()
        record_twin(trial, call)
        walk = trial.walks.get(call)
        is_alone = trial.code == [call]
        return bool(is_alone and walk and walk.columns > 1 and address_of(walk.rows) == self._step)

    def _results(self) -> set[Any]:
        return {view.buffer for call in self.body for view in written(call)}

    def record(self, r: Recorder, processors: int) -> Label:
        """Returns where to go afterwards. With many samples, it falls through to the loop."""
        *_, spans, backward = self.start.arguments
        limits, steps, owner = self.advance.arguments[3:6]
        stepwise, done = Label(), Label()
        r.owner = self.body[-1].owner
        r.call(persistent_rnn.are_many, spans, SAMPLES_PER_PROCESSOR * processors, jump=stepwise)
        rows = r.scratch(r.extent_of(owner.window), 1)
        r.call(persistent_rnn.list_rows, rows, spans, limits, steps, owner)
        samples, body = r.extent_of(spans.window), None
        calls = [each for call in self.body for each in self._calls(r, call, samples)]
        for kernel, arguments in reversed(calls):
            given = tuple(self._marked(argument, owner.window) for argument in arguments)
            body = persistent_rnn.Body(kernel, given, body)
        walk = Walk(spans.window, team=True)
        r.launch(walk, persistent_rnn.recur, body, spans, rows, backward)
        r.call(control_flow.always, jump=done)
        r.place(stepwise)
        return done

    def _marked(self, argument: Any, every_row: Window) -> Any:
        return AtStep(argument.over(every_row)) if self._is_stepped(argument) else argument

    def _calls(self, r: Recorder, call: Call, samples: Extent) -> list[tuple[Kernel, list[Any]]]:
        if call.kernel is not matmul.multiply:
            return [(call.kernel, call.arguments)]
        c, start, a, b, how = call.arguments
        if how.right_form == matmul.TRANSPOSED:
            flipped = r.scratch(Extent(a.width), c.width, c.buffer.dtype)
            r.launch(Walk.by_numbers(flipped), image.transpose, flipped, b)
            b = flipped
        count = 1 if c.width % WARP else min(TEAM * WARP // c.width, a.width // persistent_rnn.RUN)
        pieces = r.scratch(samples, max(count, 1) * c.width, c.buffer.dtype)
        return [
            (persistent_rnn.multiply_pieces, [AtSample(pieces), a, b]),
            (persistent_rnn.add_pieces, [c, start, how.started, AtSample(pieces)]),
        ]
