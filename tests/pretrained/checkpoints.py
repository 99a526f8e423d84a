"""Tiny random checkpoints in the files and names of each family, and what they compute."""

import atexit
import json
import math
import shutil
import string
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

FAMILIES = ["bert", "distilbert", "roberta", "xlm-roberta"]
SIZE, HEADS, LAYERS, POSITIONS = 8, 2, 2, 24
WORDS = ["good", "bad", "film", "the", "in", "paris"]
LETTERS = [*string.ascii_letters, *string.digits, *"[]<>/.,"]
_BERT = ["attention.self.query", "attention.self.key", "attention.self.value"]
_BERT += ["attention.output.dense", "attention.output.LayerNorm"]
_BERT += ["intermediate.dense", "output.dense", "output.LayerNorm"]
_DISTILBERT = ["attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin"]
_DISTILBERT += ["sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"]


def _tokenizer(family):
    """Its JSON, and its tokens in order."""
    if family in ("bert", "distilbert"):
        special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
        tokens = [*special, *WORDS, *LETTERS, *(f"##{x}" for x in LETTERS)]
        options = dict.fromkeys(["clean_text", "handle_chinese_chars", "lowercase"], True)
        model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
        parts = {
            "normalizer": {"type": "BertNormalizer", "strip_accents": None, **options},
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
            "model": model | {"max_input_chars_per_word": 100, "vocab": _ids(tokens)},
        }
    else:
        special = ["<s>", "<pad>", "</s>", "<unk>"]
        offsets = {"trim_offsets": True, "add_prefix_space": False}
        ends = {"type": "RobertaProcessing", "cls": ["<s>", 0], "sep": ["</s>", 2]}
        parts = {"normalizer": None, "post_processor": ends | offsets}
        if family == "roberta":
            tokens = [*special, "Ġ", *LETTERS, *(f"Ġ{x}" for x in LETTERS)]
            merges = [f"Ġ {x}" for x in LETTERS]
            parts["pre_tokenizer"] = {"type": "ByteLevel", **offsets}
            parts["model"] = {"type": "BPE", "vocab": _ids(tokens), "merges": merges}
        else:
            tokens = [*special, "▁", *(f"▁{x}" for x in WORDS), *LETTERS]
            parts["pre_tokenizer"] = {"type": "Metaspace", "replacement": "▁"}
            parts["model"] = {"type": "Unigram", "unk_id": 3, "vocab": [[x, -1.0] for x in tokens]}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [{"id": i, "content": x, "special": True, **flags} for i, x in enumerate(special)]
    return {"version": "1.0", "added_tokens": added, "decoder": None, **parts}, tokens


def _ids(tokens):
    return {token: i for i, token in enumerate(tokens)}


class Checkpoint:
    def __init__(self, folder, family="bert"):
        self.folder, self.family = folder, family
        tokenizer, self.tokens = _tokenizer(family)
        self.first_position = 2 * ("roberta" in family)
        self.types = {"bert": 2, "distilbert": 0}.get(family, 1)
        self.config = {"model_type": family, "vocab_size": len(self.tokens)}
        self.config["max_position_embeddings"] = POSITIONS + self.first_position
        if family == "distilbert":
            self.config |= {"dim": SIZE, "n_layers": LAYERS, "n_heads": HEADS, "hidden_dim": 12}
        else:
            self.config |= {"hidden_size": SIZE, "num_hidden_layers": LAYERS}
            self.config |= {"num_attention_heads": HEADS, "intermediate_size": 12}
            self.config |= {"type_vocab_size": self.types, "layer_norm_eps": 1e-3}
        self.tensors = self._random_tensors()
        self.write("config.json", self.config)
        self.write("tokenizer.json", tokenizer)
        prefix = {"bert": "", "distilbert": "distilbert."}.get(family, "roberta.")
        self.save({prefix + name: x for name, x in self.tensors.items()})

    def write(self, file, value):
        (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / file).write_text(json.dumps(value))

    def save(self, tensors, file="model.safetensors"):
        save_file(tensors, self.folder / file)

    def ids(self, tokens):
        return [self.tokens.index(token) for token in tokens.split()]

    def _block(self, number):
        if self.family == "distilbert":
            return [f"transformer.layer.{number}.{x}" for x in _DISTILBERT]
        return [f"encoder.layer.{number}.{x}" for x in _BERT]

    def _random_tensors(self):
        rng = np.random.default_rng(0)
        rows = {"word": len(self.tokens), "position": POSITIONS + self.first_position}
        rows |= {"token_type": self.types} if self.types else {}
        tensors = {f"embeddings.{x}_embeddings.weight": (n, SIZE) for x, n in rows.items()}
        shapes = {"embeddings.LayerNorm": (SIZE,)}
        for number in range(LAYERS):
            sizes = [*[(SIZE, SIZE)] * 4, (SIZE,), (12, SIZE), (SIZE, 12), (SIZE,)]
            shapes |= zip(self._block(number), sizes, strict=True)
        for name, shape in shapes.items():
            tensors |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        return {
            name: rng.normal("orm.weight" in name, 0.3, shape).astype(np.float32)
            for name, shape in tensors.items()
        }

    def encode(self, ids, types=None):
        """The last layer's row for each token of one sample, as transformers computes it."""
        w = {name: x.astype(np.float64) for name, x in self.tensors.items()}

        def linear(x, name):
            return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

        def norm(x, name):
            variance = x.var(1, keepdims=True) + self.config.get("layer_norm_eps", 1e-12)
            z = (x - x.mean(1, keepdims=True)) / np.sqrt(variance)
            return z * w[f"{name}.weight"] + w[f"{name}.bias"]

        x = w["embeddings.word_embeddings.weight"][ids]
        x += w["embeddings.position_embeddings.weight"][self.first_position :][: len(ids)]
        if self.types:
            x += w["embeddings.token_type_embeddings.weight"][types or 0]
        x = norm(x, "embeddings.LayerNorm")
        for number in range(LAYERS):
            *qkv, output, first_norm, up, down, second_norm = self._block(number)
            q, k, v = (linear(x, name).reshape(len(x), HEADS, -1) for name in qkv)
            p = np.exp(np.einsum("qhd,khd->hqk", q, k) / math.sqrt(SIZE / HEADS))
            heads = np.einsum("hqk,khd->qhd", p / p.sum(2, keepdims=True), v)
            x = norm(x + linear(heads.reshape(x.shape), output), first_norm)
            z = linear(x, up)
            gelu = z * (1 + np.vectorize(math.erf)(z / math.sqrt(2))) / 2
            x = norm(x + linear(gelu, down), second_norm)
        return x


@cache
def shared_checkpoint():
    """For tables of cases, which are made before any fixture. It must not be changed."""
    folder = tempfile.mkdtemp(prefix="paddlish-test-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Checkpoint(Path(folder))
