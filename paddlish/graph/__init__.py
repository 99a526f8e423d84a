"""The intermediate representation (IR): models, parameters, ops, and the graph builders."""

from typing import Literal

EmbeddingMode = Literal["training", "inference", "backward_pass_only"]
"""It is here so that `--help` need not import NumPy."""
