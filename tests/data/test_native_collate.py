"""The kernel must give what Python gives: the same arrays, or the same message."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlish.data.chunks import concatenate
from paddlish.data.collate import collator
from paddlish.data.collate.collator import CollateOptions, Collator
from paddlish.data.collate.python import PythonCollator
from paddlish.data.loader.sample_stream import SampleStream
from paddlish.errors import DataError
from paddlish.graph.slots import DataType, Slot
from paddlish.trainer.PyDataProvider2 import *
from tests.data.test_collate import JUNK, every_type, seeded, values_of

LABEL = Slot("y", integer_value(10), 10, may_skip=False)
DTYPES = ["u1", "i1", "i2", "u2", "i4", "u4", "i8", "q", "f2", "f4", "f8", ">i4", ">f4", "?"]
NUMBERS = [int, float, bool, np.float64, np.float32, np.int64, np.int32, np.uint8, np.int16]


def outcome(process, slots, *, native, **options):
    """The kernel takes over after the first chunk, of 8 samples."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(collator, "_NATIVE_THRESHOLD", -1 if native else sys.maxsize)
        try:
            chunk = concatenate(
                Collator(slots, SampleStream(["a"], process), CollateOptions(**options)).chunks()
            )
        except DataError as error:
            return str(error)
    return [(array.dtype, array.shape, array.tobytes()) for array in chunk.arrays()]


def assert_alike(samples, slots, **options):
    ours, expected = (outcome(lambda _: samples, slots, native=x, **options) for x in (True, False))
    assert ours == expected
    return ours


def empty_value(input_type):
    return (
        [] if input_type.depth else 0 if input_type.type == DataType.Index else [0] * input_type.dim
    )


def in_any_form(value, random):
    with np.errstate(invalid="ignore"):
        if not isinstance(value, list):
            return random.choice(NUMBERS)(abs(value)) if random.random() < 0.5 else value
        if (form := random.choice([list, tuple, np.array])) is not np.array:
            return form(in_any_form(item, random) for item in value)
        try:
            array = np.array(value).astype(random.choice(DTYPES), order=random.choice("CCF"))
        except ValueError:  # ragged
            return value
    return array[::-1] if random.random() < 0.2 else array


@every_type
@settings(seeded, max_examples=40)
@given(data=st.data(), random=st.randoms(use_true_random=True))
def test_any_form_of_any_type(input_type, data, random):
    values = data.draw(st.lists(values_of(input_type), max_size=4))
    values = [empty_value(input_type)] * 8 + [in_any_form(value, random) for value in values]
    forms = [lambda x: (x, 1), lambda x: [x, 2], lambda x: {"y": 3, "x": x, "other": None}]
    assert_alike([random.choice(forms)(x) for x in values], [Slot("x", input_type, 10), LABEL])
    assert_alike(values, [Slot("x", input_type, 10)], bare=True)


@every_type
@settings(seeded, max_examples=60)
@given(junk=JUNK, may_skip=st.booleans(), drop_invalid=st.booleans())
def test_junk_among_good_samples(input_type, junk, may_skip, drop_invalid):
    slots = [Slot("x", input_type, 10, may_skip=may_skip), LABEL]
    good = empty_value(input_type), 1
    for unusual in (junk, (junk, 1), (good[0], junk), {"x": junk}):
        assert_alike([good] * 10 + [unusual, good], slots, drop_invalid=drop_invalid)


@pytest.mark.parametrize(
    "bad", [np.nan, np.inf, -1e39, 0.5, -1, -2, 10, 2**32 - 1, 2**32, -(2**63)]
)
@pytest.mark.parametrize("form", [list, np.array, np.float32])
@pytest.mark.parametrize(
    "input_type", [dense_vector(70), integer_value_sequence(10)], ids=["row", "ids"]
)
def test_one_bad_number_among_many(input_type, form, bad):
    for place in (0, 31, 69):
        with np.errstate(over="ignore"):
            row = form([1] * place + [bad] + [1] * (69 - place))
        assert_alike([[1] * 70] * 9 + [row], [Slot("x", input_type, 10)], bare=True)


@every_type
def test_usual_samples_need_no_python_however_they_grow(input_type, monkeypatch):
    def value(size):
        leaves = [[1.5, 2, 3], list(range(size % 10)), [(4, 0.25)] * size, size % 10]
        leaf = leaves[input_type.type]
        return [leaf, [leaf] * size, [[leaf] * size] * 2][input_type.seq_type]

    samples = [(value(n % 7 if n % 500 else 90), n % 10) for n in range(5000)]
    assert isinstance(assert_alike(samples, [Slot("x", input_type, 10), LABEL]), list)
    limits, take = [], PythonCollator.take
    monkeypatch.setattr(
        PythonCollator, "take", lambda *given: (limits.append(given[2]), take(*given))
    )
    outcome(lambda _: samples, [Slot("x", input_type, 10), LABEL], native=True)
    assert limits == [8]


def test_a_provider_may_refill_its_array_and_keeps_no_extra_references():
    row = np.zeros(3000, np.float32)
    sample = [row, 1]

    def process(_):
        for n in range(300):
            row[:] = n
            yield sample

    before = sys.getrefcount(sample)
    (_, _, numbers), *_ = outcome(process, [Slot("x", dense_vector(3000)), LABEL], native=True)
    assert numbers == np.repeat(np.arange(300, dtype=np.float32), 3000).tobytes()
    assert sys.getrefcount(sample) == before


def test_an_exception_names_its_sample_and_shows_only_the_provider():
    def process(_):
        yield from range(10)
        raise KeyError("lost")

    message = outcome(process, [LABEL], native=True, bare=True)
    assert message.startswith("a, sample 11: the provider failed")
    assert message == outcome(process, [LABEL], native=False, bare=True)
