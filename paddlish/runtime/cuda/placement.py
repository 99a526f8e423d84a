"""Which calls of a tape go to the card: those that its parameters reach.

So whatever follows from the batch alone stays on the host, which therefore knows every height and
finds every bad id without asking the card.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from paddlish.jit.cuda.access_analysis import effects_of
from paddlish.jit.language import Kernel
from paddlish.kernels.cpu import matmul
from paddlish.kernels.cpu.sequence import beam_search
from paddlish.kernels.io import gather_batch
from paddlish.runtime.buffers import Buffer, View
from paddlish.runtime.cuda.memory import Memory, Mirror
from paddlish.runtime.tape import Call, Tape

SMALL = 4096
"""Bytes. An array of constants up to this size travels with each batch."""

STAYING = {beam_search.extend}
"""The paths that a search keeps arrange every later step, so the host must know them anyway."""

Home: TypeAlias = Buffer | Mirror
"""What lives on one side or the other as a whole: a tape's own buffer, or a NumPy array."""


def touched(call: Call) -> list[View]:
    views = list(call.views())
    return [views[at] for at in sorted(effects_of(call.signature()).touched)]


def written(call: Call) -> list[View]:
    views = list(call.views())
    if call.kernel is matmul.multiply:  # Its source cannot tell a factor from a packed copy.
        return views[:1]
    return [views[at] for at in sorted(effects_of(call.signature()).written)]


def is_cells(view: View) -> bool:
    """Whether it is one of the counters and windows that steer a tape. The host keeps those."""
    data = view.buffer.data
    return data is not None and view.ndim == 1 and data.dtype == np.int64 and data.nbytes <= 64


class Placement:
    def __init__(self, tape: Tape, memory: Memory, twins: Container[Kernel]) -> None:
        self._memory, self._twins = memory, twins
        self._homes: dict[Buffer, Home] = {}
        self._host_layers = tape.host_layers
        self._host_only: set[Home] = set()
        for name, values in tape.parameters.items():
            mirror = memory.mirror(values)
            mirror.name = f"parameter '{name}'"
            if name in tape.host_parameters:
                self._host_only.add(mirror)
            else:
                mirror.is_retained = mirror.lives_on_card = True

        calls = [item for item in tape.code if isinstance(item, Call)]
        self.calls: set[Call] = set()
        """Those on the card."""
        self.on_card: set[Home] = {
            home
            for call in calls
            for home in self._homes_of(call.views())
            if isinstance(home, Mirror) and home.lives_on_card
        }
        waiting = {x: set(self._homes_of(touched(x))) for x in calls if self._may_move(x)}
        self._users: dict[Buffer, list[Call]] = defaultdict(list)
        for call in calls:
            for view in (*touched(call), *call.shown):
                self._users[view.buffer].append(call)
        size = -1
        while size != len(self.calls):
            size = len(self.calls)
            for call, homes in waiting.items():
                if call not in self.calls and (homes & self.on_card or self._feeds_the_card(call)):
                    self.move(call)

    def home(self, view: View) -> Home:
        """Ask before the tape is allocated, while only arrays have data."""
        buffer = view.buffer
        if buffer not in self._homes:
            self._homes[buffer] = (
                buffer if buffer.data is None else self._memory.mirror(buffer.data)
            )
        return self._homes[buffer]

    def _homes_of(self, views: Iterable[View]) -> Iterator[Home]:
        return map(self.home, views)

    def is_on_card(self, view: View) -> bool:
        return self.home(view) in self.on_card

    def _may_move(self, call: Call) -> bool:
        if call.owner in self._host_layers or self._host_only & set(self._homes_of(touched(call))):
            return False
        if call.kernel.__module__ == gather_batch.__name__:  # They read all the samples of a pass.
            return False
        steers = call.jump or call.kernel in STAYING or any(map(is_cells, written(call)))
        is_portable = effects_of(call.signature()).is_portable
        return call.kernel in self._twins or (is_portable and not steers)

    def _feeds_the_card(self, call: Call) -> bool:
        """Whether it works on the batch's real numbers for the card alone, as unfolding does."""
        outputs = {view.buffer for view in written(call)}
        inputs = {view.buffer for view in touched(call)} - outputs
        readers = {user for buffer in outputs for user in self._users[buffer]} - {call}
        is_arithmetic = any(map(_is_real, inputs)) and all(map(_is_real, outputs))
        return bool(is_arithmetic and call.rows and readers and readers <= self.calls)

    def move(self, call: Call) -> None:
        """Put a call on the card, with what it writes and the large arrays that it reads."""
        self.calls.add(call)
        for view in written(call):
            if not is_cells(view):
                self.on_card.add(home := self.home(view))
                if isinstance(home, Mirror) and home.is_retained:
                    home.lives_on_card = True
        self.on_card.update(self._homes_of(filter(_is_large_array, touched(call))))


def _is_real(buffer: Buffer) -> bool:
    return buffer.data is None and buffer.dtype.kind == "f"


def _is_large_array(view: View) -> bool:
    data: Any = view.buffer.data
    return data is not None and data.nbytes > SMALL
