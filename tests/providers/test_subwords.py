"""The slot type `subwords`."""

from itertools import pairwise

import pytest

from paddlish.providers.features.subwords import Subwords
from paddlish.providers.strings import Strings
from tests.providers.encoding import fitted


def features(encoder, *sentences):
    """Each token's, once the scanner's text and the fast path have given the same."""
    fast = encoder.encode_fast({"a": list(sentences)})
    for cells in (list(sentences), Strings.of(sentences)):
        column = encoder.encode([encoder.split(cells)])
        outer, inner = column.offsets
        bags = [column.values[start:stop].tolist() for start, stop in pairwise(inner)]
        assert [bags[start:stop] for start, stop in pairwise(outer)] == fast
    return [[{encoder.names[id] for id in bag} for bag in bags] for bags in fast]


def test_a_token_has_its_shape_its_affixes_and_its_inner_ngrams():
    encoder = fitted(Subwords, ["McKay-9 a"], min_count=1, prefix=2, suffix=1)
    inner = {"ngram=cka", "ngram=kay", "ngram=ay-"}
    assert features(encoder, "McKay-9", "", "a") == [
        [{"shape=XxXx-0", "prefix=m", "prefix=mc", "suffix=9", *inner}],
        [],
        [{"shape=x", "prefix=a", "suffix=a"}],
    ]


def test_a_feature_counts_distinct_tokens_and_a_token_with_none_is_unknown():
    encoder = fitted(Subwords, ["going going", "doing", "Oslo Oslo"], group=1)
    shared = {"suffix=g", "suffix=ng", "suffix=ing", "shape=x"}
    assert features(encoder, "seeing Oslo") == [[shared, {"<unk>"}]]


def test_the_commonest_features_are_kept():
    encoder = fitted(Subwords, ["ab cb db ae"], shape=False, ngram=0, max_size=2)
    assert encoder.names == ["<unk>", "suffix=b"]


def test_a_long_token_has_few_features():
    token = "".join(map(chr, range(0x4E00, 0x5E00)))
    assert len(fitted(Subwords, [token], min_count=1).names) < 32


def test_a_negative_length_is_refused():
    with pytest.raises(ValueError, match="cannot be negative, got -1"):
        Subwords(suffix=-1)
