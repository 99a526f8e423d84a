"""Scripts without spaces, raw sentences for taggers, and the schemes of entity tags."""

import pytest

from paddlish.providers.features.label import Label
from paddlish.providers.features.sentence_tokenizer import SentenceTokenizer
from paddlish.providers.features.text import Text
from paddlish.providers.features.tokenizer import Tokenizer
from paddlish.providers.values.tags import chunk_arguments
from tests.providers.test_categories import fitted, ids, names


@pytest.mark.parametrize(
    "tokens",
    ["ไม่ อ ร่ อ ย wifi !", "ເຂົ້າ ແຊ ບ", "ខ្មែ រ ល្អ", "မြ န် မာ ဗု ဒ္ဓ", "猫 が 好 き"],
    ids=["Thai", "Lao", "Khmer", "Burmese", "Japanese"],
)
def test_a_script_without_spaces_is_cut_into_clusters(tokens):
    assert Tokenizer(True).tokenize(tokens.replace(" ", "") + "។") == tokens.split()


def test_a_bag_has_the_pairs_and_triples_of_clusters():
    encoder = fitted(Text(bag=True), ["ไปกินมา ดี", "很好吃"])
    expected = "ไป กิ น มา ไปกิ กิน นมา ไปกิน กินมา ดี 很 好 吃 很好 好吃"
    assert sorted(encoder.names[1:]) == sorted(expected.split())


def test_a_vocabulary_of_format_1_keeps_its_tokenizer():
    encoder = Text(bag=True)
    encoder.load_state({"names": ["<unk>", "ไปกินมา", "很", "好"]})
    assert ids(encoder, ["ไปกินมา 很好"]) == [1, 2, 3]


def test_a_text_that_was_read_as_a_number_keeps_its_tokens():
    encoder = fitted(Text(), ["3.5 true"])
    assert names(encoder, [3.5, float("nan"), None, True]) == ["3", "5", "true"]


@pytest.mark.parametrize(
    ("vocabulary", "sentence", "expected"),
    [
        ("", "Ana left Lima.", "Ana left Lima ."),
        ("new york", "Dr. Li (of New York)", "Dr. Li ( of New York )"),
        ("", "$3.50, or 1,000%!", "$ 3.50 , or 1,000 % !"),
        ("n't 's", "Li's dog can't.", "Li 's dog ca n't ."),
        ("'s", "Li\u2019s", "Li 's"),
        ("don't it's", "Li's won't", "Li's won't"),
        ("l' qu'", "L'eau qu'il boit", "L' eau qu' il boit"),
        ("u.s. left", "The U.S. left the U.K., e.g. now.", "The U.S. left the U.K. , e.g. now ."),
        ("Corp. no. no", "Acme Corp. said no.", "Acme Corp. said no ."),
        ("", "So did I. J. Li has plan B.", "So did I . J. Li has plan B ."),
        ("- e-mail", "a well-known e-mail", "a well - known e-mail"),
        ("- long-term", "a well-known case", "a well-known case"),
        ("`` '' -LRB- -RRB-", 'Li said "no" (twice)', "Li said `` no '' -LRB- twice -RRB-"),
        ("c++ :-) @ana", "C++, @li :-) see a@b.org...", "C++ , @li :-) see a@b.org ..."),
        ("can not", "cannot", "can not"),
        ("", "AT&T/IBM -RRB- won , again .", "AT&T/IBM -RRB- won , again ."),
        ("北京 。", "我在北京。", "我 在 北京 。"),
        ("กิน", "ไปกิน", "ไป กิน"),
        ("", "हिन्दी बोलो।", "हिन्दी बोलो ।"),
        ("", " ", ""),
    ],
)
def test_a_sentence_is_cut_as_the_training_data_was(vocabulary, sentence, expected):
    tokens = SentenceTokenizer(vocabulary.split()).tokenize(sentence)
    assert [token.text for token in tokens] == expected.split()
    assert "".join(sentence[x.start : x.end] for x in tokens) == sentence.replace(" ", "")


@pytest.mark.parametrize(
    ("tags", "scheme", "order"),
    [
        ("O I-PER B-LOC", "IOB", "B-LOC I-LOC B-PER I-PER O"),
        ("O S-LOC E-PER", "IOBES", "B-LOC I-LOC E-LOC S-LOC B-PER I-PER E-PER S-PER O"),
        ("O U-WORK-OF-ART", "IOBES", "B-WORK-OF-ART I-WORK-OF-ART L-WORK-OF-ART U-WORK-OF-ART O"),
        ("O E-X I-X", "IOE", "I-X E-X O"),
        ("o b_per", "IOB", "b_per i_per o"),
        ("O PER-B", "IOB", "PER-B PER-I O"),
        ("O I B", "IOB", "B I O"),
        ("S E M B", "IOBES", "B M E S O"),
        ("S M L", None, "L M S"),
        ("O B-PER NOUN", None, "B-PER NOUN O"),
        ("O", None, "O"),
    ],
)
def test_tags_are_ordered_for_the_chunk_evaluator(tags, scheme, order):
    encoder = fitted(Label(sequence=True), [tags])
    assert encoder.names == order.split()
    expected = scheme and {
        "chunk_scheme": scheme,
        "num_chunk_types": order.count(" ") // (4 if scheme == "IOBES" else 2),
    }
    assert chunk_arguments(tags.split()) == chunk_arguments(encoder.names) == expected
