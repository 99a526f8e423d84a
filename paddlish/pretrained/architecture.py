"""An encoder's sizes and options, from its `config.json` and any sentence-transformers modules."""

from dataclasses import dataclass, field
from typing import Any

from paddlish.pretrained.files import ModelFiles

FAMILIES = {"bert": "BERT", "distilbert": "DistilBERT", "roberta": "RoBERTa"}
FAMILIES |= {"xlm-roberta": "XLM-R", "camembert": "CamemBERT"}
"""By `model_type`."""
_ACTIVATIONS = {"gelu": "gelu", "relu": "relu", "silu": "silu", "swish": "silu"}
_ACTIVATIONS |= dict.fromkeys(["gelu_new", "gelu_fast", "gelu_pytorch_tanh"], "gelu_tanh")
_DISTILBERT_KEYS = {
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "hidden_dim": "intermediate_size",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}
_POOLINGS = {"cls": "first", "mean": "mean", "max": "max", "mean_sqrt_len_tokens": "sqrtn"}
_POOLING_FLAGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}
"""Older files have a flag `pooling_mode_NAME` for each mode."""
_DENSE_ACTIVATIONS = {"Identity": "linear", "Tanh": "tanh", "ReLU": "relu", "GELU": "gelu"}


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """All that is needed to build an encoder's layers, as plain data that a saved model keeps."""

    vocabulary_size: int
    size: int
    num_layers: int
    num_heads: int
    feed_forward_size: int
    act: str
    epsilon: float
    dropout_rate: float
    attention_dropout_rate: float
    token_types: int
    """The rows of the table that tells the texts of a pair apart. DistilBERT has none."""
    positions: int
    first_position: int
    """RoBERTa's table of positions starts with rows for padding."""
    max_length: int
    """The length that texts are cut to by default, which may be less than `positions`."""
    sentence_modules: list[dict[str, Any]] = field(default_factory=list)
    """What sentence-transformers does after the encoder. Each has a `type`."""


def read_architecture(files: ModelFiles) -> Architecture:
    with files.reading("config.json"):
        config = files.json("config.json")
        family = config.get("model_type")
        if family not in FAMILIES:
            *others, last = FAMILIES.values()
            raise files.error(
                f"has the architecture {family!r}, but only {', '.join(others)} and {last} "
                "encoders are supported"
            )
        if family == "distilbert":
            config = {_DISTILBERT_KEYS.get(key, key): x for key, x in config.items()}
        _require_plain_encoder(files, config)
        first = 0 if family in ("bert", "distilbert") else config.get("pad_token_id", 1) + 1
        positions = config["max_position_embeddings"] - first
        length = files.json("sentence_bert_config.json", {}).get("max_seq_length")
        length = length or files.json("tokenizer_config.json", {}).get("model_max_length")
        return Architecture(
            vocabulary_size=config["vocab_size"],
            size=config["hidden_size"],
            num_layers=config["num_hidden_layers"],
            num_heads=config["num_attention_heads"],
            feed_forward_size=config["intermediate_size"],
            act=_ACTIVATIONS[config.get("hidden_act", "gelu")],
            epsilon=config.get("layer_norm_eps", 1e-12),
            dropout_rate=config.get("hidden_dropout_prob", 0.1),
            attention_dropout_rate=config.get("attention_probs_dropout_prob", 0.1),
            token_types=0 if family == "distilbert" else config.get("type_vocab_size", 2),
            positions=positions,
            first_position=first,
            max_length=int(min(positions, length or positions)),
            sentence_modules=_sentence_modules(files),
        )


def _require_plain_encoder(files: ModelFiles, config: dict[str, Any]) -> None:
    """Some models keep a family's `model_type`, but compute something else."""
    supported: dict[str, list[Any]] = {
        "position_embedding_type": ["absolute"],
        "hidden_act": list(_ACTIVATIONS),
        "is_decoder": [False],
        "pruned_heads": [{}],
    }
    for key, values in supported.items():
        if config.get(key) not in [None, *values]:
            raise files.error(f"has {config[key]!r} as its {key}, which is not supported")
    if "AutoModel" in config.get("auto_map", {}):
        raise files.error(
            f"has an architecture in code of its own, {config['auto_map']['AutoModel']}, "
            "and no such code is run"
        )


def _sentence_modules(files: ModelFiles) -> list[dict[str, Any]]:
    with files.reading("modules.json"):
        listed = files.json("modules.json", [])
        return [_module(files, x["type"].rpartition(".")[2], x["path"]) for x in listed[1:]]


def _module(files: ModelFiles, kind: str, path: str) -> dict[str, Any]:
    """One that is not supported matters only to a caller who asks for the sentence's vector."""
    if kind == "Normalize":
        return {"type": "normalize"}
    config = files.json(f"{path}/config.json") if kind in ("Pooling", "Dense") else {}
    if kind == "Pooling":
        flags = [x.removeprefix("pooling_mode_") for x in config if config[x] is True]
        modes = config.get("pooling_mode") or [
            _POOLING_FLAGS.get(x, x) for x in flags if f"pooling_mode_{x}" in config
        ]
        mode = modes if isinstance(modes, str) else " and ".join(modes)
        if mode in _POOLINGS:
            return {"type": "pooling", "mode": _POOLINGS[mode]}
        kind = f"Pooling by {mode}"
    if kind == "Dense":
        act = config["activation_function"].rpartition(".")[2]
        if act in _DENSE_ACTIVATIONS and not config.get("use_residual"):
            sizes = {"size": config["out_features"], "bias": config["bias"]}
            return {"type": "dense", **sizes, "act": _DENSE_ACTIVATIONS[act], "path": path}
        kind = f"Dense with {act}" + " and a residual" * bool(config.get("use_residual"))
    return {"type": "unsupported", "name": kind}
