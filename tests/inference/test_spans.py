"""Spans and their probabilities, against a walk over every path."""

import itertools
from collections import Counter

import numpy as np
import pytest

from paddlish.inference.spans import TagScheme

IOB = ["B-A", "I-A", "B-B", "I-B", "O"]
BILOU = ["B-A", "I-A", "L-A", "U-A", "O"]


def spans_of(names, *sentences):
    scheme = TagScheme(names)
    ids = np.array([names.index(tag) for tags in sentences for tag in tags], int)
    found = scheme.find(ids, np.cumsum([0, *map(len, sentences)]))
    return [(start, stop, scheme.type_names[x]) for start, stop, x in zip(*found, strict=True)]


@pytest.mark.parametrize(
    ("names", "sentences", "wanted"),
    [
        (IOB, ["B-A I-A O B-A B-A I-B"], [(0, 2, "A"), (3, 4, "A"), (4, 5, "A"), (5, 6, "B")]),
        (IOB, ["O I-A", "", "I-A I-A"], [(1, 2, "A"), (2, 4, "A")]),
        (BILOU, ["B-A L-A I-A U-A L-A"], [(0, 2, "A"), (2, 3, "A"), (3, 4, "A"), (4, 5, "A")]),
        (["NOUN", "VERB"], ["NOUN NOUN VERB"], [(0, 1, "NOUN"), (1, 2, "NOUN"), (2, 3, "VERB")]),
        (IOB, ["", ""], []),
    ],
)
def test_spans_end_where_conlleval_ends_them(names, sentences, wanted):
    assert spans_of(names, *map(str.split, sentences)) == wanted


@pytest.mark.parametrize("names", [IOB, BILOU, ["X", "Y", "O"]])
@pytest.mark.parametrize("scale", [1, 60])
def test_a_probability_is_the_sum_over_all_paths_that_have_the_span(names, scale):
    random, scheme, size = np.random.default_rng(0), TagScheme(names), len(names)
    offsets = np.cumsum([0, 4, 0, 1, 3])
    scores, crf = (scale * random.normal(size=(x, size)) for x in (offsets[-1], size + 2))
    wanted = Counter()
    for start, stop in itertools.pairwise(np.unique(offsets)):
        paths = np.array(list(itertools.product(range(size), repeat=stop - start)))
        totals = scores[np.arange(start, stop), paths].sum(1) + crf[0, paths[:, 0]]
        totals += crf[1, paths[:, -1]] + crf[2 + paths[:, :-1], paths[:, 1:]].sum(1)
        for path, share in zip(paths, np.exp(totals - np.logaddexp.reduce(totals)), strict=True):
            for first, last, name in spans_of(names, [names[x] for x in path]):
                wanted[start + first, start + last, name] += share
    for tags in [scores.argmax(1), *random.integers(size, size=(20, offsets[-1]))]:
        spans = scheme.find(tags, offsets)
        keys = [(x, y, scheme.type_names[z]) for x, y, z in zip(*spans, strict=True)]
        found = scheme.probabilities(spans, scores, crf, offsets)
        assert found == pytest.approx([wanted[key] for key in keys], abs=1e-9)
