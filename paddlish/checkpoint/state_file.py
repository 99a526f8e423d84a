"""`state.bin`: the arrays of a run in training, end to end. The manifest has their shapes."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from paddlish.checkpoint.io import Bytes, DamageError, explained
from paddlish.checkpoint.manifest import StoredArray
from paddlish.checkpoint.parameter_file import finite_bytes
from paddlish.checkpoint.shards import Whole, pieces_to_fill
from paddlish.training.process_group import Team

STATE = "state.bin"

Arrays: TypeAlias = dict[str, NDArray[Any]]
_T = TypeVar("_T")


def under(prefix: str, arrays: Mapping[str, _T]) -> dict[str, _T]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    """Undoes `under`."""
    start = f"{prefix}/"
    return {name.removeprefix(start): x for name, x in arrays.items() if name.startswith(start)}


def layout(arrays: Mapping[str, Whole]) -> list[StoredArray]:
    return [StoredArray(name, array.dtype.str, list(array.shape)) for name, array in arrays.items()]


def state_bytes(arrays: Mapping[str, Whole], team: Team) -> Iterator[Bytes]:
    for name, array in arrays.items():
        for chunk in team.chunks(array):
            yield from finite_bytes(f"the training state '{name}'", chunk)


def read_state(folder: str, stored: Sequence[StoredArray], live: Mapping[str, Whole]) -> Arrays:
    """Fill the `live` arrays, which have their stored shapes, in place. Returns the others."""
    path, others = Path(folder, STATE), {}
    with explained(f"cannot read {path}"), path.open("rb") as file:
        for entry in stored:
            if np.dtype(entry.dtype).kind not in "biuf":
                raise DamageError(f"{path} holds '{entry.name}', which is not an array of numbers")
            if (array := live.get(entry.name)) is None:
                array = others[entry.name] = np.empty(entry.shape, entry.dtype)
            for piece in pieces_to_fill(array):
                if piece.size and file.readinto(piece.data) != piece.nbytes:
                    raise DamageError(f"{path} is damaged: it ends inside '{entry.name}'")
    return others
