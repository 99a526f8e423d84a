"""A provider's derived slots as ONNX nodes, so that the caller feeds only the slots that it reads.

Lookups and trees use the standard domain `ai.onnx.ml`.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ValueInfoProto, helper

from paddlish.export.onnx.builder import FLOAT, INT, Tensor
from paddlish.export.onnx.translation import Translation
from paddlish.graph.slots import DataType, InputType
from paddlish.kernels.trees import CHILD, FEATURE, HIGH, LOW
from paddlish.providers.features.derived import DerivedEncoder, Fold
from paddlish.providers.features.derived_slots import DerivedSlots
from paddlish.providers.features.target_statistics import TargetStatistics
from paddlish.providers.features.term_statistics import NaiveBayes, Reweighted
from paddlish.providers.features.trees import Trees

ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 3

Types = Mapping[str, InputType]


def add_derived(g: Translation, derived: DerivedSlots, fed: Sequence[str]) -> list[ValueInfoProto]:
    """Computes each derived slot under its own name. Returns the inputs of those in `fed`."""
    types, sources = derived.read_types(), derived.sources(fed)
    first = f"{sources[0]}.lengths" if types[sources[0]].depth else sources[0]
    batch_size = g.height(first)
    every_type = types | {name: encoder.type for name, encoder in derived.encoders.items()}
    for name, encoder in derived.encoders.items():
        g.prefix = name
        found = _derive(encoder, g, every_type, batch_size)
        g.define_slot(name, found if isinstance(found, dict) else {"": found})
    return [
        x
        for name in derived.sources(filter(derived.encoders.get, fed))
        for x in _inputs(name, types[name])
    ]


def _inputs(name: str, input_type: InputType) -> Iterator[ValueInfoProto]:
    if input_type.type == DataType.Dense:
        yield helper.make_tensor_value_info(name, FLOAT, ["batch", input_type.dim])
        return
    height = f"{name}.rows" if input_type.is_sparse else "batch"
    if input_type.is_sparse:
        yield helper.make_tensor_value_info(f"{name}.lengths", INT, ["batch"])
    yield helper.make_tensor_value_info(name, INT, [height])
    if input_type.type == DataType.SparseValue:
        yield helper.make_tensor_value_info(f"{name}.weights", FLOAT, [height])


@singledispatch
def _derive(
    encoder: DerivedEncoder, g: Translation, types: Types, batch_size: Tensor
) -> Tensor | dict[str, Tensor]:
    """For rows that are not those of training. A sparse slot has a tensor for each suffix."""
    raise TypeError(f"{type(encoder).__name__} has no ONNX form")


@_derive.register
def _fold_onnx(encoder: Fold, g: Translation, types: Types, batch_size: Tensor) -> Tensor:
    return g.Expand([encoder.count], batch_size)


@_derive.register
def _statistics_onnx(
    encoder: TargetStatistics, g: Translation, types: Types, batch_size: Tensor
) -> Tensor:
    ids = g.Gather(_id_columns(g, encoder.input, batch_size), encoder.chosen, axis=1)
    positions = _positions_in(g, encoder.known, g.Add(ids, encoder.chosen << 32))
    return g.Flatten(g.Gather(encoder.table[-1], positions))


@_derive.register
def _trees_onnx(encoder: Trees, g: Translation, types: Types, batch_size: Tensor) -> Tensor:
    binner = encoder.binner
    sparse = [_dense_columns(g, x, types[x], ids, batch_size) for x, ids in binner.sparse.items()]
    ids = [g.to_float(_id_columns(g, x, batch_size)) for x in binner.category_slots]
    features = g.Concat(*binner.dense, *sparse, *ids, axis=1)
    scores = g.TreeEnsembleRegressor(features, domain=ML_DOMAIN, **_tree_attributes(encoder))
    return g.Mul(scores, [-0.5, 0.5]) if encoder.is_binary else scores


@_derive.register
def _naive_bayes_onnx(
    encoder: NaiveBayes, g: Translation, types: Types, batch_size: Tensor
) -> Tensor:
    slot = encoder.input
    weights = g.Unsqueeze(_weights(g, slot, types[slot]), [1])
    zeros = g.Expand([0.0], g.shape(batch_size, encoder.type.dim))
    products = g.Mul(g.Gather(encoder.table(), slot), weights)
    return g.ScatterND(zeros, _rows(g, slot), products, reduction="add")


@_derive.register
def _reweighted_onnx(
    encoder: Reweighted, g: Translation, types: Types, batch_size: Tensor
) -> dict[str, Tensor]:
    slot, rows = encoder.input, _rows(g, encoder.input)
    weights = g.Mul(_weights(g, slot, types[slot]), g.Gather(encoder.scales[-1], slot))
    squares = g.ScatterND(
        g.Expand([1e-30], batch_size), rows, g.Mul(weights, weights), reduction="add"
    )
    weights = g.Div(weights, g.GatherND(g.Sqrt(squares), rows))
    return {"": slot, ".lengths": f"{slot}.lengths", ".weights": weights}


def _tree_attributes(encoder: Trees) -> dict[str, Any]:
    forests, outputs = encoder.forests, len(encoder.baseline)
    nodes = np.vstack([forest.nodes for forest in forests]).astype(np.int64)
    sizes = np.concatenate([np.diff(forest.roots) for forest in forests])
    trees, own = np.arange(len(sizes)).repeat(sizes), np.concatenate(list(map(np.arange, sizes)))
    is_leaf, is_category = nodes[:, CHILD] == own, encoder.binner.is_category[nodes[:, FEATURE]]
    values = np.vstack([forest.values for forest in forests])[is_leaf] / len(forests)
    modes = np.where(is_leaf, "LEAF", np.where(is_category, "BRANCH_EQ", "BRANCH_LEQ"))
    return {
        "n_targets": outputs,
        "base_values": encoder.baseline.tolist(),
        "nodes_treeids": trees.tolist(),
        "nodes_nodeids": own.tolist(),
        "nodes_featureids": nodes[:, FEATURE].tolist(),
        "nodes_modes": modes.tolist(),
        "nodes_values": encoder.binner.bounds()[nodes[:, FEATURE], nodes[:, HIGH] - 1].tolist(),
        "nodes_missing_value_tracks_true": (nodes[:, LOW] == 0).astype(int).tolist(),
        "nodes_truenodeids": np.where(is_leaf, 0, nodes[:, CHILD]).tolist(),
        "nodes_falsenodeids": np.where(is_leaf, 0, nodes[:, CHILD] + 1).tolist(),
        "target_treeids": trees[is_leaf].repeat(outputs).tolist(),
        "target_nodeids": own[is_leaf].repeat(outputs).tolist(),
        "target_ids": list(range(outputs)) * len(values),
        "target_weights": values.ravel().tolist(),
    }


def _id_columns(g: Translation, slot: str, batch_size: Tensor) -> Tensor:
    return g.reshape(slot, batch_size, g.Div(g.height(slot), g.Max(batch_size, 1)))


def _positions_in(g: Translation, known: NDArray[Any], ids: Tensor) -> Tensor:
    """Where each id is among `known`, or else their count."""
    keys = [*known.tolist(), -2]  # There must be at least one, and no id is -2.
    pairs = {"keys_int64s": keys, "values_int64s": list(range(len(keys)))}
    return g.LabelEncoder(ids, domain=ML_DOMAIN, default_int64=len(known), **pairs)


def _dense_columns(
    g: Translation, slot: str, input_type: InputType, known: NDArray[Any], batch_size: Tensor
) -> Tensor:
    places = g.Concat(_rows(g, slot), g.Unsqueeze(_positions_in(g, known, slot), [1]), axis=1)
    weights = _weights(g, slot, input_type)
    zeros = g.Expand([0.0], g.shape(batch_size, len(known) + 1))
    return g.columns(g.ScatterND(zeros, places, weights, reduction="add"), 0, len(known))


def _rows(g: Translation, slot: str) -> Tensor:
    """A column with the sample of each entry of a sparse slot."""
    return g.segment_positions(g.spans(g.Unsqueeze(f"{slot}.lengths", [1])))[0]


def _weights(g: Translation, slot: str, input_type: InputType) -> Tensor:
    is_weighted = input_type.type == DataType.SparseValue
    return f"{slot}.weights" if is_weighted else g.Expand([1.0], g.height(slot))
