"""Chooses dense, lazy or sparse updates for each parameter, and records them on a tape."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.checkpoint.manifest import StoredArray
from paddlish.engine.parameters import Gradient, by_branch
from paddlish.engine.program import LOOKUP_WORK
from paddlish.engine.schedule import MIN_BRANCHES
from paddlish.engine.submodels import BRANCH_WORK
from paddlish.errors import ConfigError
from paddlish.graph.functional.embedding import NARROW_TABLE_WIDTH
from paddlish.graph.ir import Value
from paddlish.graph.model import Parameter
from paddlish.graph.settings import Settings
from paddlish.kernels.optim.step import Hyperparameters
from paddlish.optim.dense import DenseParameter, hyperparameters_for
from paddlish.optim.lazy import LazyTable, catch_up_rule, leaves_idle_rows_unchanged
from paddlish.optim.sparse import SparseTable
from paddlish.runtime.buffers import View, page_in
from paddlish.runtime.options import Tuning
from paddlish.runtime.tape import Tape

logger = logging.getLogger("paddlish")

UNIQUE_IDS_PER_SAMPLE = 32
"""A guess at the unique ids that one sequence, or one sparse vector, adds to a batch."""
_STATELESS = "stateless"
"""The saved mode of a parameter that has nothing but its values."""


def make_trainable(
    parameter: Parameter,
    values: NDArray[Any],
    lookups: Sequence[Value],
    settings: Settings,
    clock: NDArray[np.float64],
    tuning: Tuning,
    saved_mode: str | None = None,
) -> DenseParameter:
    """`lookups` are the ids that read the parameter, or none if anything else reads it."""
    hyper = hyperparameters_for(parameter, settings.optimizer)
    store_type, reason = choose_mode(parameter, lookups, settings, hyper, tuning, saved_mode)
    if lookups or parameter.sparse_update:
        log_mode(parameter, reason)
    store = store_type(values, settings, hyper, clock)
    if not store.is_row_wise:
        page_in(*store.state().values())
    return store


def log_mode(table: Parameter, mode: str) -> None:
    logger.info("Table %s (%d x %d): %s", table.name, *table.shape, mode)


def choose_mode(
    parameter: Parameter,
    lookups: Sequence[Value],
    settings: Settings,
    hyper: Hyperparameters,
    tuning: Tuning,
    saved_mode: str | None = None,
) -> tuple[type[DenseParameter], str]:
    """The class that updates a parameter, and why. A resumed run keeps its `saved_mode`."""
    if not lookups:
        return DenseParameter, "dense updates, since it is not read by the provider's ids alone"
    if parameter.sparse_update and _takes_sparse_updates(parameter, settings, hyper):
        return SparseTable, "sparse updates, of the rows that each batch uses"
    touched = settings.batch_size * sum(
        UNIQUE_IDS_PER_SAMPLE if ids.rows.level else 1 for ids in lookups
    )
    is_small = touched * (3 * parameter.shape[1] + 40) >= parameter.size
    is_stateless = saved_mode == _STATELESS and leaves_idle_rows_unchanged(settings, hyper)
    may_choose = not saved_mode or is_stateless
    if not may_choose and saved_mode != LazyTable.mode:
        return DenseParameter, "dense updates, as in the checkpoint"
    if may_choose and (tuning.never_lazy or (is_small and not tuning.always_lazy)):
        return DenseParameter, "dense updates, which are the faster at this size"
    if isinstance(obstacle := catch_up_rule(settings, hyper), str):
        return DenseParameter, f"dense updates, since idle rows have no closed form {obstacle}"
    return LazyTable, "lazy updates, with the results of dense ones"


def _takes_sparse_updates(table: Parameter, settings: Settings, hyper: Hyperparameters) -> bool:
    """Whether `sparse_update` differs from dense training, which a lazy table gives as cheaply."""
    optimizer = settings.optimizer
    if optimizer.defines("sparse_scale"):
        return not (hyper.momentum and hyper.l2) and not leaves_idle_rows_unchanged(settings, hyper)
    if not optimizer.defines("catch_up"):
        raise ConfigError(
            f"parameter '{table.name}' has sparse_update, but {type(optimizer).__name__} has no "
            "rule for updating a table by rows. Remove sparse_update to update it densely"
        )
    return False


def saved_modes(parameters: Iterable[str], stored: Sequence[StoredArray]) -> dict[str, str]:
    """How each parameter was updated, which the names in a checkpoint's state show."""
    paths = (array.name.split("/") for array in stored)
    found = {path[2]: path[3] for path in paths if path[:2] == ["learner", "parameter"]}
    return {name: found.get(name, _STATELESS) for name in parameters}


def record_updates(
    tape: Tape,
    stores: Mapping[str, DenseParameter],
    gradients: Mapping[str, Gradient],
    batch: View,
    threads: int,
) -> None:
    """Given several narrow tables a thread, each goes to one. All threads split other updates."""
    branches = by_branch(gradients)
    for names in tape.fork(branches, batch, BRANCH_WORK):
        for name in names:
            stores[name].record_update(tape, gradients[name])
    forked = {name for names in branches for name in names}
    stores = {name: store for name, store in stores.items() if name not in forked}
    narrow = [
        name
        for name, store in stores.items()
        if store.is_row_wise and store.values.shape[1] <= NARROW_TABLE_WIDTH
    ]
    if len(narrow) < max(MIN_BRANCHES, 3 * threads // 2):
        narrow = []
    for name in tape.fork(narrow, batch, LOOKUP_WORK):
        stores[name].record_update(tape, gradients.get(name))
    for name, store in stores.items():
        if store.is_row_wise and name not in narrow:
            store.record_update(tape, gradients.get(name))
    with tape.independent(threads):
        for name, store in stores.items():
            if not store.is_row_wise:
                store.record_update(tape, gradients.get(name))
