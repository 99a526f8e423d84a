"""The engine's `GradientSync` over MPI: records the collectives of one program on its tape."""

from collections import defaultdict
from collections.abc import Mapping

from paddlish.distributed.communicator import Communicator
from paddlish.distributed.gradient_buckets import GradientBuckets
from paddlish.distributed.progress_threads import ProgressThread
from paddlish.distributed.sharded_embedding import ShardedLookup, record_replicated_sums
from paddlish.distributed.sharding_plan import ShardingPlan
from paddlish.engine.collectives import ShardedRead
from paddlish.engine.parameters import Gradient, ParameterStore
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import Tape


class MpiGradientSync:
    def __init__(
        self, comm: Communicator, progress_thread: ProgressThread, plan: ShardingPlan
    ) -> None:
        self.collectives = comm
        self.sharded = plan.sharded
        self.row_wise = plan.sparse.union(plan.sharded)
        self._buckets = GradientBuckets(comm, progress_thread)
        self._fetched: list[ShardedLookup] = []

    def record_reads(self, tape: Tape, reads: Mapping[str, ShardedRead]) -> None:
        tape.owner = "(fetch rows)"
        table_groups: dict[object, dict[str, ShardedRead]] = defaultdict(dict)
        for name, read in reads.items():
            table_groups[read.out.width, read.requires_grad][name] = read
        self._fetched = [
            ShardedLookup(self.collectives, tape, tables) for tables in table_groups.values()
        ]

    def record_gradient_ready(self, tape: Tape, name: str, gradient: View) -> None:
        tape.owner = "(sum dense)"
        self._buckets.record_add(tape, name, gradient)

    def record_all_reduce(
        self, tape: Tape, stores: Mapping[str, ParameterStore], gradients: Mapping[str, Gradient]
    ) -> dict[str, Gradient]:
        tape.owner = "(sum dense)"
        replicated: dict[int, dict[str, ParameterStore]] = defaultdict(dict)
        for name, gradient in gradients.items():
            if gradient.ids is None and name not in self._buckets:
                self._buckets.record_add(tape, name, gradient.values)
            elif gradient.ids is not None and name not in self.sharded:
                replicated[gradient.values.width][name] = stores[name]
        self._buckets.record_send(tape)

        tape.owner = "(sum rows)"
        sums = {name: Gradient(view) for name, view in self._buckets.sums.items()}
        for tables in replicated.values():
            sums |= record_replicated_sums(self.collectives, tape, tables, gradients)
        for rows in self._fetched:
            sums |= rows.record_sums(tape, gradients)

        tape.owner = "(sum dense)"
        self._buckets.record_finish(tape)
        return {name: sums[name] for name in gradients}
