"""The sharding plan: which tables are sharded by row, and which have sparse gradients."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from paddlish.engine.rewrites.data_parallel import find_unsplittable_node
from paddlish.engine.rewrites.sparse_gradients import table_lookups
from paddlish.graph import ops
from paddlish.graph.ir import Value
from paddlish.graph.lowering import Network
from paddlish.graph.model import Parameter
from paddlish.optim.update_modes import UNIQUE_IDS_PER_SAMPLE
from paddlish.training.options import JobOptions

logger = logging.getLogger("paddlish")

LARGE_TABLE = 1 << 23
"""In elements: 32 MiB of values."""
MANY_RANKS = 4
"""Every replica of a table needs the gradient rows of every rank, but a shard only its own."""


@dataclass(frozen=True)
class ShardingPlan:
    sharded: Mapping[str, Parameter] = field(default_factory=dict)
    sparse: frozenset[str] = frozenset()
    """The other tables of which a batch uses few rows, however they are updated."""
    splits_batches: bool = False
    sequences: tuple[str, ...] = ()
    """The slots whose lengths tell how much work a sample is."""


def plan_sharding(
    options: JobOptions, networks: Sequence[Network], world_size: int
) -> ShardingPlan:
    model = networks[0].model
    parameters = model.parameters
    is_training = options.job != "test"
    graphs = [network.graph(options.beam_size) for network in networks]
    lookups = list(map(table_lookups, graphs))
    read_densely = {
        node.op.parameter.name
        for graph, found in zip(graphs, lookups, strict=True)
        for node in graph.nodes()
        if isinstance(node.op, ops.Weight) and node.op.parameter.name not in found
    }
    tables = {name: ids for name, ids in lookups[0].items() if name not in read_densely}

    batch_size = model.settings.batch_size

    def is_sharded(table: Parameter) -> bool:
        if table.name not in tables or table.shape[0] < world_size:
            return False
        if options.shard_tables != "auto":
            return options.shard_tables == "all"
        is_sparse = _is_sparse(table, tables[table.name], batch_size / world_size)
        return table.size >= LARGE_TABLE or (world_size >= MANY_RANKS and is_sparse and is_training)

    sharded = {name: table for name, table in parameters.items() if is_sharded(table)}
    for name, parameter in parameters.items():
        if name in sharded:
            logger.info(
                "Table %s (%d x %d) is sharded among %d ranks", name, *parameter.shape, world_size
            )
        elif name not in tables and parameter.size >= LARGE_TABLE:
            logger.info("Every rank holds all of %s, as it is not read by ids alone", name)

    sparse = (
        x for x, ids in tables.items() if is_training and _is_sparse(parameters[x], ids, batch_size)
    )
    found = (find_unsplittable_node(graph, training=is_training) for graph in graphs)
    unsplittable = [node.owner for node in found if node]
    if options.predict_output_dir:
        unsplittable += [x for x in model.outputs if not _has_rows_of_samples(graphs[0].values[x])]
    if unsplittable:
        logger.warning(
            "%s needs the whole batch in one place, so rank 0 computes every batch alone",
            unsplittable[0],
        )
    sequences = (name for name, slot in networks[0].slots.items() if slot.type.seq_type)
    return ShardingPlan(sharded, frozenset(sparse), not unsplittable, tuple(sequences))


def _has_rows_of_samples(output: Value) -> bool:
    return output.rows.count is None and not isinstance(output.op, ops.Transpose)


def _is_sparse(table: Parameter, lookups: Sequence[Value], batch_size: float) -> bool:
    used = batch_size * sum(UNIQUE_IDS_PER_SAMPLE if ids.rows.level else 1 for ids in lookups)
    return not table.static and 2 * used < table.shape[0]
