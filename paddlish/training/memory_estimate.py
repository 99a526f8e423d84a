"""The memory that a job's parameters need, and the budget that is left for its samples."""

import logging
from typing import NamedTuple

from paddlish.engine.rewrites.sparse_gradients import table_lookups
from paddlish.errors import ResourceError
from paddlish.graph.ir import topological_sort
from paddlish.graph.model import Parameter
from paddlish.optim import lazy, update_modes
from paddlish.optim.dense import DenseParameter, hyperparameters_for
from paddlish.resources import available_memory, format_size, parse_size
from paddlish.training.job import Job

logger = logging.getLogger("paddlish")

_AVERAGING_BYTES = 16
"""For each element: two sums in float64."""
_SMALL_MODEL = 1 << 20
"""In elements. Such a model's parameters all count as dense, which avoids building its graph."""


class _Need(NamedTuple):
    upfront: int
    """Bytes that the first batch touches."""
    on_demand: int = 0
    """A table's zeroed optimizer state, which the OS commits only as its rows are used."""


def plan_memory(job: Job) -> None:
    """Refuse a model that cannot fit, and give the data loaders their memory budgets."""
    available = available_memory() // job.group.local_world_size
    needs = memory_needs(job)
    upfront = sum(need.upfront for need in needs.values())
    if upfront > available:
        raise _out_of_memory_error(job, needs, upfront, available)
    total = sum(map(sum, needs.values()))
    if total > available:
        logger.warning(
            "If every row of its tables comes to be used, the model will need %s, "
            "but only %s are available",
            *map(format_size, (total, available)),
        )
    budget = parse_size(job.options.memory_budget) or max(available - total, available // 8) // 2
    if job.held_out and job.held_out.loader.holds_samples:
        job.held_out.loader.budget = budget // 4
        budget -= budget // 4
    job.data.loader.budget = budget


def memory_needs(job: Job) -> dict[Parameter, _Need]:
    """For this process, which may hold only some rows of a table."""
    return {
        each: _Need(*(size * job.group.local_shape(each)[0] // each.shape[0] for size in need))
        for each, need in _unsharded_needs(job).items()
    }


def _unsharded_needs(job: Job) -> dict[Parameter, _Need]:
    settings, options = job.model.settings, job.options
    parameters = job.model.parameters.values()
    itemsize = 8 if options.job == "checkgrad" else 4
    if options.job == "test":
        return {each: _Need(itemsize * each.size) for each in parameters}
    is_small = sum(each.size for each in parameters) <= _SMALL_MODEL
    lookups = {} if is_small else table_lookups(job.data.network.graph(options.beam_size))
    modes = job.saved_modes

    def need(parameter: Parameter) -> _Need:
        values = itemsize * parameter.size
        if parameter.static:
            return _Need(values)
        if options.job == "checkgrad":
            return _Need(2 * values)
        hyperparameters = hyperparameters_for(parameter, settings.optimizer)
        state = values * (settings.optimizer.moment_count + (hyperparameters.momentum != 0))
        sums = _AVERAGING_BYTES * parameter.size if settings.averaging else 0
        ids = lookups.get(parameter.name, ())
        store_type, _ = update_modes.choose_mode(
            parameter, ids, settings, hyperparameters, options.tuning, modes.get(parameter.name)
        )
        if store_type is lazy.LazyTable:
            return _Need(values, state + sums)
        averages = sums + values if sums and job.held_out else sums
        if store_type is DenseParameter:
            is_all_reduced = job.group.size > 1 and parameter.name not in job.group.sharded
            return _Need((4 if is_all_reduced else 2) * values + state + averages)
        return _Need(values + averages, state)

    return {each: need(each) for each in parameters}


def _out_of_memory_error(
    job: Job, needs: dict[Parameter, _Need], total: int, available: int
) -> ResourceError:
    largest = max(needs, key=lambda each: needs[each].upfront)
    graph = job.data.network.graph(job.options.beam_size)
    nodes = topological_sort([*graph.roots, *(value.node for value in graph.values.values())])
    readers = (node.owner for node in nodes if getattr(node.op, "parameter", None) is largest)
    layer = next(readers, None)
    place, owner = (f"{layer.place}: ", f" of {layer}") if layer else ("", "")
    height, width = largest.shape
    return ResourceError(
        f"{place}the model needs {format_size(total)} of memory, but only {format_size(available)} "
        f"are available. Parameter '{largest.name}'{owner} is {height:,} x {width:,}, and takes "
        f"{format_size(needs[largest].upfront)} with its gradient and optimizer state, if any."
    )
