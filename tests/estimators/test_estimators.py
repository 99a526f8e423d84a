"""`paddlish.Classifier` and `paddlish.Regressor`, as scikit-learn and its users treat them."""

import pickle
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import paddlish
from paddlish import Classifier, Regressor

_STOCHASTIC = "batches and folds are drawn from the rows, so a weight is not exactly a repetition"
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": _STOCHASTIC,
    "check_sample_weight_equivalence_on_sparse_data": _STOCHASTIC,
}


@parametrize_with_checks(
    [Classifier(n_jobs=1), Regressor(n_jobs=1)], expected_failed_checks=lambda _: EXPECTED_FAILURES
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def customers(count=400, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.normal(40, 10, count),
            "plan": random.choice(["basic", "plus", "pro"], count),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.permutation(count), "D"),
        }
    )
    return frame, ((frame.age > 40) ^ (frame.plan == "pro")).rename("churned")


def reviews(count=200):
    random = np.random.default_rng(0)
    moods, fillers = random.choice(["good", "bad"], count), random.integers(50, size=(count, 3))
    return [
        f"a {x} film w{a} w{b} w{c}" for x, (a, b, c) in zip(moods, fillers, strict=True)
    ], moods


@pytest.mark.parametrize("effort", ["fast", "balanced"])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_frame_of_mixed_columns_is_learnt(convert, effort):
    (frame, y), (new, expected) = customers(), customers(seed=1)
    model = Classifier(effort, n_jobs=1).fit(convert(frame), y)
    assert list(model.feature_names_in_) == ["age", "plan", "joined"]
    assert model.score(convert(new), expected) > 0.88
    assert model.predict(convert(new)).dtype == bool


@pytest.mark.parametrize("effort", ["fast", "balanced"])
def test_texts_give_classes_and_numbers(effort):
    texts, moods = reviews()
    new = ["a good film w1 w2 w3", "a bad film w1 w2 w3"]
    assert list(Classifier(effort).fit(texts, moods).predict(new)) == ["good", "bad"]
    stars = np.where(moods == "good", 5, 1)
    high, low = Regressor(effort).fit(pd.Series(texts), stars).predict(np.array(new))
    assert [high, low] == pytest.approx([5, 1], abs=0.7)


def test_probabilities_follow_the_order_of_the_classes():
    x = np.repeat([0.0, 1, 2], 50)[:, None]
    model = Classifier().fit(x, np.repeat([10, 9, -1], 50))
    assert list(model.classes_) == [-1, 9, 10]
    assert_array_equal(model.predict_proba([[0], [1], [2]]).argmax(1), [2, 1, 0])


@pytest.mark.parametrize("classes", [["a", "A"], ["None", "some"]])
def test_classes_that_look_alike_stay_apart(classes):
    model = Classifier().fit(np.repeat([[0.0], [1]], 50, 0), np.repeat(classes, 50))
    assert list(model.predict([[0], [1]])) == classes


def test_a_class_that_would_be_read_as_missing_is_refused():
    with pytest.raises(ValueError, match=r"row 3 has the label '\?', which is read as missing"):
        Classifier().fit(np.arange(90.0)[:, None] % 3, ["a", "b", "?"] * 30)


def test_a_sparse_matrix_is_learnt():
    x = sparse.random_array((600, 30), density=0.4, random_state=0, format="csr")
    y = x[:, [0]].toarray().ravel() > 0
    assert Classifier().fit(x[:400], y[:400]).score(x[400:], y[400:]) > 0.9


def test_several_labels_and_several_targets():
    x = np.random.default_rng(0).normal(size=(400, 3))
    assert Classifier().fit(x, (x > 0).astype(int)).score(x, x > 0) > 0.85
    assert_allclose(Regressor().fit(x, 100 * x[:, :2]).predict([[1, -1, 0]]), [[100, -100]], 0.2)


@pytest.mark.parametrize("effort", ["fast", "balanced"])
def test_weights_decide_between_rows_that_disagree(effort):
    x, y = np.random.default_rng(0).normal(size=(600, 2)), np.arange(600) % 2
    for favoured in (0, 1):
        model = Classifier(effort).fit(x, y, sample_weight=np.where(y == favoured, 9, 1))
        assert model.predict_proba(x)[:, favoured].mean() == pytest.approx(0.9, abs=0.06)


def test_it_works_in_pipelines_and_parallel_searches():
    x = np.random.default_rng(0).normal(size=(300, 3))
    pipeline = make_pipeline(StandardScaler(), Regressor("fast"))
    assert cross_val_score(pipeline, x, x.sum(1), cv=2).min() > 0.8
    rates = [{"settings.learning_rate": rate} for rate in (1e-7, 0.01)]
    search = GridSearchCV(pipeline, {"regressor__set": rates}, cv=2, n_jobs=2).fit(x, x.sum(1))
    assert search.best_params_ == {"regressor__set": rates[1]}


def test_it_leaves_no_file_and_its_model_can_be_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    frame, y = customers()
    model = Classifier().fit(frame, y)
    assert not list(tmp_path.iterdir())
    model.save("model.zip")
    expected = model.predict(frame)
    assert [x["label"] for x in paddlish.load("model.zip").predict(frame)] == list(
        map(str, expected)
    )
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(frame), expected)


def test_a_config_is_trained_on_the_given_rows(tmp_path):
    frame, y = customers()
    config = paddlish.init(tmp_path, frame[:100].assign(churned=y), label="churned").config
    assert Classifier(config=config).fit(frame, y).score(*customers(seed=1)) > 0.9
    with pytest.raises(ValueError, match="a config replaces effort"):
        Classifier("fast", config=config).fit(frame, y)
    with pytest.raises(ValueError, match="give the weights as the column"):
        Classifier(config=config).fit(frame, y, np.ones(len(y)))


def test_the_label_cannot_be_among_the_inputs():
    frame, y = customers()
    with pytest.raises(ValueError, match="X has the column 'churned'"):
        Classifier().fit(frame.assign(churned=y), y)


def test_columns_keep_their_names_even_if_they_are_numbers():
    frame = pl.DataFrame({"7": np.arange(100.0) % 7, "3": np.arange(100.0) % 2}).to_pandas()
    frame.columns, y = [7, 3], pl.Series([0, 1] * 50)
    model = Classifier("fast").fit(frame, y)
    assert model.model_.columns == ["7", "3"]
    with pytest.raises(ValueError, match=r"X has the columns \['3', '7'\]"):
        model.predict(frame[[3, 7]])


def test_several_labels_keep_the_names_of_their_columns():
    x = np.random.default_rng(0).normal(size=(200, 2))
    model = Classifier().fit(x, pd.DataFrame(x > 0, columns=["z", "a"]))
    assert model.predict([[2, -2]]).tolist() == [[True, False]]
    assert model.model_.predict({"x0": [2], "x1": [-2]})[0]["labels"] == ["z"]


@pytest.mark.parametrize("effort", ["fast", "balanced"])
def test_a_table_of_counts_teaches_its_rates(effort):
    groups = np.array([(a, b) for a in range(10) for b in range(10)], float)
    rates = 1 / (1 + np.exp(2.5 - 0.7 * groups[:, 0] + 0.2 * groups[:, 1]))
    counts = np.append(rates, 1 - rates) * 40
    model = Classifier(effort).fit(np.vstack([groups] * 2), np.repeat([1, 0], 100), counts)
    assert abs(model.predict_proba(groups)[:, 1] - rates).mean() < 0.05
