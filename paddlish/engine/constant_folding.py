"""Constant folding and weight prepacking: work of a forward-only program that no batch affects."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from paddlish.graph.ir import Node
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import Buffer, View, words
from paddlish.runtime.tape import Call, Item, Label, Tape


class FoldedConstants:
    """The tape's prologue: calls that are skipped while the parameters stay unchanged."""

    def __init__(self) -> None:
        self.code: list[Item] = []
        self._constant: dict[Buffer, None] = {}
        self._results: list[Buffer] = []
        self._stale = words(1)

    def __contains__(self, view: View) -> bool:
        """Whether these numbers are the same in every batch."""
        return view.buffer in self._constant

    def add(self, view: View) -> None:
        self._constant[view.buffer] = None

    @contextmanager
    def tracking(self) -> Iterator[None]:
        """Mark as constant every buffer that the calls added to `code` in this block touch."""
        start = len(self.code)
        yield
        self._constant |= _buffers(self.code[start:])

    def prepend_to(self, tape: Tape) -> None:
        """Put the calls first on a finished tape, and pin the results that the rest of it reads."""
        if not self.code:
            return
        read = _buffers(tape.code)
        computed = (buffer for buffer in self._constant if buffer.data is None)
        self._results = [buffer for buffer in computed if buffer.persistent or buffer in read]
        for buffer in self._results:
            buffer.persistent = True
        guard: list[Item] = []
        skip = Label()
        with tape.recording_into(guard):
            tape.call(control_flow.unless, self._stale, jump=skip)
        tape.code[:0] = [*guard, *self.code, skip]

    def invalidate(self) -> None:
        """Recompute at the next call, as the parameters have changed."""
        self._stale[0] = 1

    def mark_fresh(self) -> None:
        """Skip the prologue from now on, as the tape has run it."""
        self._stale[0] = 0

    def share_from(self, replica: "FoldedConstants") -> None:
        """Alias the results of a replica of this program that has run, and hold no copy."""
        for own, theirs in zip(self._results, replica._results, strict=True):
            if theirs.data is not None:
                own.point_at(theirs.data)
        self.mark_fresh()


def constant_nodes(nodes: Iterable[Node]) -> set[Node]:
    """The nodes that depend on no batch. `nodes` are in topological order."""
    constant: set[Node] = set()
    for node in nodes:
        is_fixed = node.outputs and all(y.rows.count for y in node.outputs)
        if is_fixed and not node.op.has_side_effects and constant.issuperset(node.dependencies()):
            constant.add(node)
    return constant


def _buffers(code: Iterable[Item]) -> dict[Buffer, None]:
    return {view.buffer: None for call in code if isinstance(call, Call) for view in call.views()}
