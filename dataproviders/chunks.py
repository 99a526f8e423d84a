"""Sentences in CoNLL-2000's layout: a word, its part of speech and its chunk tag on each line."""

import re
from collections import Counter
from itertools import groupby
from pathlib import Path

from paddle.trainer.PyDataProvider2 import *

CHUNK_TYPES = ["ADJP", "ADVP", "CONJP", "INTJ", "LST", "NP", "PP", "PRT", "SBAR", "UCP", "VP"]
# In the order that chunk_evaluator's IOB scheme expects.
TAGS = [f"{position}-{chunk_type}" for chunk_type in CHUNK_TYPES for position in "BI"] + ["O"]
FEATURES = ["word", "suffix", "part_of_speech"]


def read_sentences(file_name):
    """Each sentence as a list of values for each feature, and for "tag"."""
    lines = map(str.split, Path(file_name).read_text("utf-8-sig").splitlines())
    for is_sentence, tokens in groupby(lines, bool):
        if is_sentence:
            spellings, parts, tags = zip(*tokens, strict=True)
            words = [re.sub(r"\d", "0", spelling.lower()) for spelling in spellings]
            suffixes = [word[-3:] for word in words]
            yield {"word": words, "suffix": suffixes, "part_of_speech": parts, "tag": tags}


def build_dictionaries(file_name):
    """Each feature's ids. Values seen once share id 0 with unseen ones, so that it is trained."""
    counts = {feature: Counter() for feature in FEATURES}
    for sentence in read_sentences(file_name):
        for feature in FEATURES:
            counts[feature].update(sentence[feature])
    dictionaries = {}
    for feature, counter in counts.items():
        common = [value for value, count in counter.items() if count > 1]
        dictionaries[feature] = {value: i for i, value in enumerate(["<rare>", *common])}
    return dictionaries


def prepare(settings, dictionaries):
    settings.dictionaries = dictionaries
    settings.input_types = {"tag": integer_value_sequence(len(TAGS))}
    for feature, ids in dictionaries.items():
        settings.input_types[feature] = integer_value_sequence(len(ids))


@provider(init_hook=prepare, cache=CacheType.CACHE_PASS_IN_MEM)
def process(settings, file_name):
    for sentence in read_sentences(file_name):
        sample = {"tag": [TAGS.index(tag) for tag in sentence["tag"]]}
        for feature, ids in settings.dictionaries.items():
            sample[feature] = [ids.get(value, 0) for value in sentence[feature]]
        yield sample
