"""`py_paddle.dataprovider_converter`: a script's samples as a batch for a `GradientMachine`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from paddlish.data.collate.python import nesting, snapshot
from paddlish.errors import DataError
from paddlish.graph.slots import InputType
from paddlish.messages import show

__all__ = ["DataProviderConverter"]


@dataclass(frozen=True)
class Arguments:
    """Copies of samples. They are validated once the model that reads them is known."""

    types: tuple[InputType, ...]
    samples: list[Any]


class DataProviderConverter:
    def __init__(self, input_types: Iterable[InputType]) -> None:
        """Takes a type for each of the config's inputs, in their order."""
        self.input_types = tuple(input_types) if isinstance(input_types, Iterable) else ()
        if not self.input_types or not all(isinstance(x, InputType) for x in self.input_types):
            raise DataError(
                "DataProviderConverter needs a list of types, such as [dense_vector(784)], "
                f"got {show(input_types)}"
            )
        self._depths = list(map(nesting, self.input_types))

    def convert(self, dat: Iterable[Any]) -> Arguments:
        """Each sample is a list with a value for each type, even if there is just one."""
        return Arguments(self.input_types, list(map(self._copy, dat)))

    __call__ = convert

    def _copy(self, sample: Any) -> Any:
        if isinstance(sample, dict):
            return {key: snapshot(max(self._depths), value) for key, value in sample.items()}
        values = snapshot(1, sample)
        if isinstance(values, list) and len(values) == len(self._depths):
            return list(map(snapshot, self._depths, values))
        return values
