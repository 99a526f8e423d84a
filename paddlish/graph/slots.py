"""What a provider feeds to a data layer, and what the model accepts there."""

from dataclasses import dataclass
from enum import IntEnum

SKIP = -1
"""The id that looks up a row of zeros."""


class DataType(IntEnum):
    """What one value of a slot is: an `InputType`'s `type`."""

    Dense = 0
    SparseNonValue = 1
    SparseValue = 2
    Index = 3


class SequenceType(IntEnum):
    """Whether a slot holds a value, a list of them, or a list of lists: its `seq_type`."""

    NO_SEQUENCE = 0
    SEQUENCE = 1
    SUB_SEQUENCE = 2


@dataclass(frozen=True)
class InputType:
    """The type of one slot, as its provider declares it."""

    dim: int
    seq_type: SequenceType
    type: DataType

    @property
    def is_sparse(self) -> bool:
        return self.type in (DataType.SparseNonValue, DataType.SparseValue)

    @property
    def depth(self) -> int:
        """How many levels of ragged lists stand between a sample and its values."""
        return self.seq_type + self.is_sparse


@dataclass
class Slot:
    """A data layer bound to an input type.

    Ids are checked against what reads them, not against the declared `dim`: each embedding table or
    cost narrows the range while the model is lowered.
    """

    name: str
    type: InputType
    id_limit: int = 2**31 - 1
    """Every id is below this."""
    limit_reason: str = "the largest id that paddlish stores"
    """What set the limit, as in "the rows of the table of 'words'"."""
    may_skip: bool = True
    """Whether `SKIP` is a legal id."""
    unknown_labels: int = 0
    """How many different labels it has that training lacks. See `functional.unknown_labels`."""

    def narrow(self, limit: int, reason: str, *, may_skip: bool) -> None:
        if limit < self.id_limit:
            self.id_limit, self.limit_reason = limit, reason
        self.may_skip &= may_skip
