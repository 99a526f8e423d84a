"""Memories, RNN state between batches, and fused LSTM and GRU cells."""

from dataclasses import dataclass

from paddlish.graph.ir import BeamSearch, Loop, Op, OptionalInput, RequiredInput
from paddlish.kernels.formulas import UnaryFormula


@dataclass(frozen=True)
class Delay(Op):
    """The source's rows one step earlier.

    A first step reads the boot rows, or else `fill`. The source may depend on the output.
    """

    source = RequiredInput(scatter_gradient=True, from_previous_step=True)
    previous = RequiredInput()
    boot_index = RequiredInput()
    boot = OptionalInput(scatter_gradient=True)

    loop: Loop | BeamSearch
    fill: int = 0
    is_per_sample = True


@dataclass(frozen=True)
class LoadState(Op):
    """What `StoreState` saved at each sample's index in the last batch, or else boot."""

    boot = OptionalInput()

    fill: int = 0


@dataclass(frozen=True)
class StoreState(Op):
    """Saves source[index] for the next batch, or loaded where it is -1."""

    loaded = RequiredInput()
    source = RequiredInput()
    index = RequiredInput()

    differentiable = False


@dataclass(frozen=True)
class LstmCell(Op):
    """The output and the cell state, one step after `initial_cell`.

    In this and the GRU ops, no activation may need its input for the backward pass.
    """

    z = RequiredInput()
    initial_cell = OptionalInput()
    peepholes = OptionalInput()

    act: UnaryFormula
    gate_act: UnaryFormula
    state_act: UnaryFormula
    is_per_sample = True


@dataclass(frozen=True)
class LstmStep(LstmCell):
    """An `LstmCell` that reads the previous cell state from its own output, with no `Delay`.

    `initial_cell` has a row for each sample, which its first step reads.
    """

    previous = RequiredInput()
    sample_ids = RequiredInput()
    own_cell = RequiredInput(from_previous_step=True)

    loop: Loop


@dataclass(frozen=True)
class GruGates(Op):
    """The update gate, and the state times the reset gate. z holds both gates."""

    z = RequiredInput()
    state = RequiredInput()

    gate_act: UnaryFormula
    is_per_sample = True


@dataclass(frozen=True)
class GruOutput(Op):
    """state + update * (act(z) - state)."""

    z = RequiredInput()
    update = RequiredInput()
    state = RequiredInput()

    act: UnaryFormula
    is_per_sample = True
