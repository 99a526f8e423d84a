import re
import sys

import numpy as np
import pytest

from paddlish.data.collate.collator import collate
from paddlish.errors import DataError
from paddlish.graph.slots import Slot
from paddlish.trainer.PyDataProvider2 import *
from tests.data.unpacking import samples_of

TYPES = {"words": integer_value_sequence(5), "label": integer_value(2)}
SLOTS = {
    "words": Slot("words", TYPES["words"], 5, "the rows of the table"),
    "label": Slot("label", TYPES["label"], 2, "the width of 'output'", may_skip=False),
}
GOOD = [1, 2], 0


def failure(loader, slots=SLOTS):
    with pytest.raises(DataError) as caught:
        list(loader.read(slots, 4, 1, 0))
    return str(caught.value)


@pytest.mark.parametrize("options", [{}, {"should_shuffle": False}, {"pool_size": 10}])
def test_the_message_names_file_sample_slot_value_and_expectation(make_loader, options):
    data = {"a.txt": [GOOD] * 50, "b.txt": [GOOD] * 316 + [([1], 2), ([9], 0)]}
    assert failure(make_loader(data, TYPES, **options)) == (
        "b.txt, sample 317, slot 'label' of type integer_value(2): got id 2; expected 0 to 1, "
        "given the width of 'output'. Ids and labels start at 0. If yours start at 1, subtract 1."
    )


@pytest.mark.parametrize(
    ("input_type", "value", "expected"),
    [
        (dense_vector(2), [1], "got [1], of length 1, in place of a vector of length 2"),
        (dense_vector(2), np.ones((2, 2)), "of length 4, in place of a vector of length 2"),
        (dense_vector(2), "12", "Split the text"),
        (dense_vector(2), [1, "x"], "got 'x' in place of a number"),
        (dense_vector(2), [1, None], "got None"),
        (dense_vector(2), [1, float("nan")], "got nan in place of a finite"),
        (dense_vector(2), ["1", "-inf"], "got '-inf'"),
        (dense_vector(2), [1, 1e39], "got 1e+39"),
        (dense_vector(2), np.array([1, 1e39]), "got 1e+39"),
        (dense_vector(2), np.array([1, 1j]), "in place of a number"),
        (dense_vector_sequence(2), [1, 2], "got 1 in place of a vector of length 2"),
        (dense_vector_sequence(2), np.ones((2, 3)), "of length 3"),
        (integer_value(5), 1.5, "got 1.5 in place of an id, which is a whole number"),
        (integer_value(5), "pos", "look words and class names up"),
        (integer_value(5), [1, 2], "one list deeper"),
        (integer_value(5), -2, "got id -2; expected 0 to 4"),
        (integer_value(5), 2**32 + 1, "got id 4294967297"),
        (integer_value(5), 10**30, "too large"),
        (integer_value_sequence(5), 3, "got 3 in place of a list"),
        (integer_value_sequence(5), {1}, "sorted(...)"),
        (integer_value_sequence(5), (n for n in [1]), "list(...)"),
        (integer_value_sequence(5), np.array([2**64 - 1], np.uint64), "18446744073709551615"),
        (integer_value_sequence(5), np.array([0.5]), "got 0.5"),
        (integer_value_sub_sequence(5), [1], "got 1 in place of a list"),
        (sparse_binary_vector(5), [7], "got id 7"),
        (sparse_binary_vector(5), [-2], "got id -2"),
        (sparse_vector(5), {1: 2}, ".items()"),
        (sparse_vector(5), [1, 2], "got 1 in place of an (id, number) pair"),
        (sparse_vector(5), ["12"], "got '12' in place of an (id, number) pair"),
        (sparse_vector(5), [(1, 2, 3), (1,)], "of length 3"),
        (sparse_vector(5), [(7, 1.0)], "got id 7"),
        (sparse_vector(5), [(1, float("inf"))], "got inf"),
    ],
)
def test_bad_values(input_type, value, expected):
    with pytest.raises(DataError, match=f"^input, sample 1, slot 'x' .*{re.escape(expected)}"):
        collate([[value]], [Slot("x", input_type, 5)], "input")


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        (([1],), "of length 1; expected one value for each of the slots ['words', 'label']"),
        (([1], 0, 0), "of length 3"),
        (None, "got None; expected a dict or a list"),
        ("ab", "got 'ab'; expected a dict or a list"),
        ({"words": [1], "Labels": 0}, "Is 'Labels' a misspelling of 'label'?"),
        ({"words": [1]}, "the key 'label' is missing; got the keys ['words']"),
        ((0, [1, 2]), "fit the order ['label', 'words'], but the slots are ['words', 'label']"),
        (([1], -1), "If the labels are -1 and 1"),
        (([1], 0xFFFFFFFF), "Only an embedding can skip"),
    ],
)
def test_bad_samples(make_loader, sample, expected):
    message = failure(make_loader([GOOD, GOOD, sample, GOOD], TYPES))
    assert message.startswith("train.txt, sample 3")
    assert expected in message


def test_a_single_slot_in_a_list_of_one_gets_a_hint(make_loader):
    assert "not a list of one" in failure(make_loader([[[1, 2]]], {"words": TYPES["words"]}))


def test_a_huge_value_is_shown_briefly_on_one_line(make_loader):
    message = failure(make_loader([("a\n" * 10_000, 0)], TYPES))
    assert len(message) < 250
    assert "\n" not in message


@pytest.mark.parametrize("fail", [lambda: 1 / 0, sys.exit])
def test_an_exception_shows_only_the_users_frames(make_loader, fail):
    def process(settings, entry):
        yield GOOD
        fail()

    message = failure(make_loader(process, TYPES))
    assert message.startswith("train.txt, sample 2: the provider failed:\n")
    assert "in process\n    fail()" in message
    assert "collate/python.py" not in message


def test_a_provider_that_forgets_to_yield(make_loader):
    assert "got None in place of samples" in failure(make_loader(lambda *_: None, TYPES))


@pytest.mark.parametrize("options", [{}, {"should_shuffle": False}, {"cache": 1}])
def test_no_samples_is_an_error_except_for_a_test_between_passes(make_loader, options, caplog):
    assert "yielded nothing" in failure(make_loader([], TYPES, **options))
    assert "has no entries" in failure(make_loader([], TYPES, entries=(), **options))
    assert "no samples" in failure(
        make_loader([], TYPES, is_train=False, never_shuffle=True, **options)
    )
    test = make_loader([], TYPES, is_train=False, **options)
    assert list(test.read(SLOTS, 4, 1, 0)) == []
    assert test.known_size == 0
    assert "nothing to test" in caplog.text


def test_check_adds_the_declared_dim_and_repeated_ids(make_loader):
    types = {"x": sparse_binary_vector_sequence(4)}
    assert samples_of(make_loader([[[4, 4]]], types).read({}, 4, 1, 0)) == [[[4, 4]]]
    assert samples_of(make_loader([[[1], [1]]], types, check=True).read({}, 4, 1, 0)) == [
        [[1], [1]]
    ]
    assert "got id 4; expected 0 to 3" in failure(make_loader([[[4]]], types, check=True), {})
    assert "got id 1 twice" in failure(make_loader([[[1, 2, 1]]], types, check=True), {})


def test_check_fail_continue_drops_bad_samples_and_counts_them(make_loader, caplog):
    bad = [None, ([1], 2), {"words": []}, ([None], 0), ([1], 0.5)]
    data = [sample for n in range(40) for sample in (bad[n % 5], ([n % 5], 1))]
    checked = make_loader(data, TYPES, should_shuffle=False, check=True, check_fail_continue=True)
    groups = list(checked.read(SLOTS, 4, 1, 0))
    assert samples_of(groups) == [[[n % 5], 1] for n in range(40)]
    assert groups[0].samples.origin(1) == "train.txt, sample 4"
    assert caplog.text.count("Dropping train.txt, sample") == 10
    assert "Dropped 40 of 80" in caplog.text
    assert "all 5 failed" in failure(make_loader(bad, TYPES, check=True, check_fail_continue=True))
    assert "got None" in failure(make_loader(bad, TYPES, check_fail_continue=True))


@pytest.mark.parametrize(
    ("calc_batch_size", "expected"),
    [
        (lambda sample: 1 - 2 * sample[1], "got -1; expected a weight of 0 to"),
        (lambda sample: 1 + sample[1] / 2, "got 1.5 in place of a weight"),
        (lambda sample: 1 // (1 - sample[1]), "ZeroDivisionError"),
    ],
)
def test_bad_weights(make_loader, calc_batch_size, expected):
    message = failure(make_loader([GOOD, GOOD, ([1], 1)], TYPES, calc_batch_size=calc_batch_size))
    assert message.startswith("train.txt, sample 3: calc_batch_size")
    assert expected in message
