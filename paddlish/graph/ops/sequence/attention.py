"""Scaled dot-product attention, and sinusoidal positions."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, RequiredInput


@dataclass(frozen=True)
class Attention(Op):
    """softmax(q @ k.T / sqrt(head size)) @ v, for each head's columns and each pair of spans.

    A query whose span of keys is empty gives zeros. Spans of keys may overlap, but only where no
    gradient is taken. `span_ids` number the pairs, and decide their dropout masks.
    """

    q = RequiredInput()
    k = RequiredInput()
    v = RequiredInput()
    query_spans = RequiredInput()
    key_spans = RequiredInput()
    span_ids = RequiredInput()

    heads: int
    causal: bool = False
    """Whether a query sees no key at a later position than its own."""
    dropout_rate: float = 0.0
    """The inverted dropout of the softmax's weights, in training."""


@dataclass(frozen=True)
class Sinusoids(Op):
    """sin(position / base ** (2 * i / width)) in column 2 * i, and the cosine in the next."""

    positions = RequiredInput()

    base: float = 10_000.0
    differentiable = False
