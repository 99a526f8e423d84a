"""Give a tape's buffers their memory, sharing it among those that are never in use together."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

from paddlish.runtime.buffers import Block, Buffer, Extent
from paddlish.runtime.tape import Call, Tape


@dataclass(eq=False)
class _Life:
    """The calls during which some buffers, each overwriting the one before, hold data."""

    buffers: list[Buffer]
    first: int
    last: int


def allocate(
    tape: Tape, new_card_block: Callable[[], Block] | None = None, on_card: Container[Any] = ()
) -> dict[Buffer, Block]:
    """Buffers that are `on_card` share blocks only with each other."""
    places = {item: at for at, item in enumerate(tape.code)}
    calls = [(at, item) for item, at in places.items() if isinstance(item, Call)]
    loops = [(places[first], places[last]) for first, last in tape.loops]

    lives: dict[Buffer, _Life] = {}
    # In a loop, a step may overwrite only its own rows, and only if no other step reads them.
    read_across_steps: set[Buffer] = set()
    for at, call in calls:
        for view in call.views():
            if view.buffer.data is None:
                lives.setdefault(view.buffer, _Life([view.buffer], at, at)).last = at
                if view.is_all_rows and any(first < at < last for first, last in loops):
                    read_across_steps.add(view.buffer)

    for at, call in calls:
        if call.overwrite and all(
            view.is_entire and view.buffer in lives for view in call.overwrite
        ):
            old, new = (view.buffer for view in call.overwrite)
            if (
                lives[old].last == at == lives[new].first
                and _alike(old, new)
                and (old in on_card) == (new in on_card)
                and old not in read_across_steps
            ):
                lives[old].buffers.append(new)
                lives[old].last = lives[new].last
                lives[new] = lives[old]

    free_from: dict[Extent, dict[Block, int]] = {}
    for life in sorted(
        (_stretched(life, loops) for life in dict.fromkeys(lives.values())),
        key=lambda life: life.first,
    ):
        buffer = life.buffers[0]
        blocks = free_from.setdefault(buffer.extent, {})
        make = new_card_block if new_card_block and buffer in on_card else lambda: Block([])
        free = [
            block
            for block, at in blocks.items()
            if at <= life.first
            and not buffer.pinned
            and (block.buffers[0] in on_card) == (buffer in on_card)
        ]
        nearest = min(free, key=lambda x: abs(x.row_bytes - buffer.row_bytes), default=None)
        block = nearest or make()
        block.buffers += life.buffers
        blocks[block] = len(tape.code) if buffer.pinned else life.last + 1
    for extent, blocks in free_from.items():
        extent.adopt(blocks)
    return {x: block for blocks in free_from.values() for block in blocks for x in block.buffers}


def _alike(old: Buffer, new: Buffer) -> bool:
    same_shape = old.extent is new.extent and old.width == new.width and old.dtype == new.dtype
    return same_shape and old is not new and not old.pinned and not new.pinned


def _stretched(life: _Life, loops: list[tuple[int, int]]) -> _Life:
    """What a loop touches at any step lasts through all of them."""
    for first, last in loops:
        if life.first <= last and first <= life.last:
            life.first, life.last = min(life.first, first), max(life.last, last)
    return life
