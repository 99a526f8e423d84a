"""Ops whose results leave the graph: the loss, accumulators, callbacks and outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from paddlish.graph.ir import Op, RequiredInput, VariadicInput


@dataclass(frozen=True)
class Loss(Op):
    """x, a cost. Training minimises `scale` times its sum; no other gradient flows through."""

    x = RequiredInput()

    scale: float = 1.0
    differentiable = False
    has_side_effects = True


@dataclass(frozen=True, eq=False)
class Accumulate(Op):
    """Adds the sum of each column, or of all of them if `merged`, to the accumulator `key`."""

    x = RequiredInput()

    key: object
    merged: bool = False
    differentiable = False
    has_side_effects = True


@dataclass(frozen=True, eq=False)
class HostCallback(Op):
    """Calls Python with the values' arrays, and adds any result to the accumulator `key`."""

    values = VariadicInput()

    function: Callable[..., Any]
    key: object = None
    gradients: bool = False
    """Whether to run after the backward pass, and get the values' gradients."""
    per_rank: bool = False
    """Whether each rank of a cluster may call it on just its own rows."""
    gather_formats: tuple[str, ...] = ()
    """If set, the values are gathered from all ranks, and global row indices follow as inputs.

    Each value is "rows", "spans" or "numbers" (row numbers), which says how it is merged.
    """
    differentiable = False
    has_side_effects = True


@dataclass(frozen=True)
class Output(Op):
    """Leaves the values readable after the batch."""

    values = VariadicInput()

    differentiable = False
