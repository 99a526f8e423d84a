"""A layer and evaluators that write each batch's rows to the log."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from numpy.typing import NDArray

from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import ragged, selected_columns
from paddlish.graph.ir import Kind, Value, apply
from paddlish.graph.model import MetricSpec
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import LayerBuilder, Layers
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.costs.threshold import THRESHOLD
from paddlish.layers.evaluators.basic import classification_errors, declare_evaluator

__all__ = [
    "classification_error_printer_evaluator",
    "gradient_printer_evaluator",
    "maxframe_printer_evaluator",
    "maxid_printer_evaluator",
    "print_layer",
    "printer_layer",
    "value_printer_evaluator",
]


class _Listing(NamedTuple):
    """What is printed of one layer."""

    title: str
    values: Sequence[Value]
    lines: Callable[..., Iterable[str]]
    """Formats the arrays of `values`."""


def _number_lines(matrix: NDArray[Any]) -> Iterable[str]:
    template = " ".join(["%d" if matrix.dtype.kind == "i" else "%g"] * matrix.shape[1])
    return (template % tuple(row) for row in matrix.tolist())


def _sparse_lines(spans: NDArray[Any], ids: NDArray[Any], weights: NDArray[Any]) -> Iterable[str]:
    pairs = [f"{id_}:{weight:g}" for id_, weight in zip(ids.flat, weights.flat, strict=True)]
    return (" ".join(pairs[start:stop]) for start, stop in spans)


def _format_top_k(ids: NDArray[Any], values: NDArray[Any]) -> str:
    return "".join(f"{id_} : {value:g}, " for id_, value in zip(ids, values, strict=True))


def _rows(title: str, x: Value) -> _Listing:
    if x.kind is not Kind.SPARSE:
        return _Listing(title, [x], _number_lines)
    ids, weights = ragged.sparse_parts(x)
    parts = [ragged.inner_spans(ids.rows), ids, weights or fn.constant(1.0, ids.rows)]
    return _Listing(title, parts, _sparse_lines)


def _log_callback(
    layers: Sequence[LayerOutput], listings: Iterable[_Listing], format: str | None = None
) -> tuple[list[Value], Callable[..., None]]:
    """The values to watch, and the function that logs them."""
    each = list(zip(layers, listings, strict=True))

    def show(*arrays: NDArray[Any]) -> None:
        pending, logger = iter(arrays), logging.getLogger("paddlish")
        message, *rest = (format or "").split("%s")
        for layer, listing in each:
            lines = "\n".join(listing.lines(*(next(pending) for _ in listing.values)))
            if format is None:
                logger.info("layer=%s %s:\n%s", layer.name, listing.title, lines)
            else:
                message += lines + rest.pop(0)
        if format is not None:
            logger.info("%s", message)

    return [value for _, listing in each for value in listing.values], show


def _measure(name: str, layers: Sequence[LayerOutput], listings: Iterable[_Listing]) -> MetricSpec:
    watched, show = _log_callback(layers, listings)
    return MetricSpec(lambda _: f"{name}=0", callback_inputs=watched, callback=show)


def _declare(
    function: str,
    name: str | None,
    input: Layers,
    listing: Callable[[Value], _Listing],
    *,
    gradients: bool = False,
) -> None:
    layers = arguments.as_list(input)

    def expand(name: str, *values: Value) -> MetricSpec:
        return replace(_measure(name, layers, map(listing, values)), gradients=gradients)

    declare_evaluator(function, name, layers, expand)


def value_printer_evaluator(input: Layers, name: str | None = None) -> None:
    """Logs the rows of each input on every batch."""
    _declare("value_printer_evaluator", name, input, lambda x: _rows("value", x))


def gradient_printer_evaluator(input: Layers, name: str | None = None) -> None:
    """Logs the gradient of each input, before its activation, on every training batch."""

    def listing(x: Value) -> _Listing:
        return _rows("gradient", fn.check_dense(x.extras.get("before_activation", x)))

    _declare("gradient_printer_evaluator", name, input, listing, gradients=True)


def _result_count(num_results: int | None) -> int:
    return arguments.int_arg(1 if num_results is None else num_results, "num_results")


def maxid_printer_evaluator(
    input: Layers, num_results: int | None = None, name: str | None = None
) -> None:
    """Logs the `num_results` largest values of each row, by default 1, as `column : value, `."""
    count = _result_count(num_results)

    def listing(x: Value) -> _Listing:
        return _Listing(
            "largest", selected_columns.topk(x, count), lambda *best: map(_format_top_k, *best)
        )

    _declare("maxid_printer_evaluator", name, input, listing)


def maxframe_printer_evaluator(
    input: Layers, num_results: int | None = None, name: str | None = None
) -> None:
    """For an input of size 1, logs each sequence's largest values as `position : value, `."""
    count = _result_count(num_results)

    def lines(spans: NDArray[Any], scores: NDArray[Any]) -> Iterable[str]:
        for start, stop in spans:
            frames = scores[start:stop, 0]
            best = (-frames).argsort(kind="stable")[:count]
            yield f"{_format_top_k(best, frames[best])}total {len(frames)} frames"

    def listing(x: Value) -> _Listing:
        return _Listing(
            "largest frames", [ragged.sequence_spans(x.rows), fn.check_dense(x, 1)], lines
        )

    _declare("maxframe_printer_evaluator", name, input, listing)


def classification_error_printer_evaluator(
    input: LayerOutput, label: LayerOutput, threshold: float = THRESHOLD, name: str | None = None
) -> None:
    """Logs each row's error, as `classification_error_evaluator` counts it, on every batch."""
    limit = arguments.float_arg(threshold, "threshold")

    def expand(name: str, x: Value, target: Value) -> MetricSpec:
        errors = classification_errors(x, target, 1, limit)
        return _measure(name, [input], [_rows("classification error", errors)])

    declare_evaluator("classification_error_printer_evaluator", name, [input, label], expand)


def print_layer(input: Layers, name: str | None = None, *, format: str | None = None) -> None:
    """Logs the rows of one layer, or of each in a list, on every batch.

    A `format` has a `%s` for the rows of each.
    """
    layer = LayerBuilder("print_layer", name, name_prefix="print")
    layers = layer.add_input_list(input)
    layer.require(
        format is None or format.count("%s") == len(layers),
        f"needs a %s in its format for each of its {len(layers)} input(s)",
    )

    def compute(*values: Value) -> Value:
        watched, show = _log_callback(layers, (_rows("value", x) for x in values), format)
        return apply(ops.HostCallback(show), watched, values[0].rows, 0, Kind.IDS)

    layer.finish(0, compute, keep_image_shape=False)


def printer_layer(input: Layers, format: str | None = None, name: str | None = None) -> None:
    """`print_layer`, under its later name."""
    print_layer(input, name, format=format)
