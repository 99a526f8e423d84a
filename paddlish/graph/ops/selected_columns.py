"""Ops on rows of which only some columns were computed. Each row is a span of one column."""

from dataclasses import dataclass

from paddlish.graph.ir import Op
from paddlish.graph.ops.ragged import Sparse


@dataclass(frozen=True)
class SelectedColumns(Sparse):
    """ids, values -> sparse rows that can be read packed."""

    shows_columns: bool
    """Whether predictions give column indices in the full row, and not in the packed one."""


@dataclass(frozen=True)
class SegmentTopKError(Op):
    """values, spans, label -> `TopKError`, with each span as a row."""

    top_k: int
    differentiable = False


@dataclass(frozen=True)
class SegmentTopK(Op):
    """values, spans, check -> `TopK`, with each span as a row."""

    differentiable = False


@dataclass(frozen=True)
class SegmentRows(Op):
    """spans, positions -> the rows at those positions in each span. -1 stays -1."""
