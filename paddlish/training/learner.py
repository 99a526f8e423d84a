"""A model in training: its parameters, their optimizer, and the program that steps them."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.checkpoint.shards import GlobalArray, local_rows
from paddlish.data.chunks import BatchGroup
from paddlish.engine.accumulators import Accumulators
from paddlish.engine.inputs import Inputs
from paddlish.engine.parameters import Gradient, ParameterStore
from paddlish.engine.program import LayerProfile, Program
from paddlish.engine.rewrites.sparse_gradients import table_lookups
from paddlish.graph.lowering import COST, Network
from paddlish.graph.lr_schedule import Schedule
from paddlish.graph.model import MetricSpec, Model
from paddlish.kernels.optim import dense
from paddlish.kernels.optim.step import CLOCK_SIZE
from paddlish.optim import update_modes
from paddlish.optim.averaging import Average
from paddlish.optim.dense import DenseParameter, FrozenParameter, read_row_blocks, row_blocks
from paddlish.runtime.buffers import View, aligned_empty, words
from paddlish.runtime.executor import Executor
from paddlish.runtime.tape import Tape
from paddlish.training.evaluation import Tester
from paddlish.training.forward import Values
from paddlish.training.logging import parameter_stats
from paddlish.training.metrics import Metrics
from paddlish.training.nan_check import (
    DivergenceError,
    diagnose,
    record_finite_checks,
    record_shared_finite_checks,
)
from paddlish.training.process_group import SINGLE_PROCESS, ProcessGroup

_REPLICATED_KEYS = ("history", "time", "paid")
"""The keys of a table's optimizer state that are not per row, and so are the same on all ranks."""


class Learner:
    def __init__(
        self,
        model: Model,
        network: Network,
        values: Mapping[str, NDArray[Any]],
        executor: Executor,
        *,
        schedule: Schedule | None = None,
        saved_modes: Mapping[str, str] | None = None,
        batches_done: int = 0,
        samples_done: int = 0,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        """Updates `values` in place. The counts place the run in its schedule and RNG streams."""
        self._model, self._network, self._executor = model, network, executor
        self._group, self._schedule = group, schedule or model.settings.schedule
        self.batches_done, self.samples_done = batches_done, samples_done
        self._pass_id, self._pass_began = 0, batches_done
        self._samples_in_pass = 0
        self._clock = np.zeros(CLOCK_SIZE)
        self._rates = View.of(np.empty(0))
        self._wants_statistics = words(0)
        self._statistics: dict[str, dict[str, float]] = {}

        self._graph = network.graph(executor.options.beam_size)
        for cost in (layer for layer in model.layers if layer.is_cost):
            # Prediction may lack a cost's inputs, but training may not.
            self._graph.value(cost, cost)
        if not any(layer.is_cost for layer in model.layers):
            logging.getLogger("paddlish").warning(
                "The config has no cost layer, so there are no gradients to learn from"
            )
        lookups = table_lookups(self._graph)
        self.trained: dict[str, DenseParameter] = {
            name: update_modes.make_trainable(
                parameter,
                values[name],
                lookups.get(name, ()),
                model.settings,
                self._clock,
                executor.options.tuning,
                (saved_modes or {}).get(name),
            )
            for name, parameter in model.parameters.items()
            if not parameter.static
        }
        for name, parameter in model.parameters.items():
            if parameter.static and lookups.get(name):
                update_modes.log_mode(
                    parameter, "no updates, since it is static or in inference mode"
                )
        self._stores = {
            name: self.trained.get(name) or FrozenParameter(values[name])
            for name in model.parameters
        }
        averaging = model.settings.averaging
        self._average = averaging and Average(averaging, self.trained, self._clock)
        self._accumulators = Accumulators()
        executor.keep_on_device(map(local_rows, self._state().values()))
        self._program = Program(
            self._graph,
            self._stores,
            executor,
            self._record_update,
            self._accumulators,
            group.gradient_sync(),
        )

    def _record_update(self, tape: Tape, inputs: Inputs, gradients: dict[str, Gradient]) -> None:
        tape.owner, threads = "(guard)", self._executor.options.threads
        costs = self._accumulators.sums(COST)
        if self._group.size == 1:
            record_finite_checks(tape, costs, gradients, inputs.order, threads)
        else:
            record_shared_finite_checks(tape, costs, gradients, self._group)
        tape.owner = "(update)"
        tape.call(dense.advance_clock, self._clock, self._rates, inputs.cursor)
        for name, gradient in gradients.items():
            views = filter(None, (gradient.values, gradient.ids))
            tape.call_host(
                partial(self._store_gradient_stats, name), *views, when=self._wants_statistics
            )
        update_modes.record_updates(tape, self.trained, gradients, inputs.order, threads)
        if self._average:
            self._average.record_update(tape)

    def _store_gradient_stats(self, name: str, *gradient: NDArray[Any]) -> None:
        store = self.trained[name]
        self._executor.sync_to_host([store.values, *store.state().values()])
        self._statistics[name] = parameter_stats.of_gradient(store, *gradient)

    @property
    def measures(self) -> list[MetricSpec]:
        return self._graph.metrics

    def state(self) -> dict[str, GlobalArray]:
        """The live arrays that `saved_values` leaves out. Filling them in place restores a run."""
        self._executor.acquire_for_write(map(local_rows, (state := self._state()).values()))
        return state

    def _state(self) -> dict[str, GlobalArray]:
        arrays: dict[str, GlobalArray] = {"clock": self._clock}
        for name, store in self.trained.items():
            local = store.state()
            if store.is_stale or (self._average and name in self._average):
                local = local | {"raw values": store.values}
            for key, x in local.items():
                array = x if key in _REPLICATED_KEYS else self._group.as_global(name, x)
                arrays[f"parameter/{name}/{store.mode}/{key}"] = array
        for key, x in self._average.state().items() if self._average else ():
            arrays[f"average/{key}"] = self._group.as_global(key.partition("sums ")[2], x)
        return arrays

    def rnn_state(self) -> dict[str, NDArray[Any]]:
        """The RNN state that `--prev_batch_state` has kept for the next batch."""
        return {name: rows.array() for name, rows in self._program.rnn_states.items()}

    def start_pass(
        self,
        pass_id: int,
        done: int = 0,
        samples: int = 0,
        rnn_state: Mapping[str, NDArray[Any]] | None = None,
    ) -> None:
        """A resumed pass has trained `done` batches of `samples`, which left `rnn_state`."""
        self._samples_in_pass = samples
        self._pass_id, self._pass_began = pass_id, self.batches_done - done
        self._program.reset_state()
        for name, array in (rnn_state or {}).items():
            self._program.rnn_states[name].restore(array)

    def end_pass(self) -> None:
        for name, store in self.trained.items():
            store.end_pass(self._executor)
            if step := self._model.parameters[name].round_to:
                store.round(self._executor, step)
        if self._average:
            self._average.end_pass(self.batches_done - self._pass_began)

    def train(self, batches: BatchGroup) -> Metrics:
        """One update for each batch, with no Python in between."""
        with self._stepping(batches):
            return self._group.reduce_metrics(
                Metrics.of(batches, self._graph, self._program.run(batches))
            )

    def profile(self, batches: BatchGroup) -> list[LayerProfile]:
        with self._stepping(batches):
            return self._program.profile(batches)

    @contextmanager
    def _stepping(self, batches: BatchGroup) -> Iterator[None]:
        done = self.batches_done
        self._advance_schedule(batches)
        try:
            yield
        except DivergenceError as error:
            at = int(self._program.inputs.cursor[0])
            batch = batches.between(at, at + 1)
            rnn_state, group = self._program.rnn_states, self._group
            cause = diagnose(
                self._network, self._stores, rnn_state, self._executor, batch, done + at, group
            )
            place = f"pass {self._pass_id}, batch {done + at + 1 - self._pass_began}"
            raise DivergenceError(
                f"{error} is not finite in {place}, so training stopped before that update. {cause}"
            ) from None

    def _advance_schedule(self, batches: BatchGroup) -> None:
        position = self._pass_id, self.samples_done, self._samples_in_pass
        self._rates.rebind(self._schedule.rates(batches.sizes, *position))
        self._program.inputs.step[0] = self.batches_done
        self.batches_done += len(batches)
        samples = int(batches.sizes.sum())
        self.samples_done += samples
        self._samples_in_pass += samples

    def train_with_statistics(
        self, batch: BatchGroup
    ) -> tuple[Metrics, dict[str, dict[str, float]]]:
        self._wants_statistics[0] = 1
        try:
            metrics = self.train(batch)
        finally:
            self._wants_statistics[0] = 0
        no_gradient = {"avg_abs_grad": 0.0, "max_grad": 0.0}
        stats = {
            name: parameter_stats.of_values(
                read_row_blocks(store, self._executor), store.values.size
            )
            | self._statistics.get(name, no_gradient)
            for name, store in self._stores.items()
        }
        for name in self._group.sharded:
            local = self._stores[name].values.size, stats[name]
            stats[name] = parameter_stats.of_shards(self._group.all_gather(local))
        return metrics, stats

    def saved_values(self, name: str) -> Iterator[NDArray[Any]]:
        """A parameter as tests and saved models see it, some rows at a time. It changes nothing."""
        return self._group.gather_parameter(name, self._local_values(name))

    def _local_values(self, name: str) -> Iterator[NDArray[Any]]:
        if self._average and name in self._average:
            self._executor.sync_to_host()
            return self._average.chunks(name)
        return read_row_blocks(self._materialized(name), self._executor)

    def _materialized(self, name: str) -> ParameterStore:
        return self.trained[name].materialized() if name in self.trained else self._stores[name]

    def tester(self, network: Network) -> Tester:
        """A tester that reads this learner's current values."""
        lookups = table_lookups(network.graph())
        stores = {name: self._materialized(name) for name in self._stores}
        copies = {
            name: aligned_empty(store.values.shape, store.values.dtype)
            for name, store in stores.items()
            if (self._average and name in self._average)
            or (store.is_row_wise and name not in lookups)
        }

        def refresh() -> None:
            for name, copy in copies.items():
                for rows, chunk in zip(row_blocks(copy), self._local_values(name), strict=True):
                    copy[rows] = chunk

        values: Values = {**stores, **copies}
        return Tester(self._model, network, values, self._executor, refresh, self._group)
