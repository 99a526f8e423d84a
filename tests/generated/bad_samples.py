"""Projects in which one sample, of any of the twelve input types, has one fault."""

import random
from itertools import product

from tests.generated.trials import REACHED, Trial

DIM = 5
STEMS = ("dense_vector", "sparse_binary_vector", "sparse_vector", "integer_value")
SUFFIXES = ("", "_sequence", "_sub_sequence")
TYPES = list(product(STEMS, SUFFIXES))

NO_VALUE = ["None", "object()", "'word'", "b'word'", "''", "{1: 2}", "{1}", "len", "iter([1])"]
NOT_FINITE = ["nan", "inf", "-inf", "'nan'", "np.float32(nan)", "1e39", "10**400", "np.array(inf)"]
BAD_NUMBERS = [*NO_VALUE, *NOT_FINITE, "[1, 2]", "[]", "np.ones(3)", "1j", "np.complex64(1j)"]
OUT_OF_RANGE = [str(DIM), f"'{DIM}'", f"{DIM}.0", "-2", "2**31", "2**32 + 1", "2**63", "-2**70"]
BAD_IDS = [*BAD_NUMBERS, *OUT_OF_RANGE, "0.5", "'1.5'", "np.uint64(2**64 - 2)", "np.int8(-3)"]
BAD_PAIRS = [*NO_VALUE, "1", "()", "(1,)", "(1, 2, 3)", "'12'", "[[1], [2]]", "np.ones(3)"]
BAD_LISTS = [*NO_VALUE, "1", "nan", "np.array(1)", "np.array(['a', 'b'])", "[[[[[1, 2, 3]]]]]"]
BAD_VECTORS = [
    *BAD_LISTS,
    *(f"{form}({length})" for form in ("np.ones", "range") for length in (0, DIM - 1, DIM + 1)),
    *(f"np.full({DIM}, {fill})" for fill in ("nan", "1e300", "1j", "None", "'a'")),
    f"np.ones(({DIM}, 2))",
    f"np.ma.masked_all({DIM})",
    f"np.zeros({DIM}, 'datetime64[s]')",
]
BAD_SAMPLES = [
    *NO_VALUE,
    "[]",
    "[{x}]",
    "[{x}, 0, 0]",
    "{{'x': {x}}}",
    "{{'X': {x}, 'label': 0}}",
    "[{x}, 2]",
    "[{x}, -1]",
]
OPTIONS = [
    "",
    "should_shuffle=False",
    "pool_size=8",
    "cache=CacheType.CACHE_PASS_IN_MEM",
    "check=True",
    "calc_batch_size=lambda sample: 2",
]

CONFIG = """\
from paddle.trainer_config_helpers import *

define_py_data_sources2(["train.txt"], None, "reader", "process")
settings(batch_size=4, learning_rate=0.01)
rows = {reader}(data_layer("x", {dim}), 2)
outputs(classification_cost(
    fc_layer({pooled}, 2, act=SoftmaxActivation()), data_layer("label", 2)
))
"""
PROVIDER = """\
from math import inf, nan
import numpy as np
from paddle.trainer.PyDataProvider2 import *

@provider(input_types={{"x": {kind}({dim}), "label": integer_value(2)}}, {options})
def process(settings, entry):
    print({reached!r})
    for _ in range({before}):
        yield {good}
    yield {bad}
    yield {good}
"""


def bad_sample(seed):
    rng = random.Random(seed)
    stem, suffix = TYPES[seed % len(TYPES)]
    depth = SUFFIXES.index(suffix)
    form = rng.choice(["[{x}, 0]", "({x}, 1)", "{{'x': {x}, 'label': 1}}"])
    good = form.format(x=_value(rng, stem, depth, corrupt=False))
    if rng.random() < 0.1:
        bad, slot = rng.choice(BAD_SAMPLES), ""
        bad = bad.format(x=_value(rng, stem, depth, corrupt=False)) if "{x}" in bad else bad
    else:
        bad, slot = form.format(x=_value(rng, stem, depth, corrupt=True)), ", slot 'x'"
    before = rng.choice([0, 1, 7, 8, 30, 3000])
    provider = PROVIDER.format(
        kind=stem + suffix,
        dim=DIM,
        options=rng.choice(OPTIONS),
        reached=REACHED,
        before=before,
        good=good,
        bad=bad,
    )
    config = CONFIG.format(
        reader="embedding_layer" if stem == "integer_value" else "fc_layer",
        dim=DIM,
        pooled="pooling_layer(rows)" if depth else "rows",
    )
    files = {"config.py": config, "reader.py": provider}
    place = rf"^train.txt, sample {before + 1}\b{slot}"
    return Trial(f"{stem}{suffix}: {bad}", files, place, is_bad=True)


def _value(rng, stem, depth, *, corrupt):
    """Python source for a value, with a fault at any of its levels if `corrupt`."""
    stops_here = corrupt and rng.random() < 0.35
    if depth:
        if stops_here:
            return rng.choice(BAD_LISTS)
        return _listed(rng, lambda corrupt: _value(rng, stem, depth - 1, corrupt=corrupt), corrupt)
    if stem == "integer_value":
        return _id(rng, corrupt)
    if stops_here:
        return rng.choice(BAD_VECTORS if stem == "dense_vector" else BAD_LISTS)
    if stem == "dense_vector":
        return _listed(rng, lambda corrupt: _number(rng, corrupt), corrupt, DIM)
    # One id to a vector, as check=True forbids repeats.
    item = _id if stem == "sparse_binary_vector" else _pair
    return _listed(rng, lambda corrupt: item(rng, corrupt), corrupt, 1, may_be_array=not corrupt)


def _listed(rng, item, corrupt, length=None, may_be_array=False):
    length = length or rng.randint(1, 3)
    corrupted = rng.randrange(length) if corrupt else None
    items = "".join(f"{item(position == corrupted)}, " for position in range(length))
    return rng.choice(["[{}]", "[{}]", "({})", "np.array([{}])"][: 3 + may_be_array]).format(items)


def _number(rng, corrupt):
    return rng.choice(BAD_NUMBERS) if corrupt else repr(round(rng.uniform(-1, 1), 2))


def _id(rng, corrupt):
    return rng.choice(BAD_IDS) if corrupt else str(rng.randrange(DIM))


def _pair(rng, corrupt):
    part = rng.choice(["pair", "id", "number"]) if corrupt else None
    if part == "pair":
        return rng.choice(BAD_PAIRS)
    return f"({_id(rng, part == 'id')}, {_number(rng, part == 'number')})"
