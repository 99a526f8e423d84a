"""A model's cost and its gradients, with no update: what a gradient check compares."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.packed import Batches
from paddlish.engine.inputs import Inputs
from paddlish.engine.program import Gradient, Program
from paddlish.graph import functional
from paddlish.graph.ir import Node, Value
from paddlish.graph.lowering import Network
from paddlish.graph.model import Model
from paddlish.graph.ops import core as ops
from paddlish.optim.dense import Fixed
from paddlish.runtime.executor import Machine
from paddlish.runtime.tape import Tape

OBJECTIVE = "objective"


class Differentiator:
    """Reads `values` as they stand at each call, and draws the same random numbers every time."""

    def __init__(
        self, model: Model, network: Network, values: Mapping[str, NDArray[Any]], machine: Machine
    ) -> None:
        graph = network.graph(machine.options.beam_size)
        for root in list(graph.roots):
            if isinstance(root.op, ops.Objective):
                scaled: Value = functional.affine(root.outputs[0], root.op.scale)
                graph.roots.append(Node(ops.Total(OBJECTIVE, merged=True), [scaled]))
        self._values, self._machine = values, machine
        # A training step may write to a static parameter, as batch normalisation does.
        self._static = [name for name, parameter in model.parameters.items() if parameter.static]
        self._gradients = {
            name: np.zeros_like(values[name]) for name in values if name not in self._static
        }
        stores = {name: Fixed(array) for name, array in values.items()}
        self._program = Program(graph, stores, machine, self._record_copies)

    def _record_copies(self, tape: Tape, inputs: Inputs, gradients: dict[str, Gradient]) -> None:
        for name, gradient in gradients.items():
            tape.host(partial(np.copyto, self._gradients[name]), gradient.values)

    def cost(self, batch: Batches) -> float:
        """What training lowers: every cost layer's sum, times its `coeff`."""
        kept = {name: self._values[name].copy() for name in self._static}
        self._program.inputs.step[0] = 0
        self._program.forget()
        tallies = self._program.run(batch)
        self._machine.release(self._values.values())
        for name, array in kept.items():
            self._values[name][...] = array
        return float(np.sum(tallies.get(OBJECTIVE, 0)))

    def gradients(self, batch: Batches) -> dict[str, NDArray[Any]]:
        self.cost(batch)
        return {name: gradient.copy() for name, gradient in self._gradients.items()}
