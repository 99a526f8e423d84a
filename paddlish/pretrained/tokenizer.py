"""A pretrained model's tokenizer, as JSON that a saved model keeps and as an object that runs."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from paddlish.extras import require_extra
from paddlish.pretrained.files import EXTRA, FEATURE, ModelFiles

_BERT_OPTIONS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
"""As in transformers, those of `tokenizer_config.json` override the normalizer's own."""


def read_tokenizer(files: ModelFiles) -> str:
    """The text of its `tokenizer.json`, set to neither pad nor cut."""
    require_extra(EXTRA, "tokenizers", FEATURE)
    is_old = files.has("vocab.txt") and not files.has("tokenizer.json")
    with files.reading("vocab.txt" if is_old else "tokenizer.json"):
        spec = _word_piece(files.text("vocab.txt")) if is_old else files.json("tokenizer.json")
        options = files.json("tokenizer_config.json", {})
        if (normalizer := spec.get("normalizer")) and normalizer["type"] == "BertNormalizer":
            normalizer |= {
                own: options[key] for key, own in _BERT_OPTIONS.items() if key in options
            }
        if files.json("sentence_bert_config.json", {}).get("do_lower_case"):
            steps = [{"type": "Lowercase"}, *filter(None, [normalizer])]
            spec["normalizer"] = {"type": "Sequence", "normalizers": steps}
        text = json.dumps(spec | {"padding": None, "truncation": None}, ensure_ascii=False)
        load_tokenizer(text)
    return text


def _word_piece(vocabulary: str) -> dict[str, Any]:
    """BERT's tokenizer, for a model that is older than `tokenizer.json`."""
    ids = {token: i for i, token in enumerate(vocabulary.removesuffix("\n").split("\n"))}
    options = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None}
    ends = {"cls": ["[CLS]", ids["[CLS]"]], "sep": ["[SEP]", ids["[SEP]"]]}
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "BertNormalizer", "lowercase": True, **options},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", **ends},
        "decoder": None,
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": ids,
        },
    }


class SubwordTokenizer:
    """Text that spells a special token, such as `[SEP]`, is tokenized as any other text."""

    def __init__(self, text: str) -> None:
        require_extra(EXTRA, "tokenizers", FEATURE)
        from tokenizers import Tokenizer

        tokenizer: Any = Tokenizer.from_str(text)
        self._encode: Callable[..., Any]
        if hasattr(tokenizer, "compile"):  # From tokenizers 1.0, which transformers 5 excludes.
            tokenizer = tokenizer.compile()
            self._encode = partial(tokenizer.encode_batch, encode_special_tokens=True)
        else:
            tokenizer.encode_special_tokens = True
            self._encode = tokenizer.encode_batch_fast
        self.size: int = tokenizer.get_vocab_size()
        single, pair = self._encode(["a", ("a", "a")])
        (inner,) = self.encode(["a"])
        if single.ids[1:-1] != inner:
            raise ValueError("it does not put one special token at each end of a text")
        self.first: int = single.ids[0]
        self.last: int = single.ids[-1]
        self.middle: list[int] = pair.ids[1 + len(inner) : -1 - len(inner)]
        """What stands between the texts of a pair."""
        self.marks_second_text = bool(pair.type_ids[-1])
        unknown = map(tokenizer.token_to_id, ("[UNK]", "<unk>"))
        self.unknown: int = next((x for x in unknown if x is not None), self.last)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each text, with no special tokens."""
        return [x.ids for x in self._encode(texts, add_special_tokens=False)]


@lru_cache(maxsize=4)
def load_tokenizer(text: str) -> SubwordTokenizer:
    return SubwordTokenizer(text)
