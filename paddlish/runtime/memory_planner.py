"""The memory planner: liveness analysis of a tape, so that buffers reuse each other's memory."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

from paddlish.runtime.buffers import Buffer, Extent, MemoryBlock
from paddlish.runtime.tape import Call, Tape


@dataclass(eq=False)
class _LiveRange:
    """The positions on the tape at which a chain of in-place buffers is live."""

    buffers: list[Buffer]
    first: int
    last: int


def allocate(
    tape: Tape,
    new_device_block: Callable[[], MemoryBlock] | None = None,
    on_device: Container[Any] = (),
) -> dict[Buffer, MemoryBlock]:
    """Assign buffers to blocks by best fit, and allocate. Host and device blocks are separate."""
    positions = {item: at for at, item in enumerate(tape.code)}
    calls = [(at, item) for item, at in positions.items() if isinstance(item, Call)]
    loops = [(positions[first], positions[last]) for first, last in tape.loops]

    live_ranges: dict[Buffer, _LiveRange] = {}
    # In a loop, a step may overwrite only its own rows, and only if no other step reads them.
    read_across_steps: set[Buffer] = set()
    for at, call in calls:
        for view in call.views():
            if view.buffer.data is None:
                live_ranges.setdefault(view.buffer, _LiveRange([view.buffer], at, at)).last = at
                if view.is_all_rows and any(first < at < last for first, last in loops):
                    read_across_steps.add(view.buffer)

    for at, call in calls:
        if call.overwrite and all(
            view.has_all_columns and view.buffer in live_ranges for view in call.overwrite
        ):
            old, new = (view.buffer for view in call.overwrite)
            if (
                live_ranges[old].last == at == live_ranges[new].first
                and _can_alias(old, new)
                and (old in on_device) == (new in on_device)
                and old not in read_across_steps
            ):
                live_ranges[old].buffers.append(new)
                live_ranges[old].last = live_ranges[new].last
                live_ranges[new] = live_ranges[old]

    free_from: dict[Extent, dict[MemoryBlock, int]] = {}
    for live in sorted(
        (_extended_over_loops(live, loops) for live in dict.fromkeys(live_ranges.values())),
        key=lambda live: live.first,
    ):
        buffer = live.buffers[0]
        blocks = free_from.setdefault(buffer.extent, {})
        make = (
            new_device_block
            if new_device_block and buffer in on_device
            else lambda: MemoryBlock([])
        )
        free = [
            block
            for block, at in blocks.items()
            if at <= live.first
            and not buffer.persistent
            and (block.buffers[0] in on_device) == (buffer in on_device)
        ]
        best_fit = min(free, key=lambda x: abs(x.row_bytes - buffer.row_bytes), default=None)
        block = best_fit or make()
        block.buffers += live.buffers
        blocks[block] = len(tape.code) if buffer.persistent else live.last + 1
    for extent, blocks in free_from.items():
        extent.add_blocks(blocks)
    return {x: block for blocks in free_from.values() for block in blocks for x in block.buffers}


def _can_alias(old: Buffer, new: Buffer) -> bool:
    same_shape = old.extent is new.extent and old.width == new.width and old.dtype == new.dtype
    return same_shape and old is not new and not old.persistent and not new.persistent


def _extended_over_loops(live: _LiveRange, loops: list[tuple[int, int]]) -> _LiveRange:
    """A buffer that is live anywhere in a loop is live throughout it."""
    for first, last in loops:
        if live.first <= last and first <= live.last:
            live.first, live.last = min(live.first, first), max(live.last, last)
    return live
