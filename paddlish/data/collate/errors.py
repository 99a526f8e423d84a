"""The message for a bad sample, with a hint where the mistake is a common one."""

from collections.abc import Sequence
from typing import Any

from paddlish.data.collate.validation import OffByOneError, to_column
from paddlish.data.faults import BadValueError
from paddlish.data.input_types import type_name
from paddlish.graph.slots import Slot

_MOST_SLOTS_TO_REORDER = 64


def state(fault: BadValueError, origin: str, slots: Sequence[Slot]) -> str:
    """Name the sample, the slot and its type, and what is wrong there."""
    for slot in slots:
        if slot.name == fault.slot:
            return f"{origin}, slot {slot.name!r} of type {type_name(slot.type)}: {fault.problem}"
    return f"{origin}: {fault.problem}"


def layout_hint(
    fault: BadValueError, values: Sequence[Any], slots: Sequence[Slot], *, bare: bool
) -> str:
    """Say how a sample given by position would fit, if it is only laid out wrongly."""
    if fault.slot is None or isinstance(fault, OffByOneError):
        return ""
    if bare:
        (value,) = values
        if isinstance(value, list) and len(value) == 1 and _fits(value[0], slots[0]):
            return "With a single slot, yield the value itself and not a list of one."
        return ""
    order = _fitting_order(values, slots) if len(slots) <= _MOST_SLOTS_TO_REORDER else None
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
    """Match each value with a slot that accepts it, by augmenting paths."""
    fits = [[n for n, slot in enumerate(slots) if _fits(value, slot)] for value in values]
    holder = {n: n for n, choices in enumerate(fits) if n in choices}

    def place(value: int, tried: set[int]) -> bool:
        for slot in sorted(fits[value], key=holder.__contains__):
            if slot not in tried:
                tried.add(slot)
                if slot not in holder or place(holder[slot], tried):
                    holder[slot] = value
                    return True
        return False

    if not all(place(n, set()) for n, choices in enumerate(fits) if n not in choices):
        return None
    return [slots[slot].name for slot in sorted(holder, key=holder.__getitem__)]
