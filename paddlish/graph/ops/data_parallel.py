"""The op that the data-parallel transform adds."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, OptionalInput


@dataclass(frozen=True)
class GlobalRowIndex(Op):
    """Each row's global index; its segment.

    A single process would hold the rows in order of segment, and each segment in order of rank. The
    batch is one segment, tokens are in that of their sample, and each step of a loop is one.
    """

    outer_segments = OptionalInput()
    spans = OptionalInput()
    order = OptionalInput()
    sample_ids = OptionalInput()

    reverse: bool = False
    differentiable = False
    is_index_op = True
