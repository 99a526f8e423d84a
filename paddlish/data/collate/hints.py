"""Hints for a sample whose values are valid, but nested or ordered wrongly."""

from collections.abc import Sequence
from typing import Any

from paddlish.data.collate.errors import BadValueError, OffByOneError
from paddlish.data.collate.validation import to_column
from paddlish.graph.slots import Slot

_MAX_SLOTS_TO_REORDER = 64


def layout_hint(
    error: BadValueError, values: Sequence[Any], slots: Sequence[Slot], *, bare: bool
) -> str:
    """Say how a sample given by position would fit, if it is only laid out wrongly."""
    if error.slot is None or isinstance(error, OffByOneError):
        return ""
    if bare:
        (value,) = values
        if isinstance(value, list) and len(value) == 1 and _fits(value[0], slots[0]):
            return "With a single slot, yield the value itself and not a list of one."
        return ""
    order = _fitting_order(values, slots) if len(slots) <= _MAX_SLOTS_TO_REORDER else None
    if order is None:
        return ""
    return (
        f"The values fit the order {order}, but the slots are {[slot.name for slot in slots]}. "
        "Yield them in the slots' order, or as a dict by name."
    )


def _fits(value: Any, slot: Slot) -> bool:
    try:
        to_column([value], slot)
    except BadValueError:
        return False
    return True


def _fitting_order(values: Sequence[Any], slots: Sequence[Slot]) -> list[str] | None:
    """Match each value with a slot that accepts it: bipartite matching, by augmenting paths."""
    fits = [[n for n, slot in enumerate(slots) if _fits(value, slot)] for value in values]
    matched = {n: n for n, choices in enumerate(fits) if n in choices}

    def augment(value: int, tried: set[int]) -> bool:
        for slot in sorted(fits[value], key=matched.__contains__):
            if slot not in tried:
                tried.add(slot)
                if slot not in matched or augment(matched[slot], tried):
                    matched[slot] = value
                    return True
        return False

    if not all(augment(n, set()) for n, choices in enumerate(fits) if n not in choices):
        return None
    return [slots[slot].name for slot in sorted(matched, key=matched.__getitem__)]
