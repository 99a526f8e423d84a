"""The fast paths of preprocessing match the general path, or else fall back to it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlish.data.collate.collator import collate
from paddlish.errors import DataError
from paddlish.graph.slots import Slot
from paddlish.inference.preprocess import Preprocessor
from paddlish.providers.features.encoder import FeatureEncoder
from paddlish.trainer.PyDataProvider2 import *
from tests.providers.reading import trained

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=80)
INVALID = st.sampled_from([None, -1, 7, 2**40, 1e39, np.nan, 2.0, True, "1", "é", (1,), [], {1: 2}])


def mostly(good):
    return st.integers(0, 24).flatmap(lambda draw: good if draw else INVALID)


def lists(items, size=None):
    return mostly(st.lists(items, min_size=size or 0, max_size=size or 3))


IDS, NUMBERS = mostly(st.integers(0, 6)), mostly(st.floats(-9, 9))
ARRAYS = st.sampled_from(
    [
        *(np.array([0.1, 2], dtype) for dtype in (np.float32, np.float64, np.int8)),
        *(np.array(x, np.float32) for x in ([1], [[3], [4]], [1, np.inf], [5, 6], [7, 8])),
        np.ma.array([1, 2], np.float32, mask=[0, 1]),
    ]
)
VALUES = {
    integer_value: IDS,
    integer_value_sequence: lists(IDS),
    integer_value_sub_sequence: lists(lists(IDS)),
    sparse_binary_vector: lists(IDS),
    sparse_vector: lists(mostly(st.tuples(IDS, NUMBERS))),
    dense_vector: ARRAYS | lists(NUMBERS, 2),
    dense_vector_sequence: lists(lists(NUMBERS, 2)),
}


def as_lists(samples):
    """The used part of each buffer, as lists."""
    found = []
    for column in samples.columns.values():
        count = samples.count
        for offsets in column.offsets:
            found.append(offsets[: count + 1].tolist())
            count = offsets[count]
        for array in (column.values, column.weights):
            found.append(None if array is None else (array.dtype, array[:count].tolist()))
    return found


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except DataError as error:
        return str(error)


@pytest.mark.parametrize("input_type", VALUES)
@SEEDED
@given(data=st.data())
def test_slots_are_collated_or_refused_as_by_pack(input_type, data):
    slots = [Slot("x", input_type(2), id_limit=7), Slot("y", integer_value(7), id_limit=7)]
    sample = st.tuples(VALUES[input_type], IDS)
    dicts = sample.map(lambda values: dict(zip("xy", values, strict=True)))
    preprocessor = Preprocessor(slots, None, None)
    for samples in data.draw(st.lists(st.lists(sample, max_size=3) | st.lists(dicts, max_size=3))):
        expected = outcome(lambda x: as_lists(collate(iter(x), slots, "the input")), samples)
        assert outcome(preprocessor.apply, samples, None, as_lists) == expected


def test_a_long_batch_leaves_the_callers_rows_alone():
    rows, slots = np.ones((3, 40_000), np.float32), [Slot("x", dense_vector(40_000))]
    preprocessor = Preprocessor(slots, None, None)
    for given_rows in (rows, rows[:1] * 2, rows[:2] * 3):
        found = preprocessor.apply([[row] for row in given_rows], None, as_lists)
        assert found[0][1] == given_rows.tolist()
    assert (rows == 1).all()


TEXTS = st.lists(st.sampled_from(["a", "B", "cé", "new", "it's", "!", "3"]), max_size=5).map(
    " ".join
)
FIELDS = [
    ({"type": "number", "column": ["n", "m"]}, NUMBERS),
    ({"type": "number", "column": "n", "scale": False}, NUMBERS),
    ({"type": "number", "column": ["n", "m"]}, NUMBERS.map(str)),
    ({"type": "id", "column": "n"}, IDS | IDS.map(str)),
    ({"type": "category", "column": "t", "lowercase": True}, TEXTS),
    ({"type": "category", "column": "t", "hash": 5}, TEXTS),
    ({"type": "category", "column": "t", "sequence": True}, TEXTS),
    ({"type": "text", "column": "t"}, TEXTS),
    ({"type": "text", "column": "t", "bag": True}, TEXTS),
    ({"type": "text", "column": "t", "bag": True, "ngrams": 3, "buckets": 50}, TEXTS),
    ({"type": "text", "column": "t", "bag": True, "ngrams": 2, "hash": 9}, TEXTS),
]


@pytest.mark.parametrize(("options", "value"), FIELDS)
def test_raw_samples_are_encoded_or_refused_as_in_training(tmp_path, options, value):
    table = "n,m,t\n1,0.5,a\n4,-2,b cé 3\n0,0,it's a b!\n"
    fast, slow = (trained(tmp_path, "csv", table, slots={"x": options}) for _ in range(2))
    slow.encoders["x"].encode_fast = lambda values: FeatureEncoder.encode_fast(None, values)
    slots = [Slot("x", fast.types["x"], id_limit=fast.types["x"].dim)]
    preprocessors = [Preprocessor(slots, reader, "csv") for reader in (fast, slow)]
    row = st.fixed_dictionaries(dict.fromkeys(fast.encoders["x"].keys, mostly(value)))

    @SEEDED
    @given(st.lists(row, min_size=1, max_size=3))
    def check(rows):
        found, expected = (outcome(x.apply, rows, True, as_lists) for x in preprocessors)
        assert found == expected

    check()


def raw_ids(folder, options, value):
    reader = trained(folder, "csv", "c\n1\n1\n2\n", slots={"c": options})
    preprocessor = Preprocessor([Slot("c", reader.types["c"])], reader, "csv")
    return preprocessor.apply([{"c": value}], None, as_lists)


@pytest.mark.parametrize("options", ["text", {"type": "category", "sequence": True}])
def test_tokens_may_be_a_tuple(tmp_path, options):
    assert raw_ids(tmp_path, options, ("2", "1")) == raw_ids(tmp_path, options, "2 1")


@pytest.mark.parametrize("form", [np.int64, np.uint8, np.float32, np.str_])
def test_a_category_may_be_one_of_numpys_scalars(tmp_path, form):
    assert raw_ids(tmp_path, "category", form(2)) == raw_ids(tmp_path, "category", "2")


@pytest.mark.parametrize("value", [{1: 2}, (1, 2), np.arange(2)], ids=repr)
def test_a_value_that_is_no_category_is_explained(tmp_path, value):
    with pytest.raises(DataError, match="the input, sample 1, column 'c': got "):
        raw_ids(tmp_path, "category", value)
