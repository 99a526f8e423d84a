"""Memories, RNN state between batches, and fused LSTM and GRU cells."""

from dataclasses import dataclass

from paddlish.graph.ir import BeamSearch, Loop, Op
from paddlish.kernels.formulas import UnaryFormula


@dataclass(frozen=True)
class Delay(Op):
    """source, previous, boot index, [boot] -> the source's rows one step earlier.

    A first step reads the boot rows, or else `fill`. The source may depend on the output.
    """

    loop: Loop | BeamSearch
    fill: int = 0
    scatter_inputs = (0, 3)
    is_per_sample = True


@dataclass(frozen=True)
class LoadState(Op):
    """[boot] -> what `StoreState` saved at each sample's index in the last batch, or else boot."""

    fill: int = 0


@dataclass(frozen=True)
class StoreState(Op):
    """loaded, source, index. Saves source[index] for the next batch, or loaded where it is -1."""

    differentiable = False


@dataclass(frozen=True)
class LstmCell(Op):
    """z, previous cell, [peepholes] -> output, cell.

    In this and the GRU ops, no activation may need its input for the backward pass.
    """

    act: UnaryFormula
    gate_act: UnaryFormula
    state_act: UnaryFormula
    is_per_sample = True


@dataclass(frozen=True)
class LstmStep(LstmCell):
    """its own cell, z, [boot], [peepholes], previous, sample ids -> output, cell.

    This form reads the previous cell state from its own output, with no `Delay` to copy it.
    """

    loop: Loop


@dataclass(frozen=True)
class GruGates(Op):
    """z of both gates, state -> the update gate, and the state times the reset gate."""

    gate_act: UnaryFormula
    is_per_sample = True


@dataclass(frozen=True)
class GruOutput(Op):
    """z, update gate, state -> state + update * (act(z) - state)."""

    act: UnaryFormula
    is_per_sample = True
