"""A saved model in other programs' formats."""

import json
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from paddlish.errors import ConfigError
from paddlish.export.embeddings import choose_table, tables_of
from paddlish.extras import require_extra
from paddlish.inference.api import TrainedModel
from paddlish.inference.heads import Answer
from paddlish.inference.predictor import find_layer
from paddlish.inference.saved_model import SavedModel
from paddlish.training.options import OptionError


def write_onnx(file: BinaryIO, trained: TrainedModel, layers: Sequence[str] = ()) -> None:
    """The graph that gives what `predict` reads, or else `layers`."""
    require_extra("onnx", "onnx", "--format=onnx")
    from paddlish.export.onnx.model import to_onnx

    saved = trained.saved
    answers = [Answer(find_layer(saved.model, name)) for name in layers] or trained.answers
    if not answers:
        raise ConfigError("the model's cost lies inside a recurrent group; name a --layer")
    # A CRF's decoder is refused under the name that the config gave it.
    outputs = [
        x.layer if x.name == x.layer.name else replace(x.layer, name=x.name) for x in answers
    ]
    added = [layer for layer in outputs if layer not in saved.model.layers]
    model = replace(saved.model, layers=[*saved.model.layers, *added])
    result = to_onnx(model, saved.types, saved.values, outputs)
    for answer in answers:
        if names := trained.names_of(answer):
            result.metadata_props.add(key=f"{answer.name}.labels", value=json.dumps(list(names)))
    if saved.learnt:
        result.metadata_props.add(key="provider", value=saved.learnt.encoded.decode())
    file.write(result.SerializeToString())


def write_npz(file: BinaryIO, saved: SavedModel) -> None:
    # `np.savez` would take a parameter called `file` or `allow_pickle` for its own argument.
    with zipfile.ZipFile(file, "w") as archive:
        for name, values in saved.values.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, values)


def write_word2vec(file: BinaryIO, saved: SavedModel, name: str = "", dictionary: str = "") -> None:
    """A line with the two sizes, and then a line for each word. Nine digits keep every bit."""
    tables = tables_of(saved)
    rivals = [x.name for x in tables if x.is_embedding == tables[0].is_embedding]
    if not name and len(rivals) > 1:
        raise OptionError(f"the model has several tables; name one with --table: {rivals}")
    table = choose_table(tables, name, dictionary)
    if not table.words:
        raise OptionError(
            f"the model does not hold the words of '{table.name}'; name a --dictionary, "
            "with a word on each line in order of id"
        )
    words = ["_".join(word.split()) or "<empty>" for word in table.words]
    if (commonest := Counter(words).most_common(1)[0])[1] > 1:
        raise OptionError(f"{commonest[1]} rows of '{table.name}' would be called {commonest[0]!r}")
    width = table.values.shape[1]
    file.write(f"{len(words)} {width}\n".encode())
    template = "%s" + " %.9g" * width + "\n"
    for word, row in zip(words, table.values, strict=False):
        file.write((template % (word, *row.tolist())).encode(errors="surrogateescape"))
