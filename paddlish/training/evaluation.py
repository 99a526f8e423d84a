"""Run a model forward: to score it on test data, or to predict."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlish.data.packed import Batches
from paddlish.engine.emitter import Store
from paddlish.engine.program import Program
from paddlish.graph import functional
from paddlish.graph.ir import Kind, Op, Rows, Value
from paddlish.graph.lowering import Network
from paddlish.graph.model import Layer, Model
from paddlish.graph.ops import core as ops
from paddlish.graph.ops import ragged, selected_columns
from paddlish.optim.dense import Fixed
from paddlish.runtime.executor import Machine
from paddlish.training.metrics import Scores
from paddlish.training.process_group import ALONE, Team

Values = Mapping[str, NDArray[Any] | Store]


class Output(NamedTuple):
    """One layer's rows for a batch. Every array is a matrix."""

    layer: str
    values: NDArray[Any] | None
    ids: NDArray[Any] | None
    spans: NDArray[Any] | None
    """Set if the rows are sparse: row `r` pairs the ids and values in `range(*spans[r])`."""
    scores: NDArray[Any] | None = None
    """What the ids were chosen by: `maxid_layer`'s largest values, or the scores of a beam."""
    sequences: tuple[NDArray[Any], ...] = ()
    """For each level of nesting, outermost first: the [start, stop) of each item in the next."""


class ForwardPass:
    """A network's forward program, which leaves the rows of `layers` readable."""

    def __init__(
        self,
        network: Network,
        values: Values,
        machine: Machine,
        layers: Sequence[Layer] = (),
        team: Team = ALONE,
    ) -> None:
        self._team = team
        self._graph = graph = network.graph(machine.options.beam_size)
        self._kept = [
            (x.name, graph.values[x].op, graph.keep(x, _parts(graph.values[x]))) for x in layers
        ]
        stores = {name: Fixed(v) if isinstance(v, np.ndarray) else v for name, v in values.items()}
        self.program = Program(graph, stores, machine, peers=team.peers())

    def score(self, batches: Batches) -> Scores:
        return self._team.total(Scores.of(batches, self._graph, self.program.run(batches)))

    def outputs(self, *, copy: bool = False) -> list[Output]:
        """Those of the last batch. Unless copied, the arrays are valid until the next."""
        outputs = []
        for name, op, node in self._kept:
            arrays: list[Any] = self.program.kept(node)
            if copy:
                arrays = [None if array is None else array.copy() for array in arrays]
            values, ids, spans, scores, *sequences = arrays
            outputs.append(_shaped(Output(name, values, ids, spans, scores, tuple(sequences)), op))
        return outputs


class Tester:
    def __init__(
        self,
        model: Model,
        network: Network,
        values: Values,
        machine: Machine,
        refresh: Callable[[], None] = lambda: None,
        team: Team = ALONE,
    ) -> None:
        """`refresh` brings `values` up to date before each run over the data."""
        self._model, self._network, self._values = model, network, values
        self._machine, self._refresh, self._team = machine, refresh, team
        self._passes: list[ForwardPass] = []

    def start(self) -> None:
        self._refresh()
        self._machine.release(x for x in self._values.values() if isinstance(x, np.ndarray))
        for forward in self._passes:
            forward.program.forget()
            forward.program.steady.expire()
            forward.program.inputs.step[0] = 0  # Every test draws the same random numbers.

    def test(self, batches: Batches) -> Scores:
        return self._scoring.score(batches)

    def predict(self, batches: Batches) -> Iterator[tuple[Scores, list[Output]]]:
        """The scores and outputs of each batch. The arrays are valid until the next."""
        for index in range(len(batches)):
            scores = self._predicting.score(batch := batches.between(index, index + 1))
            has_samples = batch.bounds[0] < batch.bounds[1]  # One rank's part may be empty.
            yield scores, self._predicting.outputs() if has_samples else []

    @cached_property
    def _scoring(self) -> ForwardPass:
        return self._forward_pass(())

    @cached_property
    def _predicting(self) -> ForwardPass:
        return self._forward_pass(self._model.outputs)

    def _forward_pass(self, layers: Sequence[Layer]) -> ForwardPass:
        forward = ForwardPass(self._network, self._values, self._machine, layers, self._team)
        self._passes.append(forward)
        return forward


def _parts(value: Value) -> list[Value | None]:
    """The arrays of an `Output`, in order."""
    extras = value.extras
    if isinstance(value.op, ops.Transpose):
        return [value.node.input(0), None, None, None]
    if value.kind is Kind.SPARSE:
        ids, weights = ragged.sparse_parts(value)
        parts = [weights or functional.constant(1.0, ids.rows), ids, ids.rows.spans, None]
    elif value.kind is Kind.IDS:
        parts = [extras.get("value"), value, None, extras.get("prob") or extras.get("scores")]
    else:
        parts = [value, extras.get("ids"), None, None]
    return [*parts, *_levels(value.rows)]


def _shaped(output: Output, op: Op) -> Output:
    """Finish the outputs whose width only the batch knows."""
    values, spans = output.values, output.spans
    if isinstance(op, ops.Transpose) and values is not None:
        return output._replace(values=values.T)
    is_packed = isinstance(op, selected_columns.Selected) and not op.shows_columns
    if is_packed and values is not None and spans is not None:
        rows = values.reshape(len(spans), len(values) // max(len(spans), 1))
        return output._replace(values=rows, ids=None, spans=None)
    return output


def _levels(rows: Rows) -> list[Value]:
    return [*_levels(rows.parent), ragged.own_spans(rows)] if rows.parent else []
