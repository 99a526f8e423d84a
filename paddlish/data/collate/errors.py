"""The errors for a bad sample, and their text."""

from collections.abc import Sequence

from paddlish.data.input_types import type_name
from paddlish.graph.slots import Slot


class BadValueError(Exception):
    """What is wrong with a sample. Its location is added once the sample has been isolated."""

    def __init__(self, problem: str, hint: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.hint = hint
        self.slot: str | None = None


class OffByOneError(BadValueError):
    """An id just past the end, which needs no other explanation than its own hint."""


def describe_error(error: BadValueError, origin: str, slots: Sequence[Slot]) -> str:
    """Name the sample, the slot and its type, and what is wrong there."""
    for slot in slots:
        if slot.name == error.slot:
            return f"{origin}, slot {slot.name!r} of type {type_name(slot.type)}: {error.problem}"
    return f"{origin}: {error.problem}"
