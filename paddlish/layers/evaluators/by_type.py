"""`evaluator_base`: any evaluator, by the name of its type."""

import inspect
from collections.abc import Callable, Sequence

from paddlish.errors import ConfigError
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import Layers
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.evaluators import basic, pairwise, printers, structured
from paddlish.layers.sequence import generation
from paddlish.layers.unsupported import refusal

__all__ = ["evaluator_base"]

# Each type's function, and the arguments that its inputs fill. With none, it takes them as a list.
_TYPES: dict[str, tuple[Callable[..., None], str]] = {
    "classification_error": (basic.classification_error_evaluator, "input label weight"),
    "precision_recall": (basic.precision_recall_evaluator, "input label weight"),
    "sum": (basic.sum_evaluator, "input weight"),
    "last-column-sum": (basic.column_sum_evaluator, "input weight"),
    "last-column-auc": (pairwise.auc_evaluator, "input label weight"),
    "pnpair": (pairwise.pnpair_evaluator, "input label info weight"),
    "chunk": (structured.chunk_evaluator, "input label"),
    "ctc_edit_distance": (structured.ctc_error_evaluator, "input label"),
    "seq_text_printer": (generation.seqtext_printer_evaluator, "input"),
    "value_printer": (printers.value_printer_evaluator, ""),
    "gradient_printer": (printers.gradient_printer_evaluator, ""),
    "max_id_printer": (printers.maxid_printer_evaluator, ""),
    "max_frame_printer": (printers.maxframe_printer_evaluator, ""),
    "classification_error_printer": (
        printers.classification_error_printer_evaluator,
        "input label",
    ),
}


def evaluator_base(
    input: Layers,
    type: str,
    label: LayerOutput | None = None,
    weight: LayerOutput | None = None,
    name: str | None = None,
    chunk_scheme: str | None = None,
    num_chunk_types: int | None = None,
    classification_threshold: float | None = None,
    positive_label: int | None = None,
    dict_file: str | None = None,
    result_file: str | None = None,
    num_results: int | None = None,
    delimited: bool | None = None,
    top_k: int | None = None,
    excluded_chunk_types: Sequence[int] | None = None,
    *,
    overlap_threshold: float | None = None,
    background_id: int | None = None,
    evaluate_difficult: bool | None = None,
    ap_type: str | None = None,
) -> None:
    """The evaluator of a `type` such as `sum`, on the layers of `input`, then `label` and `weight`.

    The other arguments go to the evaluators of that type, and are refused by the rest.
    """
    detection = overlap_threshold, background_id, evaluate_difficult, ap_type
    if type == "detection_map" or any(x is not None for x in detection):
        raise refusal("detection_map, with its options,", "object detection")
    if not isinstance(type, str) or type not in _TYPES:
        raise ConfigError(f"evaluator_base has no type {type!r}; it has {', '.join(_TYPES)}")
    function, roles = _TYPES[type]
    layers = [*arguments.as_list(input), *(x for x in (label, weight) if x is not None)]
    if type == "seq_text_printer" and len(layers) == 2:
        roles = "id_input input"
    if len(layers) > len(roles.split()) > 0:
        raise ConfigError(f"evaluator_base of type '{type}' cannot take {len(layers)} layers")
    options = {
        "chunk_scheme": chunk_scheme,
        "num_chunk_types": num_chunk_types,
        "threshold": classification_threshold,
        "positive_label": positive_label,
        "dict_file": dict_file,
        "result_file": result_file,
        "num_results": num_results,
        "delimited": delimited,
        "top_k": top_k,
        "excluded_chunk_types": excluded_chunk_types,
    }
    given: dict[str, object] = {key: value for key, value in options.items() if value is not None}
    given.update(zip(roles.split(), layers, strict=False) if roles else [("input", layers)])
    try:
        inspect.signature(function).bind(**given)
    except TypeError as error:
        raise ConfigError(f"evaluator_base of type '{type}': {error}") from None
    function(name=name, **given)
