"""Checks of a value's kind, width and id range, made while a graph is built.

An error's message continues the layer's name, as in "fc_layer 'hidden' needs dense rows".
"""

from paddlish.errors import ConfigError
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.ir import Kind, Value
from paddlish.graph.slots import Slot
from paddlish.graph.tracing import traceable


def check_kind(x: Value, *kinds: Kind, width: int | None = None, role: str = "its input") -> Value:
    """Return `x`, after checking that it is of one of `kinds` and has the given `width`."""
    if x.kind not in kinds:
        expected = " or ".join(kind.value for kind in kinds)
        hint = ""
        if Kind.DENSE in kinds and role == "its label":
            hint = "; declare it a dense_vector, or use a cost that takes classes"
        elif Kind.DENSE in kinds:
            hint = (
                f"; pass it through {'embedding_layer' if x.kind is Kind.IDS else 'fc_layer'} first"
            )
        raise ConfigError(
            f"needs {expected} as {role}, but {_describe_source(x)} gives {x.kind.value}{hint}"
        )
    if width is not None and x.width != width:
        raise ConfigError(
            f"needs size {width} for {role}, but {_describe_source(x)} gives size {x.width}"
        )
    return x


@traceable
def check_dense(x: Value, width: int | None = None, role: str = "its input") -> Value:
    """Return `x`, after checking that it is dense and has the given `width`."""
    return check_kind(x, Kind.DENSE, width=width, role=role)


def fixed_height(x: Value, role: str) -> int:
    """The height of `x`, after checking that it is dense and as high in every batch."""
    if check_dense(x, role=role).rows.count is None:
        raise ConfigError(f"needs a weight or a constant as {role}, not a row for each sample")
    return x.rows.count or 0


def _describe_source(x: Value) -> str:
    if isinstance(x.op, ops.Input | ops.Sparse):
        return f"the provider's slot for {x.node.owner}"
    return str(x.node.owner or "the layer before")


@traceable
def check_ids_below(
    ids: Value, limit: int, reason: str, *, may_skip: bool = False, role: str = "its input"
) -> Value:
    """Check that ids are below `limit`: a slot's when its data is read, and a layer's now."""
    check_kind(ids, Kind.IDS, width=1, role=role)
    if isinstance(ids.id_range, Slot):
        ids.id_range.narrow(limit, reason, may_skip=may_skip)
    elif ids.id_range is None or ids.id_range > limit:
        raise ConfigError(
            f"needs ids below {limit}, {reason}, but {_describe_source(ids)} has {ids.id_range} ids"
        )
    return ids


@traceable
def class_label(label: Value, x: Value, classes: int | None = None) -> Value:
    """The ids of `label`, one for each row of the prediction `x`."""
    limit = classes or x.width
    check_ids_below(label, limit, "the number of classes that the model predicts", role="its label")
    if label.rows.count not in (None, x.rows.count):
        raise ConfigError("needs a label for each row of its input")
    return ragged.align(label, x.rows, "its input and its label")
