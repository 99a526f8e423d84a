"""CUDA overrides: what the GPU runs in place of CPU kernels that would be slow there."""

from paddlish.runtime.cuda.overrides import (
    attention,  # noqa: F401
    dense,  # noqa: F401
    embedding,  # noqa: F401
    image,  # noqa: F401
    structured,  # noqa: F401
)
from paddlish.runtime.cuda.overrides.registry import OVERRIDES, record_override

__all__ = ["OVERRIDES", "record_override"]
