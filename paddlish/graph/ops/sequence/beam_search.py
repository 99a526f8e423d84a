"""Beam search."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class BeamState(Op):
    """the `BeamStep` of the step before, the samples' spans -> the values of a `BeamSearch`."""

    bos_id: int
    eos_id: int
    beam_size: int
    max_length: int


@dataclass(frozen=True)
class BeamStep(Op):
    """sample ids, ids, probabilities -> nothing. Extends each hypothesis by its likeliest ids."""

    differentiable = False


@dataclass(frozen=True)
class BeamResult(Op):
    """the `BeamStep` -> spans, ids and scores of each sample's best `count` finished hypotheses."""

    count: int
    framed: bool
    """Whether each hypothesis has its length before it and -1 after it."""
    differentiable = False
