"""Expands the device's calls on a placed tape into kernel launches."""

from collections.abc import Iterator
from itertools import pairwise, zip_longest

from paddlish.runtime import interpreter
from paddlish.runtime.cuda.overrides import record_override
from paddlish.runtime.cuda.persistent_rnn import PersistentLoop
from paddlish.runtime.cuda.placement import Placement
from paddlish.runtime.cuda.recorder import Recorder
from paddlish.runtime.tape import Call, Item, Label, Tape


def apply_overrides(source: Tape, placement: Placement, multiprocessors: int) -> Recorder:
    """The tape with each device call replaced by launches, and the host calls that those need."""
    recorder, exits = Recorder(), dict[Item, Label]()
    loops = map(PersistentLoop, source.recurrences)
    fused = {each.loop.start: each for each in loops if each.can_fuse(placement)}
    for item in source.code:
        if item in fused:
            exits[fused[item].loop.end] = fused[item].record(recorder, multiprocessors)
        if isinstance(item, Call) and item in placement.calls:
            record_override(recorder, item)
        else:
            recorder.code.append(item)
        if item in exits:
            recorder.place(exits[item])
    for call in recorder.launch_configs:
        placement.move(call)
    recorder.code = list(_interleave_forks(recorder.code))
    return recorder


def _interleave_forks(code: list[Item]) -> Iterator[Item]:
    """Interleave a fork's branches, so that their launches of the same kernel can be merged."""
    at = 0
    while at < len(code):
        item = code[at]
        if not isinstance(item, Call) or item.kernel is not interpreter.open_fork:
            yield item
            at += 1
            continue
        labels = code[at + 1].branches  # type: ignore[union-attr]
        edges = [code.index(label, at) for label in labels]
        branches = (_split_between_jumps(code[first + 1 : stop]) for first, stop in pairwise(edges))
        yield labels[0]
        for fragments in zip_longest(*branches, fillvalue=[]):
            for fragment in fragments:
                yield from fragment
        at = edges[-1]


def _split_between_jumps(code: list[Item]) -> Iterator[list[Item]]:
    """Split code at every point that no jump crosses."""
    positions = {item: at for at, item in enumerate(code)}
    crossed: set[int] = set()
    for at, item in enumerate(code):
        if isinstance(item, Call) and item.jump:
            crossed.update(range(*sorted((at, positions[item.jump]))))
    start = 0
    for at in range(len(code)):
        if at not in crossed:
            yield code[start : at + 1]
            start = at + 1
