"""A machine's parameters, as `swig_paddle` gives and takes them."""

import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from paddlish.checkpoint.io import wrap_os_errors
from paddlish.checkpoint.parameter_file import parameter_bytes, read_parameter
from paddlish.errors import DataError, PaddlishError
from paddlish.graph import model
from paddlish.runtime.buffers import aligned_empty

PARAMETER_VALUE = 0


class Parameter:
    """It is also its own `Vector` of values, which `getBuf` gives."""

    def __init__(self, number: int, spec: model.Parameter) -> None:
        self._number, self.spec = number, spec
        self.values = aligned_empty(spec.shape, np.float32)
        self.values[...] = 0
        self.is_set = False
        self._changes, self._is_shared = 0, False

    @property
    def version(self) -> tuple[int, int]:
        """It changes with the values, which a script may also write through a shared array."""
        return self._changes, zlib.crc32(self.values.data) if self._is_shared else 0

    def getName(self) -> str:
        return self.spec.name

    def getID(self) -> int:
        return self._number

    def getSize(self) -> int:
        return self.spec.size

    __len__ = getSize

    def getBuf(self, kind: int) -> "Parameter":
        if kind != PARAMETER_VALUE:
            raise PaddlishError("a machine only predicts, so its one buffer is PARAMETER_VALUE")
        return self

    def copyToNumpyArray(self) -> NDArray[Any]:
        return self.values.flatten()

    def toNumpyArrayInplace(self) -> NDArray[Any]:
        self.is_set = self._is_shared = True
        return self.values.reshape(-1)

    def copyFromNumpyArray(self, values: ArrayLike) -> None:
        if np.size(values) != self.spec.size:
            name, size = self.spec.name, self.spec.size
            raise DataError(f"parameter '{name}' has {size} values, got {np.size(values)}")
        self.values[...] = np.reshape(values, self.spec.shape)
        self.setValueUpdated()

    def setValueUpdated(self) -> None:
        self.is_set, self._changes = True, self._changes + 1

    def load(self, path: str | os.PathLike[str]) -> bool:
        values = np.empty_like(self.values)
        with wrap_os_errors(f"cannot read {path}"):
            read_parameter(Path(path), values)
        self.copyFromNumpyArray(values)
        return True

    def save(self, path: str | os.PathLike[str]) -> bool:
        data = b"".join(parameter_bytes(self.spec.name, self.spec.size, [self.values]))
        with wrap_os_errors(f"cannot write {path}"):
            Path(path).write_bytes(data)
        return True
