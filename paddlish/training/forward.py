"""The forward pass on its own, and its layers' outputs. Evaluation and prediction both use it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlish.engine.collectives import GradientSync
from paddlish.engine.int8 import Int8Matrix
from paddlish.engine.parameters import ParameterStore
from paddlish.engine.program import Program
from paddlish.engine.rewrites.sparse_gradients import table_lookups
from paddlish.graph import functional, ops
from paddlish.graph.functional import ragged
from paddlish.graph.ir import Kind, Op, Rows, Value
from paddlish.graph.lowering import Network
from paddlish.graph.model import Layer
from paddlish.graph.ops import selected_columns
from paddlish.optim.dense import FrozenParameter
from paddlish.runtime.executor import Executor

Values = Mapping[str, NDArray[Any] | ParameterStore]


class Output(NamedTuple):
    """One layer's rows for a batch. Every array is a matrix."""

    layer: str
    values: NDArray[Any] | None
    ids: NDArray[Any] | None
    spans: NDArray[Any] | None
    """Set if the rows are sparse: row `r` pairs the ids and values in `range(*spans[r])`."""
    scores: NDArray[Any] | None = None
    """What the ids were chosen by: `maxid_layer`'s largest values, or the scores of a beam."""
    sequences: tuple[NDArray[Any], ...] = ()
    """For each level of nesting, outermost first: the [start, stop) of each item in the next."""


class ForwardPass:
    """A network's forward program, which keeps the outputs of `layers` readable."""

    def __init__(
        self,
        network: Network,
        values: Values,
        executor: Executor,
        layers: Sequence[Layer] = (),
        gradient_sync: GradientSync | None = None,
    ) -> None:
        self.graph = graph = network.graph(executor.options.beam_size)
        self._kept = [
            (x.name, graph.values[x].op, graph.add_output(x, _output_values(graph.values[x])))
            for x in layers
        ]
        stores = {
            name: FrozenParameter(v) if isinstance(v, np.ndarray) else v
            for name, v in values.items()
        }
        quantized = {
            name: x for name, x in stores.items() if isinstance(x, Int8Matrix) and x.by_row
        }
        for name in quantized.keys() & table_lookups(graph) if quantized else ():
            stores[name] = replace(quantized[name], is_row_wise=True)
        self.program = Program(graph, stores, executor, gradient_sync=gradient_sync)

    def outputs(self, *, copy: bool = False) -> list[Output]:
        """The outputs of the last batch. Unless copied, the arrays are valid until the next."""
        outputs = []
        for name, op, node in self._kept:
            arrays: list[Any] = self.program.outputs(node)
            if copy:
                arrays = [None if array is None else array.copy() for array in arrays]
            values, ids, spans, scores, *sequences = arrays
            outputs.append(
                _reshaped(Output(name, values, ids, spans, scores, tuple(sequences)), op)
            )
        return outputs


def _output_values(value: Value) -> list[Value | None]:
    """The arrays of an `Output`, in order."""
    extras = value.extras
    if isinstance(value.op, ops.Transpose):
        return [value.node[value.op.x], None, None, None]
    if value.kind is Kind.SPARSE:
        ids, weights = ragged.sparse_parts(value)
        parts = [weights or functional.constant(1.0, ids.rows), ids, ids.rows.spans, None]
    elif value.kind is Kind.IDS:
        parts = [extras.get("value"), value, None, extras.get("prob") or extras.get("scores")]
    else:
        parts = [value, extras.get("ids"), None, None]
    return [*parts, *_sequence_spans(value.rows)]


def _reshaped(output: Output, op: Op) -> Output:
    """Finish the outputs whose width only the batch knows."""
    values, spans = output.values, output.spans
    if isinstance(op, ops.Transpose) and values is not None:
        return output._replace(values=values.T)
    is_compact = isinstance(op, selected_columns.SelectedColumns) and not op.shows_columns
    if is_compact and values is not None and spans is not None:
        rows = values.reshape(len(spans), len(values) // max(len(spans), 1))
        return output._replace(values=rows, ids=None, spans=None)
    return output


def _sequence_spans(rows: Rows) -> list[Value]:
    return [*_sequence_spans(rows.parent), ragged.inner_spans(rows)] if rows.parent else []
