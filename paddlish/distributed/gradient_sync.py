"""The exchanges of one program, as the engine's `Peers`."""

from collections import defaultdict
from collections.abc import Mapping

from paddlish.distributed.communicator import World
from paddlish.distributed.gradient_buckets import Buckets
from paddlish.distributed.progress_threads import Pump
from paddlish.distributed.sharded_embedding import ShardedRows, record_replicated_sums
from paddlish.distributed.sharding_plan import Layout
from paddlish.engine.collectives import Read
from paddlish.engine.emitter import Store
from paddlish.engine.program import Gradient
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import Tape


class Exchange:
    def __init__(self, world: World, pump: Pump, layout: Layout) -> None:
        self.ranks = world
        self.sharded = layout.sharded
        self.by_rows = layout.sparse.union(layout.sharded)
        self._buckets = Buckets(world, pump)
        self._fetched: list[ShardedRows] = []

    def record_reads(self, tape: Tape, reads: Mapping[str, Read]) -> None:
        tape.owner = "(fetch rows)"
        groups: dict[object, dict[str, Read]] = defaultdict(dict)
        for name, read in reads.items():
            groups[read.out.width, read.learns][name] = read
        self._fetched = [ShardedRows(self.ranks, tape, group) for group in groups.values()]

    def record_finished(self, tape: Tape, name: str, gradient: View) -> None:
        tape.owner = "(sum dense)"
        self._buckets.record_add(tape, name, gradient)

    def record_sums(
        self, tape: Tape, stores: Mapping[str, Store], gradients: Mapping[str, Gradient]
    ) -> dict[str, Gradient]:
        tape.owner = "(sum dense)"
        replicated: dict[int, dict[str, Store]] = defaultdict(dict)
        for name, gradient in gradients.items():
            if gradient.ids is None and name not in self._buckets:
                self._buckets.record_add(tape, name, gradient.values)
            elif gradient.ids is not None and name not in self.sharded:
                replicated[gradient.values.width][name] = stores[name]
        self._buckets.record_send(tape)

        tape.owner = "(sum rows)"
        sums = {name: Gradient(view) for name, view in self._buckets.sums.items()}
        for group in replicated.values():
            sums |= record_replicated_sums(self.ranks, tape, group, gradients)
        for rows in self._fetched:
            sums |= rows.record_sums(tape, gradients)

        tape.owner = "(sum dense)"
        self._buckets.record_finish(tape)
        return {name: sums[name] for name in gradients}
