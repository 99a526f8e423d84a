"""What the card does in place of the calls whose own walk would be slow there."""

from paddlish.runtime.cuda.overrides import (
    dense,  # noqa: F401
    embedding,  # noqa: F401
    image,  # noqa: F401
    structured,  # noqa: F401  # noqa: F401
)
from paddlish.runtime.cuda.overrides.registry import TWINS, record_twin

__all__ = ["TWINS", "record_twin"]
