"""The general primitives. Each docstring lists the inputs; brackets mark the optional ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from paddlish.graph.ir import Loop, Op, Search
from paddlish.graph.model import Parameter
from paddlish.graph.slots import Slot

# Sources


@dataclass(frozen=True)
class Batch(Op):
    """The positions of the batch's samples among the packed ones."""

    rearranges = True


@dataclass(frozen=True, eq=False)
class Feed(Op):
    """batch -> the slot's spans, outermost first; its values; then the weights, if it has any."""

    slot: Slot
    rearranges = True


@dataclass(frozen=True)
class Weight(Op):
    parameter: Parameter


@dataclass(frozen=True)
class TableRows(Op):
    """ids -> those rows of a table that is updated row by row. The ids are distinct."""

    parameter: Parameter


@dataclass(frozen=True, eq=False)
class Constant(Op):
    """A fixed matrix. One of a single row repeats for each of the output's rows."""

    values: NDArray[np.float64] | NDArray[np.int32]


# Views, which move no data


@dataclass(frozen=True)
class Detach(Op):
    """x -> x, with no gradient."""

    passes_gradient = False
    by_sample = True


@dataclass(frozen=True)
class Columns(Op):
    """x -> its columns from `start`."""

    start: int
    scatters = (0,)
    by_sample = True


@dataclass(frozen=True)
class Reshape(Op):
    """x, *checks -> the same numbers from `offset` on, in the output's rows and width."""

    offset: int = 0
    rearranges = True
    by_sample = True


@dataclass(frozen=True)
class Sparse(Op):
    """ids, [weights] -> sparse rows. Builders take it apart again, so it never runs."""


# Structure


@dataclass(frozen=True)
class Arrange(Op):
    """Works out indices or spans by the kernel called `rule` in `kernels.cpu.indexing`.

    A rule written as `module.kernel` is found in that module of `kernels.cpu`.

    The kernel takes the outputs, the inputs and `constants`. To refuse a batch it returns the
    number of the sample at fault plus one, and `complaint` is shown.
    """

    rule: str
    constants: tuple[int, ...] = ()
    complaint: str = ""
    passes_gradient = False
    rearranges = True


@dataclass(frozen=True)
class Distinct(Op):
    """*ids -> the distinct ones, then each input as positions among those. -1 counts as an id."""

    limit: int
    dealt: bool = False
    """Whether to order them by a hash of the id, so that a row keeps going to the same thread."""
    rearranges = True


@dataclass(frozen=True)
class Carried(Op):
    """[boot] -> for each sample, what `Carry` kept of its place in the last batch, or else boot."""

    fill: int = 0


@dataclass(frozen=True)
class Carry(Op):
    """carried, source, index. Keeps source[index] for the next batch, or carried where it is -1."""

    passes_gradient = False


@dataclass(frozen=True)
class Recall(Op):
    """source, previous, starter, [boot] -> the source's rows one step earlier.

    A first step reads the boot rows, or else `fill`. The source may depend on the output.
    """

    loop: Loop | Search
    fill: int = 0
    scatters = (0, 3)
    by_sample = True


@dataclass(frozen=True)
class Paths(Op):
    """the `Extend` of the step before, the samples' spans -> the values of a `Search`."""

    bos_id: int
    eos_id: int
    beam_size: int
    max_length: int


@dataclass(frozen=True)
class Extend(Op):
    """owner, ids, their probabilities -> nothing. Extends each live path by its likeliest ids."""

    passes_gradient = False


@dataclass(frozen=True)
class Found(Op):
    """the `Extend` -> spans, ids and scores of each sample's best `count` finished paths."""

    count: int
    framed: bool
    """Whether each path has its length before it and -1 after it."""
    passes_gradient = False


# Arithmetic


@dataclass(frozen=True)
class MatMul(Op):
    """x, w, [base] -> base + x @ w. A base of one fixed row is added to every row."""

    transposed: bool = False
    """Whether to use the transpose of w."""
    by_sample = True


@dataclass(frozen=True)
class Transpose(Op):
    """x, *checks -> its transpose."""


@dataclass(frozen=True)
class Gather(Op):
    """x, index, [base] -> base + the rows of x that each row of index names, side by side.

    A negative entry reads zeros, or -1 if x holds ids.
    """

    scatters: ClassVar[tuple[int, ...]] = (0,)
    rearranges = True
    by_sample = True


Pooling = Literal["sum", "average", "squarerootn"]


@dataclass(frozen=True)
class GatherOutside(Gather):
    """A `Gather` in a cycle, of rows that lie outside all loops. Their gradient can wait."""

    scatters = ()


@dataclass(frozen=True)
class Bag(Op):
    """x, spans, [index], [weights] -> for each span, the sum of weights[t] * x[index[t]]."""

    pooling: Pooling = "sum"
    scatters = (0, 3)
    by_sample = True


@dataclass(frozen=True)
class BagScale(Op):
    """spans, ids, [weights] -> for each span, 1 / sum(w), or 1 / sqrt(sum(w * w)) if `root`.

    Negative ids do not count, and a sum of zero gives zero.
    """

    root: bool
    passes_gradient = False


@dataclass(frozen=True)
class ClipNorm(Op):
    """x -> each row, scaled down to a length of `limit` if it is longer."""

    limit: float
    by_sample = True


@dataclass(frozen=True)
class MaxPool(Op):
    """x, spans, [index] -> for each span, the maxima of x[index[t]], and each one's earliest t."""

    scatters = (0,)
    by_sample = True


@dataclass(frozen=True)
class ProjectMax(Op):
    """x, spans, [index], w, [bias] -> the `MaxPool` of Gather(x, index) @ w.T + bias, in one go."""

    scatters = (0,)


@dataclass(frozen=True)
class Unary(Op):
    """x -> f(x, p, q), for an entry of `kernels.formulas.UNARY`."""

    formula: str
    p: float = 0.0
    q: float = 0.0
    by_sample = True


@dataclass(frozen=True)
class Binary(Op):
    """a, b -> f(a, b), for an entry of `kernels.formulas.BINARY`.

    A side with one column, or with one fixed row, is repeated to fit the other.
    """

    formula: str
    by_sample = True


@dataclass(frozen=True)
class AsReal(Op):
    """ids -> the same numbers as real values."""

    by_sample = True


@dataclass(frozen=True)
class RowSum(Op):
    """x -> the sum of each row."""

    by_sample = True


@dataclass(frozen=True)
class Concat(Op):
    """*parts -> their rows side by side."""

    by_sample = True


@dataclass(frozen=True)
class Softmax(Op):
    """x -> the softmax of each row."""

    by_sample = True


@dataclass(frozen=True)
class SpanSoftmax(Op):
    """x, spans -> the softmax of a single column over each span."""

    scatters = (0,)
    by_sample = True


@dataclass(frozen=True)
class Dropout(Op):
    """x, [row keys], [column keys] -> x with a share `rate` of it zeroed in training.

    Rows, or columns, with equal keys share their draws.
    """

    rate: float
    upscale: bool = False
    """Whether training divides by 1 - rate. If not, testing multiplies by it."""
    height: int = 1
    """Draw as if each row were a matrix of this height, and had been transposed."""
    by_sample = True


@dataclass(frozen=True)
class LstmCell(Op):
    """z, previous cell, [peepholes] -> output, cell."""

    act: str
    gate_act: str
    state_act: str
    by_sample = True


@dataclass(frozen=True)
class LstmStep(LstmCell):
    """its own cell, z, [boot], [peepholes], previous, owner -> output, cell.

    This form finds the previous cell among its own results, with no `Recall` to copy it.
    """

    loop: Loop


@dataclass(frozen=True)
class GruGates(Op):
    """z of both gates, state -> the update gate, and the state times the reset gate."""

    gate_act: str
    by_sample = True


@dataclass(frozen=True)
class GruOutput(Op):
    """z, update gate, state -> state + update * (act(z) - state)."""

    act: str
    by_sample = True


@dataclass(frozen=True)
class CrossEntropy(Op):
    """p, label, [logits] -> -ln p[label]. Given the logits of p, the gradient goes to them."""


@dataclass(frozen=True)
class Misses(Op):
    """x, label -> 1 where the label's column is not among the `top_k` largest, and else 0."""

    top_k: int
    passes_gradient = False


@dataclass(frozen=True)
class TopIds(Op):
    """x -> the columns of the largest values, best first, and those values."""

    passes_gradient = False
    by_sample = True


# Effects


@dataclass(frozen=True)
class Objective(Op):
    """cost -> cost. Training lowers `scale` times its sum, and no other gradient comes through."""

    scale: float = 1.0
    passes_gradient = False
    is_effect = True


@dataclass(frozen=True, eq=False)
class Total(Op):
    """x. Adds the sum of each column, or of all of them if `merged`, to the tally called `key`."""

    key: object
    merged: bool = False
    passes_gradient = False
    is_effect = True


@dataclass(frozen=True, eq=False)
class Watch(Op):
    """*values. Calls Python with their arrays, and adds any result to the tally called `key`."""

    function: Callable[..., Any]
    key: object = None
    gradients: bool = False
    """Whether to wait for the backward pass and show the values' gradients."""
    apart: bool = False
    """Whether each rank of a cluster may watch just its own rows."""
    forms: tuple[str, ...] = ()
    """If set, the values are gathered from all ranks, and the places of their rows follow them."""
    passes_gradient = False
    is_effect = True


@dataclass(frozen=True)
class Keep(Op):
    """*values. Leaves them readable after the batch."""

    passes_gradient = False
