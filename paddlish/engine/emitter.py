"""The context in which ops are lowered: it maps values to buffers and records kernel calls.

Inside a loop, views are narrowed to the rows of the current step.
"""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from paddlish.engine.accumulators import Accumulators
from paddlish.engine.collectives import Collectives, GradientSync
from paddlish.engine.constant_folding import FoldedConstants
from paddlish.engine.inputs import Inputs
from paddlish.engine.loop_threads import SampleLoop, record_loops
from paddlish.engine.parameters import ParameterStore
from paddlish.engine.rnn_state import RnnState
from paddlish.errors import ConfigError
from paddlish.graph.ir import Kind, Loop, Node, Rows, Value
from paddlish.graph.model import Layer
from paddlish.jit.language import Bfloat16
from paddlish.jit.target import HAS_BFLOAT16
from paddlish.kernels.cpu import elementwise
from paddlish.kernels.cpu.ragged import MAX_ROWS
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import Buffer, Extent, View, Window, aligned_zeros, step_window, words
from paddlish.runtime.options import EngineOptions
from paddlish.runtime.tape import Call, Item, Label, Recurrence, Tape

_T = TypeVar("_T")


class SavedKey(Generic[_T]):
    """Names and types a value that a forward rule saves, as in `_GATES = SavedKey[View]()`."""


@dataclass
class LoopFrame:
    """A loop that is being recorded, and the calls that go around its body."""

    windows: dict[Rows | Loop, Window]
    """The current step's rows; for a loop, its range of steps. A beam search has none."""
    before: list[Item] = field(default_factory=list)
    head: list[Item] = field(default_factory=list)
    body: list[Item] = field(default_factory=list)
    tail: list[Item] = field(default_factory=list)
    end: Label = field(default_factory=Label)
    after: list[Item] = field(default_factory=list)


class Emitter:
    def __init__(
        self,
        inputs: Inputs,
        stores: Mapping[str, ParameterStore],
        options: EngineOptions,
        *,
        training: bool,
    ) -> None:
        self.tape = Tape()
        self.call = self.tape.call
        self.inputs = inputs
        self.stores = stores
        self.options = options
        self.training = training
        self.dtype = np.dtype(options.dtype)
        self.gradient_sync: GradientSync | None = None
        """Set if other ranks have the rest of each batch."""
        self.accumulators = Accumulators()
        self.constants = FoldedConstants()
        self.rnn_states: dict[str, RnnState] = {}
        """The RNN states, by names that are the same in every run."""
        self._views: dict[Value, View] = {}
        self._extents: dict[Rows | int, Extent] = {}
        self.frames: list[LoopFrame] = []
        self._sample_loops: list[SampleLoop] = []
        self._saved: dict[tuple[Node, SavedKey[Any]], Any] = {}

    @property
    def collectives(self) -> Collectives:
        if self.gradient_sync is None:
            raise LookupError("a single-process program has no other ranks")
        return self.gradient_sync.collectives

    def rounding(self, inputs: int, outputs: int) -> Bfloat16 | None:
        """What kernels take for a product with weights of this size."""
        if not self.options.rounds(inputs, outputs):
            return None
        return Bfloat16(native=HAS_BFLOAT16 and not self.options.tuning.emulate_bfloat16)

    def narrow_work(self, work: int, width: int) -> int:
        """Two threads lose more by passing narrow rows, such as ids, than they gain by sharing."""
        return work if width > 1 or self.options.threads > 2 else 0

    # Values

    def all_rows(self, value: Value) -> View:
        """Every row of a value, as a kernel needs them to follow an index or spans."""
        if value not in self._views:
            raise ConfigError(f"{value.node} reads its output before `emit.write` has made it")
        return self._views[value]

    def read(self, value: Value) -> View:
        """The rows of a value that belong to the current step: outside a loop, all of them."""
        return self.current(self.all_rows(value), value.rows)

    def broadcast(self, value: Value, rows: Rows) -> View:
        """Like `read`, but a single fixed row is broadcast to `rows`."""
        return (
            self.read(value)
            if value.rows is rows
            else self.all_rows(value).broadcast_row(self.window(rows))
        )

    def optional(self, value: Value | None) -> View | None:
        return value and self.all_rows(value)

    def write(self, value: Value) -> View:
        """Give an output a buffer, and return the current step's rows of it."""
        self.declare(value)
        return self.read(value)

    def declare(self, value: Value) -> View:
        """Every row of a value, even of one whose node is yet to be recorded."""
        if value not in self._views:
            self._views[value] = self.scratch(value.rows, value.width, self.dtype_of(value))
        return self._views[value]

    def bind(self, value: Value, view: View) -> None:
        """Let an output be a view of memory that exists already."""
        if value in self._views:  # A memory has already declared a buffer for it.
            self.call(elementwise.copy, self.read(value), self.current(view, value.rows), False)
        else:
            self._views[value] = view.with_window(self.extent(value.rows).descriptor)

    def scratch(
        self, rows: Rows, width: int, dtype: DTypeLike | None = None, *, pinned: bool = False
    ) -> View:
        """Every row of a new buffer. It holds nothing until a kernel writes it."""
        element_type = self.dtype if dtype is None else np.dtype(dtype)
        return Buffer(self.extent(rows), width, element_type, self.tape.owner, pinned).view()

    def zeros(self, rows: Rows, width: int) -> View:
        """Every row of a matrix of zeros, which takes the memory of one."""
        return View.of(aligned_zeros((1, width), self.dtype)).broadcast_row(
            self.extent(rows).descriptor
        )

    def empty_like(self, value: Value) -> View:
        """The current step's rows of a new buffer in the shape of `value`."""
        return self.current(self.scratch(value.rows, value.width), value.rows)

    def dtype_of(self, value: Value) -> np.dtype[Any]:
        return np.dtype(np.int32) if value.kind is Kind.IDS else self.dtype

    def save_for_backward(self, node: Node, key: SavedKey[_T], value: _T) -> _T:
        """Keep `value` for the node's backward rule, or for a later node's rule, and return it."""
        self._saved[node, key] = value
        return value

    def saved(self, node: Node, key: SavedKey[_T]) -> _T:
        return cast(_T, self._saved[node, key])

    def seed(self, node: Node) -> int:
        """The seed of a layer's random numbers."""
        name = node.owner.full_name if node.owner else ""
        if isinstance(node.owner, Layer) and node.owner.seed is not None:
            name = f"@{node.owner.seed}"  # No layer's name begins so.
        return (self.options.seed % 2**31) << 32 | zlib.crc32(name.encode())

    # Rows

    def extent(self, rows: Rows) -> Extent:
        if rows.loop:
            return self.extent(rows.loop.tokens)
        key = rows if rows.count is None else rows.count
        if key not in self._extents:
            self._extents[key] = extent = Extent(rows.count or 0)
            if rows.spans:
                # Only in a beam search do heights change from step to step.
                in_search = any(not frame.windows for frame in self.frames)
                with nullcontext() if in_search else self.before_loops():
                    self.tape.resize(
                        extent, control_flow.set_height_from_spans, self.all_rows(rows.spans)
                    )
        return self._extents[key]

    def window(self, rows: Rows) -> Window:
        stepped = self._step_window(rows) if self.frames else None
        return self.extent(rows).descriptor if stepped is None else stepped

    def current(self, view: View, rows: Rows) -> View:
        return view.with_window(self.window(rows))

    def _step_window(self, level: Rows | Loop) -> Window | None:
        """The innermost loop's window on some rows, or on the steps of a loop inside it."""
        frame = self.frame
        if level in frame.windows:
            return frame.windows[level]
        if isinstance(level, Rows) and level.loop:
            return self._step_window(level.loop.tokens)
        parent, spans = (
            (level.parent, level.spans)
            if isinstance(level, Rows)
            else (level.outer, level.step_ranges)
        )
        if parent is None or spans is None or (window := self._step_window(parent)) is None:
            return None
        frame.windows[level] = step_window()
        with self.tape.recording_into(frame.head):
            self.call(
                control_flow.cover_spans,
                frame.windows[level],
                self.all_rows(spans).with_window(window),
            )
        return frame.windows[level]

    # Loops

    @property
    def in_loop(self) -> bool:
        return bool(self.frames)

    @contextmanager
    def step_loop(self, loop: Loop, *, backward: bool, per_sample: bool) -> Iterator[None]:
        """Repeat the calls recorded inside for each step of `loop`.

        With `per_sample`, each thread takes a range of samples through all the steps by itself.
        Such a loop must be recorded inside `side_by_side`.
        """
        limits = self._step_window(loop) if self.frames else None
        if limits is None:
            limits = words(0, 0)
            self.call(control_flow.cover_spans, limits, self.all_rows(loop.step_ranges))
        window, cursor = step_window(), step_window()
        sample_range = step_window(control_flow.SAMPLE_RANGE_WORDS)
        bounds = words(0, *[MAX_ROWS] * self.options.threads)
        cursor[1] = 1
        frame, spans = LoopFrame({loop.rows: window, loop: cursor}), self.all_rows(loop.spans)
        code: list[Item] = []
        with self.tape.recording_into(code):
            start = self.call(
                control_flow.start_loop, cursor, sample_range, limits, bounds, spans, backward
            )
        with self.tape.recording_into(frame.head):
            steps = self.all_rows(loop.steps), self.all_rows(loop.sample_ids)
            advance = self.call(
                control_flow.next_step,
                window,
                cursor,
                sample_range,
                limits,
                *steps,
                backward,
                jump=frame.end,
            )
        with self._recording_loop(frame, code):
            yield
        if per_sample:
            body = [x for x in frame.head + frame.body + frame.tail if x is not advance]
            self.tape.recurrences.append(
                Recurrence(start, frame.end, body, window, spans, limits, *steps, backward)
            )
        if per_sample and self.options.threads > 1:
            before, self.tape.code[:] = self.tape.code[:], []
            windows, tokens = [sample_range, *frame.windows.values()], self.all_rows(loop.order)
            self._sample_loops.append(
                SampleLoop(before, code, frame.after, windows, bounds, spans, tokens)
            )
        else:
            self.tape.code += code + frame.after

    @contextmanager
    def side_by_side(self) -> Iterator[None]:
        """Record one loop, or two independent ones that threads may run at the same time."""
        if self.frames:
            yield
            return
        rest: list[Item] = []
        with self.tape.recording_into(rest):
            yield
        record_loops(self.tape, self._sample_loops, self.options.threads)
        self.tape.code += rest
        self._sample_loops = []

    @contextmanager
    def while_loop(self) -> Iterator[None]:
        """Repeat the calls recorded inside, on all rows, until one jumps to the frame's end."""
        frame = LoopFrame({})
        code: list[Item] = []
        with self._recording_loop(frame, code):
            yield
        self.tape.code += code + frame.after

    @contextmanager
    def _recording_loop(self, frame: LoopFrame, code: list[Item]) -> Iterator[None]:
        """Record what goes before the loop on the tape, and add the loop itself to `code`."""
        self.frames.append(frame)
        with self.tape.recording_into(frame.body):
            yield
        self.frames.pop()
        start = Label()
        self.tape.code += frame.before
        code += [
            start,
            *frame.head,
            *frame.body,
            *frame.tail,
            Call(control_flow.always, [], "", jump=start),
            frame.end,
        ]
        self.tape.loops.append((start, frame.end))

    @property
    def frame(self) -> LoopFrame:
        """The innermost loop."""
        return self.frames[-1]

    def before_loops(self) -> AbstractContextManager[None]:
        """Record calls that run once, on all rows, before the loops that are being recorded."""
        return self._outside_loops(self.frames[0].before if self.frames else self.tape.code)

    @contextmanager
    def folding_constants(self) -> Iterator[None]:
        """Record calls that read only folded constants, and so run once for all batches."""
        with self._outside_loops(self.constants.code), self.constants.tracking():
            yield

    def hoisted(self, source: View) -> AbstractContextManager[None]:
        """Hoist calls that read only `source`, such as packing, as far out as it stays constant."""
        return self.folding_constants() if source in self.constants else self.before_loops()

    def after_loops(self) -> AbstractContextManager[None]:
        """Record calls that run once after the loops, such as the GEMM of a weight's gradient."""
        return self._outside_loops(self.frames[0].after if self.frames else self.tape.code)

    @contextmanager
    def _outside_loops(self, code: list[Item]) -> Iterator[None]:
        frames, self.frames = self.frames, []
        with self.tape.recording_into(code):
            yield
        self.frames = frames
