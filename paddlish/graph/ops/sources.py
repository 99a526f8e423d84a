"""The graph's sources: the batch, its slots, parameters and constants."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from paddlish.graph.ir import Op, RequiredInput
from paddlish.graph.model import Parameter
from paddlish.graph.slots import Slot


@dataclass(frozen=True)
class Batch(Op):
    """The indices of the batch's samples in their chunk."""

    is_index_op = True


@dataclass(frozen=True, eq=False)
class Input(Op):
    """The slot's spans, outermost first; its values; then the weights, if it has any."""

    batch = RequiredInput()

    slot: Slot
    is_index_op = True


@dataclass(frozen=True)
class Weight(Op):
    parameter: Parameter


@dataclass(frozen=True)
class TableRows(Op):
    """Those rows of an embedding table that is updated row by row. The ids are unique."""

    ids = RequiredInput()

    parameter: Parameter


@dataclass(frozen=True, eq=False)
class Constant(Op):
    """A constant matrix. A single row is broadcast to the output's rows."""

    values: NDArray[np.float64] | NDArray[np.int32]
