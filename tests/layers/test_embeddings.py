"""Bags against plain NumPy, tables side by side, modes, pretrained vectors and the hash."""

import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from paddlish.checkpoint.initial_values import initialise
from paddlish.errors import ConfigError, DataError
from paddlish.runtime.options import Tuning
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.harness import FORCED, Trial, check_gradients, predict, trainable

ROWS, WIDTH = 5, 3
entries = st.tuples(st.integers(-1, ROWS - 1), st.sampled_from([0.0, 1.0, -1.0, 0.5, 2.0]))
bags = st.lists(st.lists(entries, max_size=6), min_size=1, max_size=5)


def table(**options):
    return ParamAttr(name="table", **options)


def combine(w, bag, dy, combiner, max_norm):
    """A bag's row, and the table's gradient for the upstream gradient `dy`."""
    kept = [(i, weight) for i, weight in bag if i >= 0]
    weights = np.array([weight for _, weight in kept])
    denominator = {"sum": 1, "mean": weights.sum(), "sqrtn": np.sqrt(weights @ weights)}[combiner]
    row, gradient = np.zeros(WIDTH), np.zeros_like(w)
    for i, weight in kept if denominator else []:
        length, jacobian = np.linalg.norm(w[i]), np.eye(WIDTH)
        scale = min(1, max_norm / length) if max_norm else 1
        if scale < 1:
            jacobian = scale * (jacobian - np.outer(w[i], w[i]) / length**2)
        row += weight / denominator * scale * w[i]
        gradient[i] += weight / denominator * jacobian @ dy
    return row, gradient


@hypothesis_settings(max_examples=150, derandomize=True, deadline=None)
@given(
    bags,
    st.sampled_from([sparse_vector, sparse_binary_vector, integer_value_sequence]),
    st.sampled_from(["sum", "mean", "sqrtn"]),
    st.sampled_from([None, 1.0]),
    st.sampled_from([{}, FORCED]),
)
def test_bags_and_their_gradients(bags, input_type, combiner, max_norm, options):
    def build(bag, dy):
        settings(batch_size=8, learning_rate=1.0)
        row = embedding_layer(bag, WIDTH, param_attr=table(), combiner=combiner, max_norm=max_norm)
        sum_cost(mixed_layer(input=dotmul_operator(row, dy)))
        return row

    if input_type is not sparse_vector:
        bags = [[(i, 1.0) for i, _ in bag] for bag in bags]
    dys = np.random.default_rng(0).standard_normal((len(bags), WIDTH), np.float32)
    samples = [
        [bag if input_type is sparse_vector else [i for i, _ in bag], dy]
        for bag, dy in zip(bags, dys, strict=True)
    ]
    with Trial(build, {"bag": input_type(ROWS), "dy": dense_vector(WIDTH)}, **options) as trial:
        w = trial.values["table"].copy()
        (found,) = trial.predict(samples)
        learner = trial.learner()
        learner.train(trial.batches(samples))
        (after,) = learner.saved_values("table")
    rows, gradients = zip(
        *(combine(w, *pair, combiner, max_norm) for pair in zip(bags, dys, strict=True)),
        strict=True,
    )
    np.testing.assert_allclose(found, rows, atol=1e-12)
    np.testing.assert_allclose(w - after, sum(gradients), atol=1e-12)


@pytest.mark.parametrize(
    ("input_type", "sample", "combiner", "expected"),
    [
        (integer_value, 2, "mean", [4]),
        (integer_value_sub_sequence, [[0, 1], [], [2, -1]], None, [1, 2, 4, 0]),
        (integer_value_sub_sequence, [[0, 1], [], [1, -1, 0]], "mean", [1.5]),
        (sparse_binary_vector, [0, 2, 2], None, [9]),
        (sparse_vector_sequence, [[(0, 3), (1, 1)], [], [(2, 2)]], "mean", [1.25, 0, 4]),
    ],
)
def test_the_shape_of_the_result(input_type, sample, combiner, expected):
    (y,) = predict(
        lambda x: embedding_layer(x, 1, param_attr=table(), combiner=combiner),
        [[sample]],
        {"table": [1, 2, 4]},
        x=input_type(3),
    )
    assert y.ravel().tolist() == expected


def test_clipped_rows_that_a_step_chooses():
    def step(token):
        word = embedding_layer(memory("choice", 3, boot_with_const_id=0), 4, max_norm=0.8)
        maxid_layer(state := fc_layer([token, word], 3), name="choice")
        return state

    check_gradients(lambda x: recurrent_group(step, x), x=dense_vector_sequence(2))


def test_an_id_past_the_table_names_its_slot_and_sample():
    with pytest.raises(DataError, match=r"sample 2.*'x'.*got id 3"):
        predict(lambda x: embedding_layer(x, 2), [[[0]], [[1, 3]]], x=sparse_binary_vector(3))


MANY = {
    "a": integer_value(9),
    "b": sparse_vector(9),
    "c": integer_value_sequence(9),
    "d": sparse_binary_vector(7),
    "e": integer_value(4),
}


def many_tables(a, b, c, d, e):
    settings(batch_size=4, learning_rate=0.1, learning_method=AdamOptimizer())
    features = [
        embedding_layer(a, 3, param_attr=table()),
        embedding_layer(b, 3, param_attr=table(), combiner="sqrtn"),
        embedding_layer(c, 5, combiner="mean", max_norm=1),
        embedding_layer(d, 2),
        embedding_layer(e, 1),
    ]
    return concat_layer(features)


def test_many_tables_have_the_right_gradients():
    check_gradients(many_tables, **MANY)


def test_threads_that_take_a_table_each_change_nothing():
    """Batches grow, so that branches also stop for their buffers to grow."""
    results = []
    for options in ({"tuning": Tuning(always_lazy=True)}, FORCED):
        with Trial(trainable(many_tables, MANY), MANY, **options) as trial:
            learner = trial.learner()
            learner.train(trial.batches(*(trial.samples([n] * n, n) for n in range(1, 30))))
            results.append(
                [chunk.copy() for name in trial.values for chunk in learner.saved_values(name)]
            )
    np.testing.assert_equal(*results)


@pytest.mark.parametrize(
    ("mode", "is_read", "is_updated"),
    [("training", True, True), ("inference", True, False), ("backward_pass_only", False, True)],
)
def test_modes(mode, is_read, is_updated):
    def build(x):
        settings(batch_size=1, regularization=L2Regularization(0.1))
        first = embedding_layer(x, 2, param_attr=table())
        return sum_cost(addto_layer([first, embedding_layer(x, 2, param_attr=table(), mode=mode)]))

    with Trial(build, {"x": integer_value(3)}) as trial:
        before = trial.values["table"].copy()
        cost = trial.learner().train(trial.batches([[1]])).cost
    assert cost == pytest.approx(2 * before[1].sum() * is_read)
    expected = before * (1 - 1e-4) - [[0], [2e-3], [0]] if is_updated else before
    np.testing.assert_allclose(trial.values["table"], expected, atol=1e-12)


def test_one_table_cannot_have_two_modes():
    def build(x):
        return [
            embedding_layer(x, 2, param_attr=table(), mode=mode)
            for mode in ("training", "inference")
        ]

    with pytest.raises(ConfigError, match="already has 'training'"):
        Trial(build, {"x": integer_value(3)})


def initial(**attr):
    trial = Trial(
        lambda x: embedding_layer(x, 2, param_attr=table(initial_mean=7, initial_std=0, **attr)),
        {"x": integer_value(3)},
    )
    out = np.empty((3, 2), np.float32)
    initialise(trial.model.parameters["table"], 1, out)
    return out.tolist()


def test_initial_values_from_arrays(tmp_path):
    values = [[1, 2], [3, 4], [5, 6]]
    np.save(tmp_path / "w.npy", np.asfortranarray(values))
    assert initial(initial_value=values) == initial(initial_value=tmp_path / "w.npy") == values


@pytest.mark.parametrize(
    "text",
    [
        "cat 1 2\nbird 0 0\nsí 3 4\n",
        "3 2\ncat 1 2 \nbird 0 0 \nsí 3 4 \n",
        "\ufeffcat\t1\t2\r\n\r\ncat . 9 9\r\nsí\t3e0\t4\r\ncat 8 8",
        "\udcc3 0 0\ncat 1 2\ncaf\udcc3 0 0\nsí 3 4\n",
    ],
    ids=["glove", "word2vec", "windows", "undecodable"],
)
def test_initial_values_from_text(text, tmp_path):
    (tmp_path / "v.txt").write_bytes(text.encode(errors="surrogateescape"))
    (tmp_path / "v.txt.gz").write_bytes(gzip.compress(text.encode(errors="surrogateescape")))
    (tmp_path / "words").write_bytes("\ufeffsí\t12\r\ndog\r\ncat\r\n\r\n".encode())
    for source, dictionary in [
        ("v.txt", {"sí": 0, "cat": 2}),
        ("v.txt.gz", ["sí", "dog", "cat"]),
        ("v.txt", tmp_path / "words"),
    ]:
        assert initial(initial_value=tmp_path / source, dictionary=dictionary) == [
            [3, 4],
            [7, 7],
            [1, 2],
        ]


@pytest.mark.parametrize(
    ("content", "dictionary", "message"),
    [
        (b"cat 1 2 3\n", ["cat"], r"v.txt:1 is not a word and 2 numbers"),
        (b"dog 1 2\ncat 1 x\n", ["cat"], r"v.txt:2 is not a word and 2 numbers"),
        (b"cat 1 nan\n", ["cat"], "not a finite"),
        (b"dog 1 2\n", ["cat"], "none of the dictionary's words"),
        (b"1 2\ncat \x00\x00\x80\xff", ["cat"], "binary word2vec"),
        (b"cat 1 2\n", {"cat": 3}, "the row 3, but it has 3 rows"),
        (b"cat 1 2\n", None, "needs a dictionary"),
    ],
)
def test_bad_vectors_are_explained(content, dictionary, message, tmp_path):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(ConfigError, match=message):
        initial(initial_value=tmp_path / "v.txt", dictionary=dictionary)


def test_a_transposed_array_is_refused():
    with pytest.raises(ConfigError, match=r"3 x 2, got the shape \(2, 3\)"):
        initial(initial_value=np.zeros((2, 3)))


def test_the_hash_never_changes():
    # 0xCBF43926 is the published CRC-32 of "123456789".
    assert hash_id("123456789", 1000) == (0xCBF43926 * 0x9E3779B1 % 2**32) * 1000 >> 32
    assert hash_id(0x3837363534333231, 2**31) == hash_id(b"12345678", 2**31)
    assert (
        hash_ids([-1, np.int64(-1), np.uint64(2**64 - 1)], 10**9)
        == [hash_id(b"\xff" * 8, 10**9)] * 3
    )


@pytest.mark.parametrize(
    "keys", [range(64000), [i << 32 for i in range(64000)], [f"user{i}" for i in range(64000)]]
)
def test_the_hash_spreads_keys_that_are_alike(keys):
    counts = np.bincount(hash_ids(keys, 1024), minlength=1024)
    assert counts.var() < 1.2 * counts.mean()


def test_only_an_embedding_skips_an_id():
    with pytest.raises(DataError, match="Only an embedding can skip"):
        predict(lambda x: fc_layer(x, 2), [[[-1]]], x=sparse_binary_vector(3))
