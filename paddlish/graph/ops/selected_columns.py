"""Ops on rows of which only some columns were computed. Each row is a span of one column."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, RequiredInput
from paddlish.graph.ops.ragged import Sparse


@dataclass(frozen=True)
class SelectedColumns(Sparse):
    """Sparse rows that can be read packed. Their weights are the computed values."""

    shows_columns: bool
    """Whether predictions give column indices in the full row, and not in the packed one."""


@dataclass(frozen=True)
class SegmentTopKError(Op):
    """`TopKError`, with each span as a row."""

    values = RequiredInput()
    spans = RequiredInput()
    label = RequiredInput()

    top_k: int
    differentiable = False


@dataclass(frozen=True)
class SegmentTopK(Op):
    """`TopK`, with each span as a row."""

    values = RequiredInput()
    spans = RequiredInput()
    check = RequiredInput()

    differentiable = False


@dataclass(frozen=True)
class SegmentRows(Op):
    """The rows at those positions in each span. -1 stays -1."""

    spans = RequiredInput()
    positions = RequiredInput()
