"""Turn a tape into one that the host plays alone, queueing the card's share as it goes."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from paddlish.jit.cuda.access_analysis import effects_of
from paddlish.jit.cuda.retarget import TEAM, WARP, Variant, without_blocks
from paddlish.kernels.cpu import matmul
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import Block, Buffer, View, Window, address_of, words
from paddlish.runtime.cuda import launch_queue
from paddlish.runtime.cuda.launches import with_twins
from paddlish.runtime.cuda.memory import CardBlock, Memory, Mirror
from paddlish.runtime.cuda.overrides import TWINS
from paddlish.runtime.cuda.placement import Home, Placement, is_cells, touched, written
from paddlish.runtime.cuda.recorder import Walk
from paddlish.runtime.memory_planner import allocate
from paddlish.runtime.tape import Call, Item, Label, Tape, flattened, words_of

NOTES = 4096
"""How many batches may pass before the host looks whether a kernel has failed."""
MOST_SPLITS = 1024


class Lowered:
    """The tape, and what its player must know of the card's side."""

    def __init__(self, source: Tape, memory: Memory) -> None:
        self.memory, self._queue = memory, memory.stream.queue
        self.placement = placement = Placement(source, memory, TWINS)
        self.recorded = recorded = with_twins(source, placement, memory.stream.processors)
        self.tape = Tape(loops=source.loops, state=source.state)
        self.pointers: dict[Buffer, Window] = defaultdict(partial(words, 0))
        """Each buffer's address on the card, if it lives there."""
        self.arrays: dict[Buffer, str] = {}
        """Those of them that are NumPy arrays, each with a layer that uses it."""
        self.written: set[Buffer] = set()
        self.blocks: list[CardBlock] = []
        self.fallible: list[Call] = []
        """The launches that can report an error, by number."""

        calls = [item for item in recorded.code if isinstance(item, Call)]
        self._copies: dict[Home, Window] = {
            placement.home(view): words(-1, 0, 0, 0)
            for call in recorded.walks
            for view in touched(call)
            if not placement.is_on_card(view)
        }
        self.noted = _cells(call for call in calls if call not in recorded.walks)
        self.notes = np.zeros((NOTES, max(len(self.noted), 1)), np.int64)
        self._launches: dict[Call, tuple[Call, Variant, Window]] = {}
        self._is_noted = False
        for item in recorded.code:
            self._lower(item)
        self._join(allocate(self.tape, self._new_block, placement.on_card))
        functions = memory.stream.functions(variant for _, variant, _ in self._launches.values())
        for _, variant, how in self._launches.values():
            how[launch_queue.FUNCTION] = functions[variant]

    def _new_block(self) -> Block:
        self.blocks.append(CardBlock([], self.memory, self.pointers))
        return self.blocks[-1]

    def _lower(self, item: Item) -> None:
        if not isinstance(item, Call):
            self.tape.code.append(item)
            self._is_noted = False
            return
        self.tape.owner = item.owner
        for view in item.views():
            if self.placement.is_on_card(view) and isinstance(self.placement.home(view), Mirror):
                self.arrays.setdefault(view.buffer, item.owner)
        if item not in self.recorded.walks:
            self._lower_for_host(item)
            self._is_noted = False
            return
        self.written.update(view.buffer for view in written(item))
        if item.kernel is matmul.multiply:
            c, _, a, b, how = item.arguments
            forms = how.left_transposed, how.right_form == matmul.TRANSPOSED, how.started
            self._enqueue(item, launch_queue.multiply, self._recipe(item, [c, a, b]), *forms)
        else:
            self._launch(item, self.recorded.walks[item])

    def _lower_for_host(self, call: Call) -> None:
        tape, is_on_card = self.tape, self.placement.is_on_card
        if call.kernel is control_flow.next_batch:
            tape.call(launch_queue.flush, self._queue)
        for home in dict.fromkeys(map(self.placement.home, written(call))):
            if home in self._copies:
                tape.call(launch_queue.forget, self._copies[home])
        if call.on_stop and (shown := list(filter(is_on_card, call.shown))):
            call = replace(call, on_stop=partial(self._show, call.on_stop, shown))
        if wanted := list(filter(is_on_card, touched(call))):
            tape.host(lambda *_: self._transfer(wanted, False), *wanted)
        if not (changed := list(filter(is_on_card, written(call)))):
            tape.code.append(call)
            return

        def send() -> None:
            tape.host(lambda *_: self._transfer(changed, True), *changed)

        jumped, done = Label(), Label()
        tape.code.append(replace(call, jump=call.jump and jumped, overwrite=None))
        send()
        if call.jump:
            tape.call(control_flow.always, jump=done)
            tape.place(jumped)
            send()
            tape.call(control_flow.always, jump=call.jump)
            tape.place(done)

    def _show(self, on_stop: Callable[[int], None], views: list[View], status: int) -> None:
        """Python may read and write what it is shown."""
        self._transfer(views, False)
        on_stop(status)
        self._transfer(views, True)

    def _transfer(self, views: list[View], to_card: bool) -> None:
        for view in views:
            first, count = view.window[:2].tolist()
            if count and view.buffer.data is not None:
                start = view.offset + first * view.stride
                numbers = view.buffer.data[start : start + (count - 1) * view.stride + view.width]
                address = int(self.pointers[view.buffer][0]) + start * numbers.itemsize
                if to_card:
                    self.memory.stream.upload(address, numbers)
                elif numbers.flags.writeable:
                    self.memory.stream.download(numbers, address)

    def _launch(self, call: Call, walk: Walk) -> None:
        effects = effects_of(call.signature())
        group = WARP if effects.has_lanes and not walk.alone else 1
        how = np.zeros(launch_queue.LAUNCH_WORDS, np.int64)
        how[launch_queue.GROUP], how[launch_queue.MOST_PARTS], how[launch_queue.NUMBER] = (
            group,
            walk.most,
            -1,
        )
        how[launch_queue.WARPS] = TEAM if walk.team else 0
        how[launch_queue.ROWS_AT] = address_of(walk.rows) + 8
        how[launch_queue.PER_ROW] = max(1, round(walk.per_row * launch_queue.UNIT))
        how[launch_queue.SPLITS] = min(-(-walk.columns // WARP), MOST_SPLITS)
        if effects.has_status:
            how[launch_queue.NUMBER] = len(self.fallible)
            self.fallible.append(call)
            if not self._is_noted:
                addresses = words(*map(address_of, self.noted))
                self.tape.call(launch_queue.note, self._queue.state, self.notes, addresses)
                self._is_noted = True
        variant = Variant(without_blocks(call.signature()), group, walk.team)
        recipe = self._recipe(call, flattened(tuple(call.arguments)))
        queued = self._enqueue(call, launch_queue.launch, how, recipe, variant.words)
        self._launches[queued] = call, variant, how

    def _enqueue(self, call: Call, kernel: Any, *arguments: Any) -> Call:
        self.tape.call(kernel, self._queue, *arguments, overwrite=call.overwrite)
        queued: Any = self.tape.code[-1]
        queued.shown = tuple(call.views())
        return queued  # type: ignore[no-any-return]

    def _recipe(self, call: Call, arguments: Iterable[Any]) -> Window:
        rows, read = [], touched(call)
        for view in arguments:
            if not isinstance(view, View):
                rows += [
                    [launch_queue.WORD, word] + [0] * (launch_queue.RECIPE_WORDS - 2)
                    for word in words_of(view)
                ]
                continue
            buffer, copy = view.buffer, self._copies.get(self.placement.home(view))
            if copy is not None and view in read:
                kind, pointer, copy_at = launch_queue.STAGED, buffer.pointer, address_of(copy)
            else:
                kind, pointer, copy_at = launch_queue.RESIDENT, self.pointers[buffer], 0
            place = address_of(pointer), address_of(view.window), view.offset
            sizes = view.width, view.stride, buffer.dtype.itemsize, buffer.row_bytes
            rows.append([kind, *place, *sizes, address_of(buffer.extent.cells), copy_at])
        return np.array(rows, np.int64).reshape(-1, launch_queue.RECIPE_WORDS)

    def _join(self, blocks: dict[Buffer, Block]) -> None:
        """Let launches of one kernel that follow each other, and are independent, go as one."""

        def memories(views: list[View]) -> set[Any]:
            on_card = filter(self.placement.is_on_card, views)
            return {blocks.get(view.buffer) or self.placement.home(view) for view in on_card}

        code: list[Item] = []
        last, reads, writes = None, set[Any](), set[Any]()
        for item in self.tape.code:
            if (
                not isinstance(item, Call)
                or item.jump
                or item.kernel in (launch_queue.multiply, launch_queue.note)
            ):
                last = None
            elif item in self._launches:
                call, variant, how = self._launches[item]
                if call in self.recorded.copies and _is_in_place(call, blocks):
                    continue
                used, changed = memories(touched(call)), memories(written(call))
                how[launch_queue.JOINS] = variant == last and not (used & writes or changed & reads)
                reads, writes = (
                    (reads | used, writes | changed) if how[launch_queue.JOINS] else (used, changed)
                )
                last = variant
            code.append(item)
        self.tape.code = code


def _is_in_place(call: Call, blocks: dict[Buffer, Block]) -> bool:
    y, x = call.arguments[:2]
    alike = y.window is x.window and (y.offset, y.stride, y.width) == (x.offset, x.stride, x.width)
    return alike and blocks.get(y.buffer, y.buffer) is blocks.get(x.buffer, x.buffer)


def _cells(calls: Iterable[Call]) -> list[Window]:
    """Each word of the counters and clocks that these calls move on."""
    found: dict[int, Window] = {}
    for call in calls:
        for view in written(call):
            data = view.buffer.data
            is_clock = data is not None and data.dtype == np.float64 and data.nbytes <= 64
            is_extent = call.on_stop and view is call.arguments[0] and len(view.array()) == 3
            if data is not None and (is_cells(view) or is_clock) and not is_extent:
                found |= {address_of(cell): cell for cell in data.view(np.int64)[:, None]}
    return list(found.values())
