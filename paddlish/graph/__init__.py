"""The intermediate representation (IR): models, parameters, ops, and the graph builders."""

from typing import Literal

EmbeddingMode = Literal["training", "inference", "backward_pass_only"]
Precision = Literal["float32", "bfloat16"]
"""These are here so that `--help` need not import NumPy."""
