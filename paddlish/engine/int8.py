"""Parameters in 8 bits, for prediction: how they are quantized, packed and read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from paddlish.jit.language import TILE_COLUMNS
from paddlish.kernels.cpu import matmul_int8
from paddlish.runtime.buffers import View, aligned_empty
from paddlish.runtime.tape import Tape

_LEVELS = 127
_BLOCK_ELEMENTS = 1 << 20


@dataclass(frozen=True, eq=False)
class Int8Matrix:
    """`codes * scales`, as a `ParameterStore`."""

    codes: NDArray[np.int8]
    scales: NDArray[np.float32]
    """A column with one for each row, or a row with one for each column."""
    is_row_wise: bool = False

    @staticmethod
    def of(values: NDArray[np.floating], *, by_row: bool) -> "Int8Matrix":
        """Symmetric quantization: the largest magnitude of each row, or column, becomes 127."""
        axis = int(by_row)
        largest = np.maximum(values.max(axis, keepdims=True), -values.min(axis, keepdims=True))
        scales = np.asarray(largest / _LEVELS, np.float32)
        scales[scales < np.finfo(np.float32).tiny] = 0
        codes, step = np.empty(values.shape, np.int8), max(1, _BLOCK_ELEMENTS // values.shape[1])
        divisors = np.broadcast_to(np.where(scales, scales, np.float32(1)), values.shape)
        for rows in (slice(top, top + step) for top in range(0, len(values), step)):
            codes[rows] = np.rint(values[rows] / divisors[rows])
        return Int8Matrix(codes, scales)

    def __reduce__(self) -> tuple[object, ...]:
        """Packed weights suit only this processor."""
        return Int8Matrix, (self.codes, self.scales, self.is_row_wise)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    @property
    def by_row(self) -> bool:
        return bool(self.scales.shape[1] == 1)

    def dequantized(self) -> NDArray[np.float32]:
        values = aligned_empty(self.codes.shape, np.float32)
        np.multiply(self.codes, self.scales, out=values)
        return values

    @cached_property
    def values(self) -> NDArray[np.float32]:
        """Made only if some op needs float32."""
        return self.dequantized()

    @cached_property
    def packed(self) -> matmul_int8.PackedInt8:
        """For a product in which each output has one scale. If `by_row`, it takes the transpose."""
        codes = self.codes.T if self.by_row else self.codes
        (k, columns), starts = codes.shape, matmul_int8.quarter_starts(len(codes))
        words, panels = starts[1], -(-columns // TILE_COLUMNS)
        padded = np.zeros((4 * words, panels * TILE_COLUMNS), np.int8)
        padded[: 3 * words, :columns] = codes[: 3 * words]
        padded[7 * words - k :, :columns] = codes[3 * words :]
        packed = aligned_empty((panels, words, TILE_COLUMNS, 4), np.int8)
        for byte, quarter in enumerate(padded.reshape(4, words, panels, TILE_COLUMNS)):
            packed[..., byte] = quarter.swapaxes(0, 1)
        arrays = (
            packed.view(np.int32).reshape(-1, TILE_COLUMNS),
            self.scales.ravel(),
            codes.sum(0, np.int32),
        )
        return matmul_int8.PackedInt8(*map(View.of, arrays))

    def read_rows(self, tape: Tape, out: View, ids: View) -> None:
        tape.call(matmul_int8.read_rows, out, ids, self.codes, self.scales)
