"""Reads an encoder's tensors from safetensors files, under the names that paddlish gives them."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.caching import cached_property
from paddlish.extras import require_extra
from paddlish.pretrained.files import EXTRA, FEATURE, ModelFiles

WEIGHTS = "model.safetensors"
_INDEX = f"{WEIGHTS}.index.json"
_PREFIX = re.compile(r"^(bert|distilbert|roberta)\.")
"""Under which a checkpoint with a task's head keeps its encoder."""
_BLOCK_PARTS = {  # BERT's name, and DistilBERT's.
    "attention.wquery": ("attention.self.query", "attention.q_lin"),
    "attention.wkey": ("attention.self.key", "attention.k_lin"),
    "attention.wvalue": ("attention.self.value", "attention.v_lin"),
    "attention.woutput": ("attention.output.dense", "attention.out_lin"),
    "attention_norm.w0": ("attention.output.LayerNorm", "sa_layer_norm"),
    "feed_forward_in.w0": ("intermediate.dense", "ffn.lin1"),
    "feed_forward_out.w0": ("output.dense", "ffn.lin2"),
    "feed_forward_norm.w0": ("output.LayerNorm", "output_layer_norm"),
}
_TABLES = {
    "embeddings.wwords": "embeddings.word_embeddings.weight",
    "embeddings.wtypes": "embeddings.token_type_embeddings.weight",
    "embeddings.wpositions": "embeddings.position_embeddings.weight",
}


class Weights:
    """No file is opened, or downloaded, until a value is asked for."""

    def __init__(self, open_files: Callable[[], ModelFiles], first_position: int) -> None:
        self._open_files, self._first_position = open_files, first_position

    def fill(self, part: str, out: NDArray[Any]) -> None:
        """`part` is a parameter's name less the encoder's, such as `0_attention.wquery`."""
        names = _tensor_names(part)
        name = next((x for x in names if x in self._locations), None)
        if name is None:
            raise self._files.error(f"has no tensor {names[0]!r}")
        file, key = self._locations[name]
        first = self._first_position if part == "embeddings.wpositions" else 0
        self._copy(file, key, out, is_table=part in _TABLES, first=first)

    def download(self) -> None:
        for file in {file for file, _ in self._locations.values()}:
            self._files.weights(file)

    def fill_dense(self, path: str, kind: str, out: NDArray[Any]) -> None:
        """The `weight` or the `bias` of the Dense module of sentence-transformers in `path`."""
        self._copy(f"{path}/{WEIGHTS}", f"linear.{kind}", out)

    @cached_property
    def _files(self) -> ModelFiles:
        require_extra(EXTRA, "safetensors", FEATURE)
        return self._open_files()

    @cached_property
    def _locations(self) -> dict[str, tuple[str, str]]:
        """The file and the key of each tensor, by its name in a bare encoder of today."""
        files = self._files
        with files.reading(WEIGHTS):
            if files.has(_INDEX):
                by_key = files.json(_INDEX)["weight_map"]
            else:
                with self._open(WEIGHTS) as tensors:
                    by_key = dict.fromkeys(tensors.keys(), WEIGHTS)
            return {_modern_name(key): (file, key) for key, file in by_key.items()}

    def _open(self, file: str) -> Any:
        from safetensors import safe_open

        return safe_open(self._files.weights(file), "numpy")

    def _copy(
        self, file: str, key: str, out: NDArray[Any], *, is_table: bool = False, first: int = 0
    ) -> None:
        """The file is closed each time, so that its pages do not count as the process's memory."""
        with self._files.reading(file), self._open(file) as tensors:
            if tensors.get_slice(key).get_dtype() == "BF16":
                require_extra(EXTRA, "ml_dtypes", "a model in bfloat16")  # It extends NumPy.
            tensor = tensors.get_tensor(key)
        values = tensor[first:] if is_table else np.atleast_2d(tensor.T)
        if values.shape != out.shape or tensor.dtype.kind in "iub":
            raise self._files.error(
                f"has a tensor {key!r} of {tensor.dtype} in the shape {tensor.shape}, "
                "which does not fit its config.json"
            )
        values = values.astype(np.float32, copy=False)
        if not np.isfinite([values.min(), values.max()]).all():
            raise self._files.error(f"has a tensor {key!r} that is not finite")
        out[...] = values


def _modern_name(key: str) -> str:
    return (
        _PREFIX.sub("", key).replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
    )


def _tensor_names(part: str) -> list[str]:
    if part in _TABLES:
        return [_TABLES[part]]
    kind = "bias" if part.endswith("bias") else "weight"
    block, _, matrix = part.replace(".wbias", ".w0").removesuffix("_bias").partition("_")
    if block == "embeddings":
        return [f"embeddings.LayerNorm.{kind}"]
    bert, distilbert = _BLOCK_PARTS[matrix]
    return [
        f"encoder.layer.{block}.{bert}.{kind}",
        f"transformer.layer.{block}.{distilbert}.{kind}",
    ]
