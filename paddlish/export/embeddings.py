"""Finds a saved model's embedding tables, and the token of each row."""

from dataclasses import dataclass, replace

from paddlish.checkpoint.parameter_file import Array
from paddlish.graph import ops
from paddlish.graph.ir import topological_sort
from paddlish.graph.lowering import lower
from paddlish.graph.slots import Slot
from paddlish.inference.saved_model import SavedModel, read_names
from paddlish.messages import choices
from paddlish.training.options import OptionError


@dataclass(frozen=True)
class EmbeddingTable:
    name: str
    values: Array
    tokens: list[str] | None
    """For its first rows. Any later rows are hash buckets."""
    is_embedding: bool
    """False if it is only the weight of a layer with a sparse input."""


def embedding_tables(saved: SavedModel) -> list[EmbeddingTable]:
    """The parameters that a slot's ids index by row: embeddings first, and widest first."""
    model = replace(saved.model, inputs=list(saved.types), outputs=[], evaluators=[])
    tables: dict[str, EmbeddingTable] = {}
    for node in topological_sort(
        value.node for value in lower(model, saved.types).graph().values.values()
    ):
        if not isinstance(node.op, ops.Gather | ops.EmbeddingBag):
            continue
        source, ids = node[node.op.x].op, node[node.op.index]
        if ids and isinstance(ids.op, ops.Unique):
            ids = ids.node[ids.op.ids][0]
        if isinstance(source, ops.Weight) and ids and isinstance(slot := ids.id_range, Slot):
            name, layer = source.parameter.name, node.owner
            tokens = saved.reader.label_names(slot.name) if saved.reader else None
            is_embedding = isinstance(node.op, ops.Gather) or (
                layer is not None and layer.function == "embedding_layer"
            )
            values = saved.values[name]
            tables.setdefault(
                name, EmbeddingTable(name, values, tokens and tokens[: len(values)], is_embedding)
            )
    return sorted(tables.values(), key=lambda x: (not x.is_embedding, -x.values.shape[1]))


def choose_table(tables: list[EmbeddingTable], name: str, dictionary: str) -> EmbeddingTable:
    """The table called `name`, or else the first; with the tokens of `dictionary`, if given."""
    if not tables:
        raise OptionError("the model has no embedding table")
    by_name = {table.name: table for table in tables}
    if name and name not in by_name:
        raise OptionError(f"--table: the model has no table {name!r}; {choices(name, by_name)}")
    table = by_name[name] if name else tables[0]
    if not dictionary:
        return table
    tokens = [line.partition("\t")[0].strip(" ") for line in read_names(dictionary)]
    if len(tokens) != len(table.values):
        raise OptionError(
            f"--dictionary needs a line for each of the {len(table.values)} rows of "
            f"'{table.name}', but {dictionary} has {len(tokens)}"
        )
    return replace(table, tokens=tokens)
