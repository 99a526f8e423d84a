"""A saved model's embedding tables, and the words of their rows."""

from dataclasses import dataclass, replace

from paddlish.checkpoint.parameter_file import Array
from paddlish.graph.ir import walk
from paddlish.graph.lowering import lower
from paddlish.graph.ops import core as ops
from paddlish.graph.slots import Slot
from paddlish.inference.config_facts import read_names
from paddlish.inference.saved_model import SavedModel
from paddlish.providers.options import choices
from paddlish.training.options import OptionError


@dataclass(frozen=True)
class Table:
    name: str
    values: Array
    words: list[str] | None
    """For its first rows. Any after those are shared by hashed values."""
    is_embedding: bool
    """Whether it is more than the weight of a layer that reads sparse rows."""


def tables_of(saved: SavedModel) -> list[Table]:
    """The parameters whose rows a slot's ids pick: embeddings first, and the widest of those."""
    fed = replace(saved.model, inputs=list(saved.types), outputs=[], evaluators=[])
    tables: dict[str, Table] = {}
    for node in walk(value.node for value in lower(fed, saved.types).graph().values.values()):
        if not isinstance(node.op, ops.Gather | ops.Bag):
            continue
        source, ids = node.input(0).op, node.inputs[1 + isinstance(node.op, ops.Bag)]
        if ids and isinstance(ids.op, ops.Distinct):
            ids = ids.node.input(0)
        if isinstance(source, ops.Weight) and ids and isinstance(slot := ids.id_range, Slot):
            name, layer = source.parameter.name, node.owner
            words = saved.reader.label_names(slot.name) if saved.reader else None
            is_embedding = isinstance(node.op, ops.Gather) or (
                layer is not None and layer.function == "embedding_layer"
            )
            values = saved.values[name]
            tables.setdefault(
                name, Table(name, values, words and words[: len(values)], is_embedding)
            )
    return sorted(tables.values(), key=lambda x: (not x.is_embedding, -x.values.shape[1]))


def choose_table(tables: list[Table], name: str, dictionary: str) -> Table:
    """The table called `name`, or else the first; with the words of `dictionary`, if given."""
    if not tables:
        raise OptionError("the model has no embedding table")
    by_name = {table.name: table for table in tables}
    if name and name not in by_name:
        raise OptionError(f"--table: the model has no table {name!r}; {choices(name, by_name)}")
    table = by_name[name] if name else tables[0]
    if not dictionary:
        return table
    words = [line.partition("\t")[0].strip(" ") for line in read_names(dictionary)]
    if len(words) != len(table.values):
        raise OptionError(
            f"--dictionary needs a line for each of the {len(table.values)} rows of "
            f"'{table.name}', but {dictionary} has {len(words)}"
        )
    return replace(table, words=words)
