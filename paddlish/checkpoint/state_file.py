"""`state.bin`: the arrays of the training state, concatenated. The manifest has their shapes."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from paddlish.checkpoint import sparse
from paddlish.checkpoint.io import Bytes, DamageError, wrap_os_errors
from paddlish.checkpoint.manifest import StoredArray
from paddlish.checkpoint.parameter_file import finite_bytes
from paddlish.checkpoint.shards import GlobalArray, pieces_to_fill

STATE = "state.bin"

Arrays: TypeAlias = dict[str, NDArray[Any]]
_T = TypeVar("_T")


def add_prefix(prefix: str, arrays: Mapping[str, _T]) -> dict[str, _T]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def strip_prefix(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    """The arrays whose names have `prefix`, without it. Undoes `add_prefix`."""
    start = f"{prefix}/"
    return {name.removeprefix(start): x for name, x in arrays.items() if name.startswith(start)}


def layout(arrays: Mapping[str, GlobalArray]) -> list[StoredArray]:
    return [StoredArray(name, array.dtype.str, list(array.shape)) for name, array in arrays.items()]


def sparse_arrays(arrays: Mapping[str, GlobalArray]) -> list[str]:
    """Those to save in sparse form, such as the moments of a table whose rows are mostly idle."""
    return [name for name, array in arrays.items() if sparse.is_mostly_zero(array)]


def state_bytes(
    arrays: Mapping[str, GlobalArray],
    gather: Callable[[GlobalArray], Iterable[NDArray[Any]]],
    sparse_names: Container[str] = (),
) -> Iterator[Bytes]:
    """The file's contents. `gather` yields an array in chunks, from all ranks if it is sharded."""
    for name, array in arrays.items():
        chunks = gather(array)
        if name in sparse_names:
            chunks = sparse.encode(chunks, array.size, array.dtype)
        for chunk in chunks:
            yield from finite_bytes(f"the training state '{name}'", chunk)


def read_state(
    folder: str,
    stored: Sequence[StoredArray],
    live: Mapping[str, GlobalArray],
    sparse_names: Container[str] = (),
) -> Arrays:
    """Fill the `live` arrays, which have their stored shapes, in place. Returns the others."""
    path, others = Path(folder, STATE), {}
    with wrap_os_errors(f"cannot read {path}"), path.open("rb") as file:
        for entry in stored:
            if np.dtype(entry.dtype).kind not in "biuf":
                raise DamageError(f"{path} holds '{entry.name}', which is not an array of numbers")
            if (array := live.get(entry.name)) is None:
                array = others[entry.name] = np.empty(entry.shape, entry.dtype)
            if entry.name in sparse_names:
                try:
                    sparse.decode(partial(sparse.read_from, file.read), array, array.dtype)
                except ValueError as error:
                    raise DamageError(f"{path} is damaged in '{entry.name}': {error}") from error
                continue
            for piece in pieces_to_fill(array):
                if piece.size and file.readinto(piece.data) != piece.nbytes:
                    raise DamageError(f"{path} is damaged: it ends inside '{entry.name}'")
    return others
