"""Writes predictions as Paddle does: a line for each row, and `;` after each output."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from paddlish.errors import ConfigError
from paddlish.outputs import OutputFile, OutputKind, starts_with

if TYPE_CHECKING:
    from paddlish.training.forward import Output

# The first line ends in `;`, unless it is longer than what is read of it.
_PREDICTIONS = OutputKind("file of predictions", starts_with(rb"[-+.:; \deinfa]*(;\n|\Z)"))


def format_predictions(outputs: Sequence[Output]) -> str:
    columns = [_format_rows(output) for output in outputs]
    if len({len(column) for column in columns}) > 1:
        counts = ", ".join(
            f"'{output.layer}' has {len(column)}"
            for output, column in zip(outputs, columns, strict=True)
        )
        raise ConfigError(
            f"predictions take a line for each row, but the outputs' rows differ: {counts}; "
            "predict them in separate runs"
        )
    return "".join([";".join(row) + ";\n" for row in zip(*columns, strict=True)])


def _format_rows(output: Output) -> list[str]:
    values, ids = output.values, output.ids
    if output.spans is not None and values is not None and ids is not None:
        entries = zip(ids[:, 0].tolist(), values[:, 0].tolist(), strict=True)
        pairs = [f"{id_}:{value:g}" for id_, value in entries]
        return [" ".join(pairs[start:stop]) for start, stop in output.spans.tolist()]
    matrix, number = (ids, "%d") if values is None else (values, "%g")
    if matrix is None:
        raise ConfigError(f"the output '{output.layer}' has neither values nor ids to write")
    # One `%` for a whole row keeps the loop over numbers out of Python.
    template = " ".join([number] * matrix.shape[1])
    return [template % tuple(row) for row in matrix.tolist()]


def open_predictions(folder: str, rank: int) -> OutputFile:
    os.makedirs(folder, exist_ok=True)
    return OutputFile(Path(folder, f"rank-{rank:05d}"), _PREDICTIONS)
