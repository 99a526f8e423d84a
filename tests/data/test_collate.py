import array
import itertools
import tracemalloc
from collections import OrderedDict, deque, namedtuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlish.data.collate.collator import collate
from paddlish.data.input_types import declare, type_name
from paddlish.errors import DataError
from paddlish.graph.slots import DataType, SequenceType, Slot
from paddlish.trainer.PyDataProvider2 import *
from tests.data.unpacking import as_lists

ALL_TYPES = [declare(3, *pair) for pair in itertools.product(SequenceType, DataType)]
every_type = pytest.mark.parametrize("input_type", ALL_TYPES, ids=type_name)
seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)


def collated(input_type, *values):
    samples = collate([[value] for value in values], [Slot("x", input_type, 10)], "input")
    return [value for (value,) in as_lists(samples)]


def values_of(input_type):
    number = st.floats(-9, 9, width=32)
    an_id = st.integers(0, 9)
    values = {
        DataType.Dense: st.lists(number, min_size=3, max_size=3),
        DataType.SparseNonValue: st.lists(an_id, max_size=3),
        DataType.SparseValue: st.lists(st.tuples(an_id, number).map(list), max_size=3),
        DataType.Index: an_id,
    }[input_type.type]
    for _ in range(input_type.seq_type):
        values = st.lists(values, max_size=3)
    return values


def in_random_containers(value, random):
    """The same value in forms picked at random."""
    if not isinstance(value, list):
        return random.choice([value, value, str(value), np.float64(value), np.array(value)])
    form = random.choice([list, tuple, deque, np.array])
    if form is not np.array:
        return form(in_random_containers(item, random) for item in value)
    try:
        return np.asfortranarray(value)
    except ValueError:  # ragged
        return value


@every_type
@seeded
@given(data=st.data(), random=st.randoms(use_true_random=True))
def test_every_type_survives_collation_in_any_form(input_type, data, random):
    values = data.draw(st.lists(values_of(input_type), max_size=12))
    assert collated(input_type, *values) == values
    assert (
        collated(input_type, *(in_random_containers(value, random) for value in values)) == values
    )


JUNK = st.recursive(
    st.one_of(
        st.integers(-2, 11),
        st.floats(),
        st.sampled_from([None, "", "7", "a", b"3", 2**32 - 1, 2**63, 10**400, 1j, {1}, {1: 2}]),
        st.sampled_from([(), (0,), (3,), (0, 3), (3, 0), (2, 2), (1, 2, 3)]).flatmap(
            lambda shape: st.sampled_from("?bQefDUOV").map(lambda code: np.zeros(shape, code))
        ),
    ),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=6,
)


@every_type
@settings(seeded, max_examples=60)
@given(values=st.lists(JUNK, min_size=1, max_size=2))
def test_junk_is_refused_or_collated_within_bounds(input_type, values):
    try:
        samples = collate([[value] for value in values], [Slot("x", input_type, 10)], "input")
    except DataError as error:
        samples = str(error)
    if isinstance(samples, str):
        assert samples.startswith("input, sample ")
        assert f"slot 'x' of type {type_name(input_type)}: got " in samples
        return
    assert len(as_lists(samples)) == len(values)
    numbers = samples.columns["x"].values
    assert np.isfinite(numbers).all()
    assert input_type.type == DataType.Dense or ((numbers >= -1) & (numbers < 10)).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda: (0, 1, 2, 3),
        lambda: range(4),
        lambda: array.array("h", range(4)),
        lambda: ["0", " 1", "2.0", "3\r\n"],
        lambda: [False, True, np.int8(2), 3.0],
        lambda: map(int, "0123"),
        lambda: dict.fromkeys(range(4)).keys(),
        lambda: np.arange(4, dtype=np.uint8),
        lambda: np.arange(4, dtype=">i8"),
        lambda: np.arange(4, dtype=np.float16),
        lambda: np.arange(4, dtype=object),
        lambda: np.array(list("0123")),
        lambda: np.array([3, 9, 2, 9, 1, 9, 0])[::-2],
    ],
)
@pytest.mark.parametrize("input_type", [dense_vector, integer_value_sequence, sparse_binary_vector])
def test_forms_of_a_list_of_numbers(input_type, make):
    assert collated(input_type(4), make(), make()) == [[0, 1, 2, 3]] * 2
    assert collated(input_type(4), make(), [0, 1, 2, 3], make()) == [[0, 1, 2, 3]] * 3


def test_a_dense_array_of_any_shape_is_read_flat_in_index_order():
    square = np.array([[0, 2], [1, 3]])
    assert collated(dense_vector(4), square.T, np.arange(4)[None]) == [[0, 1, 2, 3]] * 2
    assert collated(dense_vector_sequence(4), np.stack([square.T] * 2)) == [[[0, 1, 2, 3]] * 2]


def test_a_lone_number_is_a_dense_vector_of_one():
    assert collated(dense_vector(1), 1.5, [2], "3", np.float64(4)) == [[1.5], [2], [3], [4]]
    assert collated(dense_vector_sequence(1), [1, 2], np.array([3.0])) == [[[1], [2]], [[3]]]


def test_sparse_pairs_may_be_items_or_a_zip():
    pairs = [[1, 0.5], [4, 2.0]]
    assert collated(sparse_vector(9), dict(pairs).items(), zip([1, 4], [0.5, 2], strict=True)) == [
        pairs,
        pairs,
    ]


def test_both_spellings_of_the_id_to_skip():
    forms = [-1, 2], [0xFFFFFFFF, 2], np.array([0xFFFFFFFF, 2], np.uint32), ["4294967295", "2"]
    for form in forms:
        assert collated(integer_value_sequence(5), form) == [[-1, 2]]
    assert collated(integer_value(5), -1, 0xFFFFFFFF) == [-1, -1]


def test_ids_are_not_held_to_the_declared_dim():
    assert collated(integer_value(1), 9) == [9]


@pytest.mark.parametrize("container", [list, np.array])
def test_values_are_copied_as_they_are_yielded(container):
    def samples():
        ids, row, steps = container([0, 0]), container([0.0]), [container([0.0])]
        pairs = [[0, 0]]
        for n in range(30):
            ids[0] = row[0] = steps[0][0] = pairs[0][1] = n
            yield ids, row, steps, pairs

    input_types = (
        integer_value_sequence(9),
        dense_vector(1),
        dense_vector_sequence(1),
        sparse_vector(1),
    )
    result = collate(samples(), list(map(Slot, "abcd", input_types)), "input")
    assert as_lists(result) == [[[n, 0], [n], [[n]], [[0, n]]] for n in range(30)]


def test_forms_of_a_sample():
    pair = namedtuple("pair", "a b")
    samples = [[1, 2], (1, 2), {"b": 2, "a": 1, "c": None}, OrderedDict(b=2, a=1), pair(1, 2)]
    samples += [np.array([1, 2]), map(int, "12")]
    slots = [Slot(name, integer_value(3)) for name in "ab"]
    assert as_lists(collate(samples, slots, "input")) == [[1, 2]] * 7


def test_an_iterator_is_read_once_when_a_later_slot_changes_form():
    samples = [(map(int, "12"), label) for label in (0, 0, "1")]
    slots = [Slot("a", integer_value_sequence(3)), Slot("b", integer_value(3))]
    assert as_lists(collate(samples, slots, "input")) == [[[1, 2], 0], [[1, 2], 0], [[1, 2], 1]]


def test_an_error_inside_a_lazy_value_is_never_swallowed():
    with pytest.raises(DataError, match=r"(?s)input, sample 2.*TypeError"):
        collated(integer_value_sequence(3), (1,), map(int, [1, None, 2]))


def test_many_chunks_join_up_and_keep_their_origins():
    values = [[[n % 7] * (n % 3)] * (n % 4) for n in range(5000)]
    samples = collate(
        ([value] for value in values), [Slot("x", integer_value_sub_sequence(7))], "in"
    )
    assert as_lists(samples) == [[value] for value in values]
    assert samples.origin(4321) == "in, sample 4322"


def test_peak_memory_stays_near_the_collated_size():
    row = np.ones(1000)
    tracemalloc.start()
    try:
        samples = collate(([row] for _ in range(5000)), [Slot("x", dense_vector(1000))], "input")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.25 * samples.columns["x"].values.nbytes
