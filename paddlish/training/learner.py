"""A model in training: its parameters, their optimizer, and the program that steps them."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.checkpoint.shards import Whole, own_rows
from paddlish.data.packed import Batches
from paddlish.engine.accumulators import Tallies
from paddlish.engine.emitter import Store
from paddlish.engine.inputs import Inputs
from paddlish.engine.program import Gradient, LayerProfile, Program
from paddlish.engine.rewrites.sparse_gradients import table_lookups
from paddlish.graph.lowering import COST, Network
from paddlish.graph.measures import Measure
from paddlish.graph.model import Model
from paddlish.kernels.optim import dense
from paddlish.kernels.optim.step import CLOCK_CELLS
from paddlish.optim import lazy, lr_schedule
from paddlish.optim.averaging import Average
from paddlish.optim.dense import Fixed, Trained, read_chunks, row_chunks
from paddlish.runtime.buffers import View, aligned_empty, words
from paddlish.runtime.executor import Machine
from paddlish.runtime.tape import Tape
from paddlish.training.evaluation import Tester, Values
from paddlish.training.logging import parameter_stats
from paddlish.training.metrics import Scores
from paddlish.training.nan_check import DivergenceError, diagnose, record_guards
from paddlish.training.process_group import ALONE, Team

_NOT_BY_ROW = ("history", "time", "paid")
"""The parts of a table's state that are the same for all its rows, and so on all ranks."""


class Learner:
    def __init__(
        self,
        model: Model,
        network: Network,
        values: Mapping[str, NDArray[Any]],
        machine: Machine,
        *,
        saved_modes: Mapping[str, str] | None = None,
        batches_done: int = 0,
        samples_done: int = 0,
        team: Team = ALONE,
    ) -> None:
        """Takes over `values`. The counts place the run in its schedule and its random streams."""
        self._model, self._network, self._machine = model, network, machine
        self._team = team
        self.batches_done, self.samples_done = batches_done, samples_done
        self._pass_id, self._pass_began = 0, batches_done
        self._clock = np.zeros(CLOCK_CELLS)
        self._rates = View.of(np.empty(0))
        self._wants_statistics = words(0)
        self._statistics: dict[str, dict[str, float]] = {}

        self._graph = network.graph(machine.options.beam_size)
        for cost in (layer for layer in model.layers if layer.is_cost):
            self._graph.value(
                cost, cost
            )  # Prediction may leave a cost unfed, but training may not.
        if not any(layer.is_cost for layer in model.layers):
            logging.getLogger("paddlish").warning(
                "The config has no cost layer, so there are no gradients to learn from"
            )
        lookups = table_lookups(self._graph)
        self.trained: dict[str, Trained] = {
            name: lazy.trained(
                parameter,
                values[name],
                lookups.get(name, ()),
                model.settings,
                self._clock,
                machine.options.tuning,
                (saved_modes or {}).get(name),
            )
            for name, parameter in model.parameters.items()
            if not parameter.static
        }
        for name, parameter in model.parameters.items():
            if parameter.static and lookups.get(name):
                lazy.log_mode(parameter, "no updates, since it is static or in inference mode")
        self._stores = {
            name: self.trained.get(name) or Fixed(values[name]) for name in model.parameters
        }
        averaging = model.settings.averaging
        self._average = averaging and Average(averaging, self.trained, self._clock)
        self._tallies = Tallies()
        machine.retain(map(own_rows, self._state().values()))
        self._program = Program(
            self._graph, self._stores, machine, self._record_update, self._tallies, team.peers()
        )

    def _record_update(self, tape: Tape, inputs: Inputs, gradients: dict[str, Gradient]) -> None:
        tape.owner = "(guard)"
        record_guards(tape, self._tallies.cells(COST), gradients, self._team)
        tape.owner = "(update)"
        tape.call(dense.tick, self._clock, self._rates, inputs.cursor)
        for name, gradient in gradients.items():
            shown = filter(None, (gradient.values, gradient.ids))
            tape.host(partial(self._note_gradient, name), *shown, when=self._wants_statistics)
        lazy.record_updates(tape, self.trained, gradients, inputs.order)
        if self._average:
            self._average.record_update(tape)

    def _note_gradient(self, name: str, *gradient: NDArray[Any]) -> None:
        self._machine.fetch(self.trained[name].state().values())
        self._statistics[name] = parameter_stats.of_gradient(self.trained[name], *gradient)

    @property
    def measures(self) -> list[Measure]:
        return self._graph.measures

    def state(self) -> dict[str, Whole]:
        """The live arrays that `saved_values` leaves out. Filling them in place restores a run."""
        self._machine.release(map(own_rows, (state := self._state()).values()))
        return state

    def _state(self) -> dict[str, Whole]:
        arrays: dict[str, Whole] = {"clock": self._clock}
        for name, store in self.trained.items():
            own = store.state()
            if store.lags or (self._average and name in self._average):
                own = own | {"raw values": store.values}
            for key, x in own.items():
                whole = x if key in _NOT_BY_ROW else self._team.whole(name, x)
                arrays[f"parameter/{name}/{store.mode}/{key}"] = whole
        for key, x in self._average.state().items() if self._average else ():
            arrays[f"average/{key}"] = self._team.whole(key.partition("sums ")[2], x)
        return arrays

    def carried(self) -> dict[str, NDArray[Any]]:
        """What `--prev_batch_state` has kept for the next batch."""
        return {name: rows.array() for name, rows in self._program.carried.items()}

    def start_pass(
        self, pass_id: int, done: int = 0, carried: Mapping[str, NDArray[Any]] | None = None
    ) -> None:
        """A pass that is taken up again has `done` batches behind it, which left `carried`."""
        self._pass_id, self._pass_began = pass_id, self.batches_done - done
        self._program.forget()
        for name, array in (carried or {}).items():
            self._program.carried[name].restore(array)

    def end_pass(self) -> None:
        for store in self.trained.values():
            store.end_pass(self._machine)
        if self._average:
            self._average.end_pass(self.batches_done - self._pass_began)

    def train(self, batches: Batches) -> Scores:
        """One update for each batch, with no Python in between."""
        with self._taking(batches):
            return self._team.total(Scores.of(batches, self._graph, self._program.run(batches)))

    def profile(self, batches: Batches) -> list[LayerProfile]:
        with self._taking(batches):
            return self._program.profile(batches)

    @contextmanager
    def _taking(self, batches: Batches) -> Iterator[None]:
        done = self.batches_done
        self._count(batches)
        try:
            yield
        except DivergenceError as error:
            at = int(self._program.inputs.cursor[0])
            batch = batches.between(at, at + 1)
            carried, team = self._program.carried, self._team
            cause = diagnose(
                self._network, self._stores, carried, self._machine, batch, done + at, team
            )
            place = f"pass {self._pass_id}, batch {done + at + 1 - self._pass_began}"
            raise DivergenceError(
                f"{error} is not finite in {place}, so training stopped before that update. {cause}"
            ) from None

    def _count(self, batches: Batches) -> None:
        samples = self.samples_done + batches.sizes.cumsum()
        self._rates.rebind(lr_schedule.rates(self._model.settings.schedule, samples, self._pass_id))
        self._program.inputs.step[0] = self.batches_done
        self.batches_done += len(batches)
        self.samples_done += int(batches.sizes.sum())

    def train_with_statistics(self, batch: Batches) -> tuple[Scores, dict[str, dict[str, float]]]:
        self._wants_statistics[0] = 1
        try:
            scores = self.train(batch)
        finally:
            self._wants_statistics[0] = 0
        idle = {"avg_abs_grad": 0.0, "max_grad": 0.0}
        figures = {
            name: parameter_stats.of_values(read_chunks(store, self._machine), store.values.size)
            | self._statistics.get(name, idle)
            for name, store in self._stores.items()
        }
        for name in self._team.sharded:
            own = self._stores[name].values.size, figures[name]
            figures[name] = parameter_stats.of_shards(self._team.share(own))
        return scores, figures

    def saved_values(self, name: str) -> Iterator[NDArray[Any]]:
        """A parameter as tests and saved models see it, some rows at a time. It changes nothing."""
        return self._team.gathered(name, self._own_values(name))

    def _own_values(self, name: str) -> Iterator[NDArray[Any]]:
        if self._average and name in self._average:
            self._machine.fetch()
            return self._average.chunks(name)
        return read_chunks(self._settled(name), self._machine)

    def _settled(self, name: str) -> Store:
        return self.trained[name].settled() if name in self.trained else self._stores[name]

    def tester(self, network: Network) -> Tester:
        """A tester that follows this learner's values."""
        lookups = table_lookups(network.graph())
        stores = {name: self._settled(name) for name in self._stores}
        copies = {
            name: aligned_empty(store.values.shape, store.values.dtype)
            for name, store in stores.items()
            if (self._average and name in self._average) or (store.by_rows and name not in lookups)
        }

        def refresh() -> None:
            for name, copy in copies.items():
                for rows, chunk in zip(row_chunks(copy), self._own_values(name), strict=True):
                    copy[rows] = chunk

        values: Values = {**stores, **copies}
        return Tester(self._model, network, values, self._machine, refresh, self._team)
