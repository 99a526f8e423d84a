"""The labels that a built-in provider marks as not in the training data. Only tests take them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from paddlish.data.chunks import Column
from paddlish.graph.slots import Slot
from paddlish.messages import LocatedError, show


@dataclass(frozen=True)
class MarkedLabels(Column):
    """Labels of which some have the ids that `graph.functional.unknown_labels` describes."""

    unknown: Sequence[str] = ()
    """Each marked label, in order."""
    position: int = 0
    """The first one's place among the items of its column."""
    location: str = ""
    """Its file, line and column."""
    problem: str = ""
    """What to say of the first in any data but a test's."""

    def error(self) -> LocatedError:
        return LocatedError(f"{self.location}: {self.problem}")


@dataclass
class UnknownLabels:
    """Those of one slot."""

    first_location: str
    counts: Counter[str] = field(default_factory=Counter)
    is_reported: bool = False

    def __len__(self) -> int:
        return len(self.counts)

    def describe(self) -> str:
        total, example = self.counts.total(), show(next(iter(self.counts)))
        if total == 1:
            return (
                f"1 label is not in the training data, and counts as an error: {example} "
                f"({self.first_location})"
            )
        return (
            f"{total:,} labels ({len(self):,} distinct) are not in the training data, and count "
            f"as errors, such as {example} ({self.first_location})"
        )


def accepting_marks(slot: Slot) -> Slot:
    """Unless the model has too few classes for the known labels, which stays an error."""
    dim = slot.type.dim
    return replace(slot, id_limit=dim + 2, unknown_labels=1) if slot.id_limit >= dim else slot
