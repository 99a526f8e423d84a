"""Writes a saved model as ONNX, as NumPy arrays, or as word2vec text."""

import json
import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from paddlish.errors import ConfigError
from paddlish.export.embeddings import choose_table, embedding_tables
from paddlish.extras import require_extra
from paddlish.inference.api import TrainedModel
from paddlish.inference.archive import member_names
from paddlish.inference.heads import OutputHead
from paddlish.inference.predictor import find_layer
from paddlish.inference.saved_model import SavedModel
from paddlish.outputs import HEAD_BYTES, OutputKind, starts_with
from paddlish.providers.features.text import Text
from paddlish.providers.features.tfidf import Tfidf
from paddlish.training.options import OptionError

_NUMBER = "%.9g"
"""Nine digits round-trip a float32."""
_NPZ_COMMENT = b"Parameters from paddlish"
_AUTOMATIC_NAME = re.compile(r"_.+\.w(\d+|bias)\.npy")


def write_onnx(
    file: BinaryIO, trained: TrainedModel, layers: Sequence[str] = (), columns: bool = False
) -> None:
    """The graph that computes the default output heads, or else `layers`."""
    require_extra("onnx", "onnx", "--format=onnx")
    from paddlish.export.onnx.model import to_onnx

    saved = trained.saved
    heads = [OutputHead(find_layer(saved.model, name)) for name in layers] or trained.heads
    if not heads:
        raise ConfigError("the model's cost lies inside a recurrent group; name a --layer")
    # A decoder that was added for a cost takes its name from the config.
    outputs = [x.layer if x.name == x.layer.name else replace(x.layer, name=x.name) for x in heads]
    added = [layer for layer in outputs if layer not in saved.model.layers]
    model = replace(saved.model, layers=[*saved.model.layers, *added])
    encoders = saved.reader.encoders if saved.reader else {}
    inside = encoders if columns else None
    result = to_onnx(model, saved.types, saved.values, outputs, saved.derived, inside)
    for slot, encoder in encoders.items():
        if isinstance(encoder, Text | Tfidf):
            result.metadata_props.add(key=f"{slot}.text", value=json.dumps(encoder.description()))
    for head in heads:
        if names := trained.label_names(head):
            result.metadata_props.add(key=f"{head.name}.labels", value=json.dumps(list(names)))
        if head.decoding == "multilabel":
            result.metadata_props.add(key=f"{head.name}.threshold", value=repr(head.threshold))
    if saved.fitted:
        result.metadata_props.add(key="provider", value=saved.fitted.encoded.decode())
    file.write(result.SerializeToString())


def write_npz(file: BinaryIO, saved: SavedModel) -> None:
    # `np.savez` would take a parameter called `file` or `allow_pickle` for its own argument.
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = _NPZ_COMMENT
        for name, values in saved.values.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, values)


def write_word2vec(file: BinaryIO, saved: SavedModel, name: str = "", dictionary: str = "") -> None:
    """A line with the shape, then a line for each token."""
    tables = embedding_tables(saved)
    candidates = [x.name for x in tables if x.is_embedding == tables[0].is_embedding]
    if not name and len(candidates) > 1:
        raise OptionError(f"the model has several tables; name one with --table: {candidates}")
    table = choose_table(tables, name, dictionary)
    if not table.tokens:
        raise OptionError(
            f"the model does not hold the words of '{table.name}'; name a --dictionary, "
            "with a word on each line in order of id"
        )
    tokens = ["_".join(token.split()) or "<empty>" for token in table.tokens]
    if (most_common := Counter(tokens).most_common(1)[0])[1] > 1:
        raise OptionError(
            f"{most_common[1]} rows of '{table.name}' would be called {most_common[0]!r}"
        )
    width = table.values.shape[1]
    file.write(f"{len(tokens)} {width}\n".encode())
    template = "%s" + f" {_NUMBER}" * width + "\n"
    for token, row in zip(tokens, table.values, strict=False):
        file.write((template % (token, *row.tolist())).encode(errors="surrogateescape"))


def _is_exported_npz(file: BinaryIO) -> bool:
    """Data sets are `.npz` files too. An export of version 0.1.0 is known by its names alone."""
    names = member_names(file)
    is_marked = bool(names) and zipfile.ZipFile(file).comment == _NPZ_COMMENT
    return is_marked or any(map(_AUTOMATIC_NAME.fullmatch, names))


def _is_exported_word2vec(file: BinaryIO) -> bool:
    """Pretrained vectors have the same format, but not every digit of each float32."""
    head = file.read(HEAD_BYTES).decode(errors="replace")
    shape, *rows = head.split("\n")
    numbers = [number for row in rows for number in row.split(" ")[1:]][:-1]  # It may be cut short.
    with suppress(ValueError), np.errstate(over="ignore"):
        return (
            bool(re.fullmatch(r"\d+ \d+", shape))
            and all(_NUMBER % np.float32(number) == number for number in numbers)
            and any(len(number) > 9 for number in numbers)
        )
    return False


KINDS = {
    # The first two fields of the protobuf are the IR version and the producer's name.
    "onnx": OutputKind("ONNX model from paddlish", starts_with(rb"(?s)\x08.\x12\x08paddlish")),
    "npz": OutputKind("file of parameters from paddlish", _is_exported_npz, needs_seek=True),
    "word2vec": OutputKind("file of vectors from paddlish", _is_exported_word2vec),
}
