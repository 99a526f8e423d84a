"""Beam search."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, RequiredInput


@dataclass(frozen=True)
class BeamState(Op):
    """The values of a `BeamSearch`, from its `BeamStep` and the spans of the samples."""

    step = RequiredInput(from_previous_step=True)
    spans = RequiredInput()

    bos_id: int
    eos_id: int
    beam_size: int
    max_length: int


@dataclass(frozen=True)
class BeamStep(Op):
    """No columns. Extends each hypothesis by its likeliest ids."""

    sample_ids = RequiredInput()
    ids = RequiredInput()
    probabilities = RequiredInput()

    differentiable = False


@dataclass(frozen=True)
class BeamResult(Op):
    """Spans, ids and scores of each sample's best `count` finished hypotheses."""

    step = RequiredInput()

    count: int
    framed: bool
    """Whether each hypothesis has its length before it and -1 after it."""
    differentiable = False
