"""What an op uses to record its kernel calls: views of values, narrowed to the current step."""

import zlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from paddlish.engine.accumulators import Tallies
from paddlish.engine.collectives import Peers, Ranks
from paddlish.engine.constant_folding import Steady
from paddlish.engine.inputs import Inputs
from paddlish.engine.rnn_state import CarriedRows
from paddlish.graph.ir import Kind, Loop, Node, Rows, Value
from paddlish.graph.model import Layer
from paddlish.kernels.cpu import elementwise
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import Buffer, Extent, View, Window, aligned_zeros, step_window, words
from paddlish.runtime.options import EngineOptions
from paddlish.runtime.tape import Call, Echo, Item, Label, Tape

_T = TypeVar("_T")


class Store(Protocol):
    """Where a program finds a parameter."""

    @property
    def values(self) -> NDArray[Any]: ...

    @property
    def by_rows(self) -> bool:
        """Whether `values` may be out of date, so that rows must come from `read_rows`."""

    def read_rows(self, tape: Tape, out: View, ids: View) -> None: ...


@dataclass
class Frame:
    """A loop that is being recorded, and the calls that go around its body."""

    windows: dict[Rows | Loop, Window]
    """The current step's rows; for a loop, the current step's steps of it. A search has none."""
    before: list[Item] = field(default_factory=list)
    head: list[Item] = field(default_factory=list)
    tail: list[Item] = field(default_factory=list)
    end: Label = field(default_factory=Label)
    after: list[Item] = field(default_factory=list)


class Emitter:
    def __init__(
        self, inputs: Inputs, stores: Mapping[str, Store], options: EngineOptions, *, training: bool
    ) -> None:
        self.tape = Tape()
        self.call = self.tape.call
        self.inputs = inputs
        self.stores = stores
        self.options = options
        self.training = training
        self.dtype = np.dtype(options.dtype)
        self.peers: Peers | None = None
        """Set if other ranks have the rest of each batch."""
        self.tallies = Tallies()
        self.steady = Steady()
        self.carried: dict[str, CarriedRows] = {}
        """The state that goes from batch to batch, by a name that every run agrees on."""
        self._views: dict[Value, View] = {}
        self._extents: dict[Rows | int, Extent] = {}
        self.frames: list[Frame] = []
        self._remembered: dict[Hashable, Any] = {}

    @property
    def ranks(self) -> Ranks:
        if self.peers is None:
            raise LookupError("a program on one machine has no other ranks")
        return self.peers.ranks

    # Values

    def whole(self, value: Value) -> View:
        """Every row of a value, as a kernel needs them to follow an index or spans."""
        return self._views[value]

    def read(self, value: Value) -> View:
        """The rows of a value that belong to the current step: outside a loop, all of them."""
        return self.current(self._views[value], value.rows)

    def fit(self, value: Value, rows: Rows) -> View:
        """Like `read`, but a single fixed row is repeated for each of `rows`."""
        return (
            self.read(value)
            if value.rows is rows
            else self.whole(value).repeated(self.window(rows))
        )

    def optional(self, value: Value | None) -> View | None:
        return value and self.whole(value)

    def write(self, value: Value) -> View:
        """Give an output a buffer, and return the current step's rows of it."""
        self.promise(value)
        return self.read(value)

    def promise(self, value: Value) -> View:
        """Every row of a value, even of one whose node is yet to be recorded."""
        if value not in self._views:
            self._views[value] = self.scratch(value.rows, value.width, self.dtype_of(value))
        return self._views[value]

    def bind(self, value: Value, view: View) -> None:
        """Let an output be a view of memory that exists already."""
        if value in self._views:  # A memory was promised a buffer of its own.
            self.call(elementwise.copy, self.read(value), self.current(view, value.rows), False)
        else:
            self._views[value] = view.over(self.extent(value.rows).cells)

    def scratch(
        self, rows: Rows, width: int, dtype: DTypeLike | None = None, *, pinned: bool = False
    ) -> View:
        """Every row of a new buffer. It holds nothing until a kernel writes it."""
        kind = self.dtype if dtype is None else np.dtype(dtype)
        return Buffer(self.extent(rows), width, kind, self.tape.owner, pinned).view()

    def zeros(self, rows: Rows, width: int) -> View:
        """Every row of a matrix of zeros, which takes the memory of one."""
        return View.of(aligned_zeros((1, width), self.dtype)).repeated(self.extent(rows).cells)

    def like(self, value: Value) -> View:
        """The current step's rows of a new buffer in the shape of `value`."""
        return self.current(self.scratch(value.rows, value.width), value.rows)

    def dtype_of(self, value: Value) -> np.dtype[Any]:
        return np.dtype(np.int32) if value.kind is Kind.IDS else self.dtype

    def once(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """What `make` gave the first time that `key` was asked for."""
        if key not in self._remembered:
            self._remembered[key] = make()
        return self._remembered[key]  # type: ignore[no-any-return]

    def made(self, key: Hashable) -> Any:
        """What `once` made. It hands buffers from a node's forward calls to its backward ones."""
        return self._remembered[key]

    def stream(self, node: Node) -> int:
        """The seed of a layer's random draws."""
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
                # Only in a search do heights change from step to step.
                in_search = any(not frame.windows for frame in self.frames)
                with nullcontext() if in_search else self.before_loops():
                    self.tape.resize(extent, control_flow.measure_spans, self.whole(rows.spans))
        return self._extents[key]

    def window(self, rows: Rows) -> Window:
        stepped = self._stepped(rows) if self.frames else None
        return self.extent(rows).cells if stepped is None else stepped

    def current(self, view: View, rows: Rows) -> View:
        return view.over(self.window(rows))

    def _stepped(self, part: Rows | Loop) -> Window | None:
        """The innermost loop's window on some rows, or on the steps of a loop inside it."""
        frame = self.frame
        if part in frame.windows:
            return frame.windows[part]
        if isinstance(part, Rows) and part.loop:
            return self._stepped(part.loop.tokens)
        above, spans = (
            (part.parent, part.spans) if isinstance(part, Rows) else (part.outer, part.rounds)
        )
        if above is None or spans is None or (window := self._stepped(above)) is None:
            return None
        frame.windows[part] = step_window()
        with self.tape.diverted(frame.head):
            self.call(control_flow.narrow, frame.windows[part], self.whole(spans).over(window))
        return frame.windows[part]

    # Loops

    @property
    def in_loop(self) -> bool:
        return bool(self.frames)

    @contextmanager
    def stepping(self, loop: Loop, *, backward: bool, by_samples: bool) -> Iterator[None]:
        """Repeat the calls recorded inside for each step of `loop`.

        With `by_samples`, each thread takes some of the samples through all the steps by itself.
        """
        limits = self._stepped(loop) if self.frames else None
        if limits is None:
            limits = words(0, 0)
            self.call(control_flow.narrow, limits, self.whole(loop.rounds))
        window, cursor, track, tracks = (
            step_window(),
            step_window(),
            step_window(control_flow.TRACK_WORDS),
            words(1),
        )
        cursor[1] = 1
        frame, spans = Frame({loop.rows: window, loop: cursor}), self.whole(loop.spans)
        code: list[Item] = []
        with self.tape.diverted(code):
            self.call(control_flow.start_loop, cursor, track, limits, tracks, spans, backward)
        with self.tape.diverted(frame.head):
            steps = self.whole(loop.steps), self.whole(loop.owner)
            self.call(
                control_flow.next_step,
                window,
                cursor,
                track,
                limits,
                *steps,
                backward,
                jump=frame.end,
            )
        with self._looping(frame, code):
            yield
        if by_samples:
            self.tape.loops_by_sample.add(frame.end)
        if by_samples and self.options.threads > 1:
            self._fork_tracks(code, frame, track, tracks, loop)
        else:
            self.tape.code += code
        self.tape.code += frame.after

    def _fork_tracks(
        self, code: list[Item], frame: Frame, track: Window, tracks: Window, loop: Loop
    ) -> None:
        threads, alone = self.options.threads, Label()
        self.call(control_flow.count_tracks, tracks, self.whole(loop.spans), threads, jump=alone)
        work = sum(call.work for call in code if isinstance(call, Call)) // threads
        for number in self.tape.fork(range(threads), self.whole(loop.order), max(work, 1)):
            if number == 0:
                self.tape.code += [alone, *code]
                continue
            own = [(cells, step_window(len(cells))) for cells in (track, *frame.windows.values())]
            for cells, copy in own:
                copy[:] = cells
            own[0][1][control_flow.TRACK] = number
            self.tape.code.append(Echo(code, own))

    @contextmanager
    def repeating(self) -> Iterator[None]:
        """Repeat the calls recorded inside, on all rows, until one jumps to the frame's end."""
        frame = Frame({})
        code: list[Item] = []
        with self._looping(frame, code):
            yield
        self.tape.code += code + frame.after

    @contextmanager
    def _looping(self, frame: Frame, code: list[Item]) -> Iterator[None]:
        """Record what goes before the loop on the tape, and add the loop itself to `code`."""
        body: list[Item] = []
        self.frames.append(frame)
        with self.tape.diverted(body):
            yield
        self.frames.pop()
        again = Label()
        self.tape.code += frame.before
        code += [
            again,
            *frame.head,
            *body,
            *frame.tail,
            Call(control_flow.always, [], "", jump=again),
            frame.end,
        ]
        self.tape.loops.append((again, frame.end))

    @property
    def frame(self) -> Frame:
        """The innermost loop."""
        return self.frames[-1]

    def before_loops(self) -> AbstractContextManager[None]:
        """Record calls that run once, on all rows, before the loops that are being recorded."""
        return self._outside(self.frames[0].before if self.frames else self.tape.code)

    @contextmanager
    def before_batches(self) -> Iterator[None]:
        """Record calls that read only `steady` views, and so run once for all batches."""
        with self._outside(self.steady.code), self.steady.noting():
            yield

    def preparing(self, source: View) -> AbstractContextManager[None]:
        """Record calls that read only `source`, as seldom as it changes: to pack it, say."""
        return self.before_batches() if source in self.steady else self.before_loops()

    def after_loops(self) -> AbstractContextManager[None]:
        """The same after the loops: one large product for a weight's gradient, not one a step."""
        return self._outside(self.frames[0].after if self.frames else self.tape.code)

    @contextmanager
    def _outside(self, code: list[Item]) -> Iterator[None]:
        frames, self.frames = self.frames, []
        with self.tape.diverted(code):
            yield
        self.frames = frames
