"""Evaluates a model on test data: its cost, its metrics and, if asked, its outputs."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from paddlish.data.chunks import BatchGroup
from paddlish.graph.lowering import Network
from paddlish.graph.model import Layer, Model
from paddlish.runtime.executor import Executor
from paddlish.training.forward import ForwardPass, Output, Values
from paddlish.training.metrics import Metrics
from paddlish.training.process_group import SINGLE_PROCESS, ProcessGroup


class Tester:
    def __init__(
        self,
        model: Model,
        network: Network,
        values: Values,
        executor: Executor,
        refresh: Callable[[], None] = lambda: None,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        """`refresh` brings `values` up to date before each evaluation."""
        self._model, self._network, self._values = model, network, values
        self._executor, self._refresh, self._group = executor, refresh, group
        self._passes: dict[object, ForwardPass] = {}

    def start(self) -> None:
        self._refresh()
        self._executor.acquire_for_write(
            x for x in self._values.values() if isinstance(x, np.ndarray)
        )
        for forward in self._passes.values():
            forward.program.reset_state()
            forward.program.constants.invalidate()
            forward.program.inputs.step[0] = 0  # Every test draws the same random numbers.

    def test(self, batches: BatchGroup) -> Metrics:
        return self._evaluate(self._forward_pass(()), batches)

    def predict(self, batches: BatchGroup) -> Iterator[tuple[Metrics, list[Output]]]:
        """The metrics and outputs of each batch. The arrays are valid until the next batch."""
        forward = self._forward_pass(self._model.outputs)
        for index in range(len(batches)):
            batch = batches.between(index, index + 1)
            metrics = self._evaluate(forward, batch)
            has_samples = batch.bounds[0] < batch.bounds[1]  # One rank's part may be empty.
            yield metrics, forward.outputs() if has_samples else []

    def _evaluate(self, forward: ForwardPass, batches: BatchGroup) -> Metrics:
        return self._group.reduce_metrics(
            Metrics.of(batches, forward.graph, forward.program.run(batches))
        )

    def _forward_pass(self, layers: Sequence[Layer]) -> ForwardPass:
        """Made once data has been read, since unknown labels need a graph that expects them."""
        if (key := (*layers, *self._network.unknown_labels)) not in self._passes:
            self._passes[key] = ForwardPass(
                self._network, self._values, self._executor, layers, self._group.gradient_sync()
            )
        return self._passes[key]
