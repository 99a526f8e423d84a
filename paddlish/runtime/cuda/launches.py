"""From a placed tape to the launches that stand for its calls."""

from collections.abc import Iterator
from itertools import pairwise, zip_longest

from paddlish.runtime import interpreter
from paddlish.runtime.cuda.overrides import record_twin
from paddlish.runtime.cuda.persistent_rnn import Recurrence
from paddlish.runtime.cuda.placement import Placement
from paddlish.runtime.cuda.recorder import Recorder
from paddlish.runtime.tape import Call, Item, Label, Tape


def with_twins(source: Tape, placement: Placement, processors: int) -> Recorder:
    """The tape with each of the card's calls as launches, and what those need of the host."""
    recorder, exits = Recorder(), dict[Item, Label]()
    fused = {loop.start: loop for loop in Recurrence.all_on(source) if loop.can_fuse(placement)}
    for item in source.code:
        if item in fused:
            exits[fused[item].end] = fused[item].record(recorder, processors)
        if isinstance(item, Call) and item in placement.calls:
            record_twin(recorder, item)
        else:
            recorder.code.append(item)
        if item in exits:
            recorder.place(exits[item])
    for call in recorder.walks:
        placement.move(call)
    recorder.code = list(_without_forks(recorder.code))
    return recorder


def _without_forks(code: list[Item]) -> Iterator[Item]:
    """A fork's branches take turns, so that their launches of one kernel can be joined."""
    at = 0
    while at < len(code):
        item = code[at]
        if not isinstance(item, Call) or item.kernel is not interpreter.open_fork:
            yield item
            at += 1
            continue
        labels = code[at + 1].branches  # type: ignore[union-attr]
        edges = [code.index(label, at) for label in labels]
        branches = (_turns(code[first + 1 : stop]) for first, stop in pairwise(edges))
        yield labels[0]
        for turns in zip_longest(*branches, fillvalue=[]):
            for turn in turns:
                yield from turn
        at = edges[-1]


def _turns(code: list[Item]) -> Iterator[list[Item]]:
    """Cut code wherever no jump crosses."""
    places = {item: at for at, item in enumerate(code)}
    crossed: set[int] = set()
    for at, item in enumerate(code):
        if isinstance(item, Call) and item.jump:
            crossed.update(range(*sorted((at, places[item.jump]))))
    start = 0
    for at in range(len(code)):
        if at not in crossed:
            yield code[start : at + 1]
            start = at + 1
