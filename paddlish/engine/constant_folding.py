"""What a forward-only program works out from its parameters alone, once for all its batches."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from paddlish.graph.ir import Node
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import Buffer, View, words
from paddlish.runtime.tape import Call, Item, Label, Tape


class Steady:
    """Calls that open the tape, and are skipped while the parameters stay as they were."""

    def __init__(self) -> None:
        self.code: list[Item] = []
        self._known: dict[Buffer, None] = {}
        self._results: list[Buffer] = []
        self._stale = words(1)

    def __contains__(self, view: View) -> bool:
        """Whether these numbers are the same in every batch."""
        return view.buffer in self._known

    def add(self, view: View) -> None:
        self._known[view.buffer] = None

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Whatever the calls added to `code` meanwhile touch is steady too."""
        start = len(self.code)
        yield
        self._known |= _buffers(self.code[start:])

    def open(self, tape: Tape) -> None:
        """Put the calls first on a finished tape, and keep what the rest of it reads of them."""
        if not self.code:
            return
        read = _buffers(tape.code)
        made = (buffer for buffer in self._known if buffer.data is None)
        self._results = [buffer for buffer in made if buffer.pinned or buffer in read]
        for buffer in self._results:
            buffer.pinned = True
        opening: list[Item] = []
        skip = Label()
        with tape.diverted(opening):
            tape.call(control_flow.unless, self._stale, jump=skip)
        tape.code[:0] = [*opening, *self.code, skip]

    def expire(self) -> None:
        """The parameters have changed."""
        self._stale[0] = 1

    def settle(self) -> None:
        """The tape has run."""
        self._stale[0] = 0

    def borrow(self, twin: "Steady") -> None:
        """Read the results of the same program's other copy, which has run, and hold none."""
        for mine, theirs in zip(self._results, twin._results, strict=True):
            if theirs.data is not None:
                mine.point_at(theirs.data)
        self.settle()


def steady_nodes(nodes: Iterable[Node]) -> set[Node]:
    """Those that no batch reaches. `nodes` come after their inputs."""
    found: set[Node] = set()
    for node in nodes:
        is_fixed = node.outputs and all(y.rows.count for y in node.outputs)
        if is_fixed and not node.op.is_effect and found.issuperset(node.needs()):
            found.add(node)
    return found


def _buffers(code: Iterable[Item]) -> dict[Buffer, None]:
    return {view.buffer: None for call in code if isinstance(call, Call) for view in call.views()}
