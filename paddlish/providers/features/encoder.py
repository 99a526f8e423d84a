"""The base class of feature encoders, which turn the fields of a file into a slot's values."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from paddlish.caching import cached_property
from paddlish.data.chunks import Column
from paddlish.graph.slots import InputType
from paddlish.providers.columns import FieldError, Items, Key, Ragged
from paddlish.providers.values.lists import parse_lists


@dataclass(kw_only=True)
class FeatureEncoder(ABC):
    """Encodes one slot. `partial_fit` sees the training data, a group of rows at a time.

    `fitted_state` then gives JSON, which `load_state` must take before anything is encoded.
    """

    column: Key | list[Key] = ""
    sequence: bool = False
    separator: str | None = None
    """What separates the items of a sequence in a text field. None is any white space."""

    is_target: ClassVar[bool] = False
    """Whether it is the label or regression target, and so is absent in prediction."""
    multi_column: ClassVar[bool] = False
    """Whether it may read several columns."""
    takes_matrix: ClassVar[bool] = False
    """Whether its columns may come as one matrix."""

    @cached_property
    def keys(self) -> list[Key]:
        """Its columns. The reader replaces positions with names where it knows them."""
        return self.column if isinstance(self.column, list) else [self.column]

    @property
    def names(self) -> list[str] | None:
        """What each id stands for."""
        return None

    @property
    def widths(self) -> list[int]:
        """How many numbers of a dense slot each column gives."""
        return [self.type.dim // len(self.keys)] * len(self.keys)

    @property
    def expected_unknown(self) -> list[float] | None:
        """For each column, the share that `unknown` would mark in more data like training's."""
        return None

    def unknown(self, columns: list[Ragged]) -> list[NDArray[np.bool_]]:
        """For each column, which items it cannot tell apart. Empty if it knows every value."""
        return []

    @property
    @abstractmethod
    def type(self) -> InputType: ...

    @abstractmethod
    def partial_fit(self, columns: list[Ragged]) -> None: ...

    @abstractmethod
    def fitted_state(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_state(self, state: dict[str, Any]) -> None: ...

    @abstractmethod
    def encode(self, columns: list[Ragged]) -> Column: ...

    def encode_fast(self, by_key: Mapping[Key, list[Any]]) -> Any:
        """A fast path of `encode` for prediction: the slot's value for each sample.

        It raises ValueError, TypeError or FieldError for whatever it leaves to `encode`.
        """
        raise ValueError("this kind of slot has no fast path")

    def split(self, fields: Items | Ragged) -> Ragged:
        """One column's items, with the offsets of each sample's."""
        if isinstance(fields, Ragged):
            return fields
        if not self.sequence:
            return Ragged(fields, np.arange(len(fields) + 1))
        return parse_lists(fields, self.separator)

    def _column(self, values: NDArray[Any], column: Ragged) -> Column:
        return Column(values, (column.offsets,) if self.sequence else ())


@contextmanager
def in_column(index: int) -> Iterator[None]:
    """Says which of an encoder's columns a FieldError is about."""
    try:
        yield
    except FieldError as error:
        error.column = index
        raise
