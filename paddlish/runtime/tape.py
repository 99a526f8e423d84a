"""The tape: a list of kernel calls, recorded once and run by the interpreter for every batch.

It is a command list, like a CUDA graph, and not the tape of an autodiff system.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, final

import numpy as np
from numpy.typing import NDArray

from paddlish.jit.abi import Signature, arg_type_of, takes_part
from paddlish.jit.language import Kernel
from paddlish.runtime import control_flow, interpreter
from paddlish.runtime.buffers import Extent, View, Window, address_of

WORK_PER_ELEMENT = 200
"""Picoseconds to read or write one element. Work estimates only decide how many threads to use."""
WORK_PER_FMA = 20
_MAX_WORK = 2**31
"""More work for a row would split no further, and could overflow."""

_T = TypeVar("_T")


@final
class Label:
    """A jump target on a tape."""


@dataclass(eq=False)
class Call:
    kernel: Kernel
    arguments: list[Any]
    owner: str
    """The name of the layer that the call belongs to."""
    rows: View | None = None
    work: int = 0
    """Picoseconds for each row of `rows`."""
    jump: Label | None = None
    on_stop: Callable[[int], None] | None = None
    overwrite: tuple[View, View] | None = None
    host_views: tuple[View, ...] = ()
    """The views that `on_stop` uses on the host."""
    branches: Sequence[Label] = ()
    """For a fork: where each branch begins, and then where the last ends."""
    setup: int = 0
    """Picoseconds of fixed work, whatever the number of rows."""

    def views(self) -> Iterator[View]:
        return (x for x in flattened((*self.arguments, self.host_views)) if isinstance(x, View))

    def signature(self) -> Signature:
        return Signature(self.kernel, tuple(map(arg_type_of, self.arguments)))


@dataclass(eq=False)
class ThreadClone:
    """Another thread's copy of some code, on the same buffers but with its own windows."""

    code: Sequence["Item"]
    windows: Sequence[tuple[Window, Window]]
    """Pairs of an original window and its replacement."""

    def expand(self) -> Iterator[tuple[Call | Label, Call | Label]]:
        """Each copy, with its original."""
        labels = {item: Label() for item in self.code if isinstance(item, Label)}
        replacements = {address_of(old): new for old, new in self.windows}

        def remapped(argument: Any) -> Any:
            if not isinstance(argument, View):
                return argument
            if (window := replacements.get(int(argument.buffer.pointer[0]))) is not None:
                return View.of(window)
            return argument.with_window(
                replacements.get(address_of(argument.window), argument.window)
            )

        for item in self.code:
            if isinstance(item, Call):
                arguments = list(map(remapped, item.arguments))
                jump = item.jump and labels[item.jump]
                yield replace(item, arguments=arguments, rows=remapped(item.rows), jump=jump), item
            elif isinstance(item, Label):
                yield labels[item], item


Item = Call | Label | ThreadClone


@dataclass(eq=False)
class Recurrence:
    """A loop over time steps in which no sample reads or writes another's rows."""

    start: Call
    end: Label
    body: Sequence[Item]
    """What each step does, once `window` is on its rows."""
    window: Window
    spans: View
    """The tokens of each sample."""
    limits: Window
    """The range of `steps` that the loop takes."""
    steps: View
    """The rows of each step."""
    sample_ids: View
    backward: bool


@dataclass
class Tape:
    code: list[Item] = field(default_factory=list)
    loops: list[tuple[Label, Label]] = field(default_factory=list)
    """The first and last label of each range that repeats, or that threads run concurrently."""
    recurrences: list[Recurrence] = field(default_factory=list)
    """A GPU may run each of these loops as one kernel."""
    owner: str = ""
    """The layer that new calls are counted under."""
    state: NDArray[np.int64] = field(
        default_factory=lambda: np.zeros(interpreter.STATE_WORDS, np.int64)
    )
    parameters: dict[str, NDArray[Any]] = field(default_factory=dict)
    """A GPU keeps these on the device, and runs the calls that depend on them."""
    host_parameters: set[str] = field(default_factory=set)
    host_layers: set[str] = field(default_factory=set)
    """The parameters and layers that stay on the host all the same."""

    def call(
        self,
        kernel: Kernel,
        *arguments: Any,
        rows: View | None = None,
        work: float | None = None,
        setup: int = 0,
        jump: Label | None = None,
        on_stop: Callable[[int], None] | None = None,
        overwrite: tuple[View, View] | None = None,
    ) -> Call:
        """Record a call. Arguments are views, arrays, numbers, named tuples and constants.

        `work` is the picoseconds that each row of `rows` takes. By default those are the rows of
        the first view, and the work is that of touching each view with the same rows.
        `setup` adds to it once.

        If the kernel returns non-zero, the tape goes to `jump`, or else calls `on_stop` with that
        status and continues. `overwrite` is an (input, output) pair that may share memory: the call
        runs in place if nothing needs the input later.
        """
        values = [View.of(x) if isinstance(x, np.ndarray) else x for x in arguments]
        call = Call(
            kernel, values, self.owner, jump=jump, on_stop=on_stop, overwrite=overwrite, setup=setup
        )
        if takes_part(kernel):
            call.rows = rows or next(call.views())
            widths = (view.width for view in call.views() if view.window is call.rows.window)
            call.work = max(
                1, round(min(WORK_PER_ELEMENT * sum(widths) if work is None else work, _MAX_WORK))
            )
        self.code.append(call)
        return call

    def call_host(self, function: Callable[..., None], *views: View, when: Any = None) -> None:
        """Record a host callback on the arrays of `views`: always, or only while `when[0]` is set.

        It may read and write them. The host's copies of other arrays may be stale on a GPU.
        """
        flag = np.ones(1, np.int64) if when is None else when
        call = Call(control_flow.stop_if, [View.of(flag)], self.owner, host_views=views)
        call.on_stop = lambda _: function(*(view.array() for view in views))
        self.code.append(call)

    def resize(self, extent: Extent, kernel: Kernel, *arguments: Any) -> None:
        """Call a kernel that takes the extent's descriptor first, and returns `set_height(...)`."""
        self.call(kernel, extent.descriptor, *arguments, on_stop=lambda _: extent.grow())

    def fork(self, items: Sequence[_T], rows: View, work: int) -> Iterable[_T]:
        """Record a branch for each item. They run concurrently, so their outputs must not alias.

        `work` is the picoseconds that a branch takes for each of `rows`.
        """
        if len(items) < 2:
            yield from items
            return
        labels, claimed = [Label() for _ in range(len(items) + 1)], np.zeros(1, np.int64)
        branches = View.of(np.zeros((len(items), interpreter.BRANCH_WORDS), np.int64))
        self.call(interpreter.open_fork, claimed, self.state, jump=labels[0])
        arguments = [branches, View.of(claimed), View.of(self.state)]
        self.code.append(
            Call(
                interpreter.run_branches,
                arguments,
                self.owner,
                rows,
                work * len(items),
                branches=labels,
            )
        )
        self.call(control_flow.always, jump=labels[-1])
        for label, item in zip(labels, items, strict=False):
            self.place(label)
            yield item
        self.place(labels[-1])
        self.loops.append((labels[0], labels[-1]))

    @contextmanager
    def independent(self, threads: int) -> Iterator[None]:
        """Let the calls recorded inside overlap, with no barriers. They have fixed rows, no jumps.

        If one returns non-zero, all run again in order. So they must either never, or be pure.
        """
        first, last = Label(), Label()
        self.place(first)
        yield
        at = self.code.index(first)
        calls = [item for item in self.code[at:] if isinstance(item, Call)]
        if threads == 1 or len(calls) < 2:
            del self.code[at]
            return
        work = sum(call.work * int(call.rows.window[1]) for call in calls if call.rows)
        arguments = [
            View.of(np.zeros((1, interpreter.BRANCH_WORDS), np.int64)),
            View.of(self.state),
        ]
        together = Call(interpreter.run_independent, arguments, self.owner, jump=first, setup=work)
        together.branches = first, last
        self.code[at:at] = [together, Call(control_flow.always, [], self.owner, jump=last)]
        self.place(last)
        self.loops.append((first, last))

    def place(self, label: Label) -> None:
        self.code.append(label)

    @contextmanager
    def recording_into(self, code: list[Item]) -> Iterator[None]:
        """Record into another list, which the caller addresses later."""
        previous, self.code = self.code, code
        try:
            yield
        finally:
            self.code = previous


def flattened(arguments: Iterable[Any]) -> Iterator[Any]:
    """The arguments, with nested tuples flattened."""
    for argument in arguments:
        yield from flattened(argument) if isinstance(argument, tuple) else [argument]
