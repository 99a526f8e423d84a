"""Fuses a recurrent loop into one persistent kernel, where launch overhead would dominate."""

from typing import Any, TypeGuard

from paddlish.jit.cuda.retarget import BLOCK_WARPS, WARP, AtSample, AtStep
from paddlish.jit.language import Kernel
from paddlish.kernels.cpu import matmul
from paddlish.kernels.cuda import image, persistent_rnn
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import Extent, View, Window, address_of
from paddlish.runtime.cuda.overrides import record_override
from paddlish.runtime.cuda.placement import Placement, written
from paddlish.runtime.cuda.recorder import LaunchConfig, Recorder
from paddlish.runtime.tape import Call, Label, Recurrence

MAX_WEIGHT_BYTES = 1 << 19
"""Every block reads all the weights at every step. Beyond this, that costs more than a launch."""
SAMPLES_PER_MULTIPROCESSOR = 2
"""With more, cuBLAS does better, as it reads the weights once for many samples."""


class PersistentLoop:
    """A recurrence as one launch, in which each thread block takes a sample through its steps."""

    def __init__(self, loop: Recurrence) -> None:
        self.loop = loop
        self.body = [item for item in loop.body if isinstance(item, Call)]

    def _is_stepped(self, argument: Any) -> TypeGuard[View]:
        return isinstance(argument, View) and self._is_step_window(argument.window)

    def _is_step_window(self, window: Window) -> bool:
        return address_of(window) == address_of(self.loop.window)

    def can_fuse(self, placement: Placement) -> bool:
        if not self.body or not placement.calls.issuperset(self.loop.body):
            return False
        products = (call.arguments for call in self.body if call.kernel is matmul.gemm)
        size = sum(
            int(b.window[1]) * b.width * b.buffer.dtype.itemsize for _, _, _, b, _ in products
        )
        return size <= MAX_WEIGHT_BYTES and all(map(self._can_run_cooperatively, self.body))

    def _can_run_cooperatively(self, call: Call) -> bool:
        if call.kernel is matmul.gemm:
            spec: matmul.GemmSpec
            c, _, a, b, spec = call.arguments
            by_row = self._is_stepped(c) and self._is_stepped(a) and not spec.a_transposed
            return by_row and b.buffer not in self._results()
        probe = Recorder()
        record_override(probe, call)
        config = probe.launch_configs.get(call)
        is_single_launch = probe.code == [call]
        return bool(
            is_single_launch and config and config.columns > 1 and self._is_step_window(config.rows)
        )

    def _results(self) -> set[Any]:
        return {view.buffer for call in self.body for view in written(call)}

    def record(self, recorder: Recorder, multiprocessors: int) -> Label:
        """Record the fused launch, and return the label to place after the stepwise loop.

        With many samples, the tape falls back to that loop.
        """
        loop, spans, segment_ids = self.loop, self.loop.spans, self.loop.sample_ids
        stepwise, done = Label(), Label()
        recorder.owner = self.body[-1].owner
        recorder.call(
            persistent_rnn.has_more_samples,
            spans,
            SAMPLES_PER_MULTIPROCESSOR * multiprocessors,
            jump=stepwise,
        )
        rows = recorder.scratch(recorder.extent_of(segment_ids.window), 1)
        recorder.call(persistent_rnn.list_rows, rows, spans, loop.limits, loop.steps, segment_ids)
        samples, body = recorder.extent_of(spans.window), None
        calls = [each for call in self.body for each in self._calls(recorder, call, samples)]
        for kernel, arguments in reversed(calls):
            marked = tuple(self._marked(argument, segment_ids.window) for argument in arguments)
            body = persistent_rnn.StepCalls(kernel, marked, body)
        config = LaunchConfig(spans.window, cooperative=True)
        recorder.launch(config, persistent_rnn.run_recurrence, body, spans, rows, loop.backward)
        recorder.call(control_flow.always, jump=done)
        recorder.place(stepwise)
        return done

    def _marked(self, argument: Any, every_row: Window) -> Any:
        return AtStep(argument.with_window(every_row)) if self._is_stepped(argument) else argument

    def _calls(
        self, recorder: Recorder, call: Call, samples: Extent
    ) -> list[tuple[Kernel, list[Any]]]:
        if call.kernel is not matmul.gemm:
            return [(call.kernel, call.arguments)]
        spec: matmul.GemmSpec
        c, addend, a, b, spec = call.arguments
        if spec.b_layout == matmul.TRANSPOSED:
            transposed = recorder.scratch(Extent(a.width), c.width, c.buffer.dtype)
            recorder.launch(LaunchConfig.by_elements(transposed), image.transpose, transposed, b)
            b = transposed
        count = (
            1
            if c.width % WARP
            else min(BLOCK_WARPS * WARP // c.width, a.width // persistent_rnn.UNROLL)
        )
        partials = recorder.scratch(samples, max(count, 1) * c.width, c.buffer.dtype)
        return [
            (persistent_rnn.gemv_split_k, [AtSample(partials), a, b]),
            (persistent_rnn.reduce_split_k, [c, addend, spec.has_addend, AtSample(partials)]),
        ]
