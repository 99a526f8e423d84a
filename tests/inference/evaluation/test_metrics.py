"""Each task's figures against their definitions, and their intervals against the jackknife."""

import numpy as np
import pytest

from paddlish.data.chunks import Column
from paddlish.inference.evaluation import tasks
from paddlish.inference.evaluation.metrics import mean
from paddlish.inference.evaluation.tasks import Classification, MultiLabel, Regression, Tagging


def kept_by(task, answers, truth, lengths=None):
    offsets = () if lengths is None else (np.cumsum([0, *lengths]),)
    task.keep(task.observe(np.asarray(answers), Column(np.asarray(truth), offsets)))
    return task.take_kept()


def figures(scores):
    return {name: estimate.value for name, estimate in scores.estimates.items()}


def classified(size, count=120):
    """Rounded, so that many probabilities tie."""
    random = np.random.default_rng(size)
    truth = random.choice(size, count, p=np.arange(1, size + 1) / (size * (size + 1) / 2))
    odds = (np.exp(random.normal(size=(count, size)) + np.eye(size)[truth]) * 2).round() + 1
    return odds / odds.sum(1, keepdims=True), truth


def auc(is_positive, scores):
    gaps = scores[is_positive, None] - scores[~is_positive]
    return (gaps > 0).mean() + (gaps == 0).mean() / 2


def average_precision(is_positive, scores):
    return np.mean([is_positive[scores >= x].mean() for x in scores[is_positive]])


def class_figures(true, chosen):
    """From matrices with a column for each class."""
    both = (true & chosen).sum(0)
    found = {}
    for name, total in [
        ("precision", chosen.sum(0)),
        ("recall", true.sum(0)),
        ("f1", (chosen.sum(0) + true.sum(0)) / 2),
    ]:
        each = both / np.maximum(total, 1e-9)
        found[f"macro_{name}"], found[f"micro_{name}"] = each.mean(), both.sum() / total.sum()
        found[f"weighted_{name}"] = np.average(each, weights=true.sum(0))
    return found


def calibration_error(came_true, p):
    bins = np.searchsorted(np.linspace(0, 1, 11)[1:-1], p)
    return sum(abs((came_true - p)[bins == x].sum()) for x in range(10)) / len(p)


@pytest.mark.parametrize("size", [2, 4])
def test_a_classifiers_figures(size):
    p, truth = classified(size)
    task = Classification("abcd"[:size], True)
    kept = kept_by(task, p, truth)
    true, chosen = np.eye(size, dtype=bool)[truth], np.eye(size, dtype=bool)[p.argmax(1)]
    ranked = [1] if size == 2 else range(size)
    calibrated = (true[:, 1], p[:, 1]) if size == 2 else (true[chosen], p.max(1))
    wanted = {x: y for x, y in class_figures(true, chosen).items() if "micro" not in x} | {
        "accuracy": true[chosen].mean(),
        "log_loss": -np.log(p[true]).mean(),
        "auc": np.mean([auc(true[:, x], p[:, x]) for x in ranked]),
        "average_precision": np.mean([average_precision(true[:, x], p[:, x]) for x in ranked]),
        "calibration_error": calibration_error(*calibrated),
    }
    scores = task.scores(kept)
    assert figures(scores) == pytest.approx(wanted)
    assert scores.details["confusion_matrix"]["counts"] == (true.T @ (chosen * 1)).tolist()
    x, y = np.transpose(scores.details["roc_curves"][-1]["points"])
    area = (np.diff(x) * (y[1:] + y[:-1]) / 2).sum()
    assert area == pytest.approx(scores.details["classes"][-1]["auc"], abs=2e-3)

    baseline, shares = figures(task.scores(task.trivial(kept))), true.mean(0)
    assert (baseline["accuracy"], baseline["auc"]) == pytest.approx((shares.max(), 0.5))
    assert baseline["log_loss"] == pytest.approx(-shares @ np.log(shares))


def several_labels(count=120):
    random = np.random.default_rng(0)
    true = random.random((count, 3)) < [0.2, 0.4, 0.7]
    return (0.05 + 0.3 * true + 0.6 * random.random(true.shape)).round(2), true


def multilabel_scores(p, true):
    task = MultiLabel("abc")
    return task.scores(kept_by(task, p, np.nonzero(true)[1], true.sum(1)))


def test_the_figures_of_several_labels():
    p, true = several_labels()
    chosen = p > 0.5
    assert figures(multilabel_scores(p, true)) == pytest.approx(
        class_figures(true, chosen)
        | {
            "accuracy": (true == chosen).all(1).mean(),
            "hamming_loss": (true != chosen).mean(),
            "log_loss": -np.log(np.where(true, p, 1 - p)).mean(),
            "auc": np.mean(list(map(auc, true.T, p.T))),
            "average_precision": np.mean(list(map(average_precision, true.T, p.T))),
        }
    )


def test_a_label_that_no_sample_has_still_counts_in_a_macro_average():
    true = np.array([[1, 0, 0], [0, 1, 0]], bool)
    assert figures(multilabel_scores(0.1 + 0.8 * true, true))["macro_f1"] == pytest.approx(2 / 3)


def regression_scores(predicted, truth):
    task = Regression()
    return task.scores(kept_by(task, predicted, truth))


def test_a_regressions_figures():
    found = figures(regression_scores([[2.5], [0], [2], [8]], [[3], [-0.5], [2], [7]]))
    assert found == pytest.approx({"rmse": 0.375**0.5, "mae": 0.5, "r2": 1 - 1.5 / 29.1875})
    assert figures(regression_scores([[1.0], [2]], [[1.0], [1]]))["r2"] == 0


def test_entities_count_only_when_whole():
    task = Tagging(["B-A", "I-A", "B-B", "I-B", "O"], False)
    truth, predicted = [0, 1, 4, 2, 3, 1, 4], [[0], [4], [4], [2], [3], [1], [2]]
    scores = task.scores(kept_by(task, predicted, truth, [5, 2]))
    wanted = {"span_precision": 2 / 4, "span_recall": 2 / 3, "span_f1": 4 / 7}
    assert figures(scores) == pytest.approx(wanted | {"span_macro_f1": 7 / 12, "accuracy": 5 / 7})
    assert [(x["label"], x["f1"], x["support"]) for x in scores.details["classes"]] == [
        ("A", 0.5, 2),
        ("B", pytest.approx(2 / 3), 1),
    ]


def classifier_scores(p, truth):
    task = Classification("abc", True)
    return task.scores(kept_by(task, p, truth))


NOISY = np.random.default_rng(0).normal(size=(2, 120, 2)).cumsum(0)


@pytest.mark.parametrize(
    ("score", "data"),
    [
        (classifier_scores, classified(3)),
        (multilabel_scores, several_labels()),
        (regression_scores, NOISY),
    ],
)
def test_standard_errors_are_the_jackknifes(score, data):
    count = len(data[0])
    without = [figures(score(*(np.delete(x, i, 0) for x in data))) for i in range(count)]
    for name, estimate in score(*data).estimates.items():
        jackknife = np.std([each[name] for each in without]) * (count - 1) ** 0.5
        assert np.linalg.norm(estimate.influence) == pytest.approx(jackknife, rel=0.12), name


@pytest.mark.parametrize(("right", "wanted"), [(81, (0.7222, 0.8749)), (100, (0.9630, 1))])
def test_the_interval_of_a_share_is_wilsons(right, wanted):
    assert mean(np.arange(100) < right).interval() == pytest.approx(wanted, abs=1e-4)


def test_too_many_probabilities_cost_only_the_rankings(monkeypatch):
    whole = figures(classifier_scores(*classified(3)))
    monkeypatch.setattr(tasks, "_MAX_PROBABILITIES", 100)
    scores = classifier_scores(*classified(3))
    assert whole.keys() - figures(scores).keys() == {"auc", "average_precision"}
    assert figures(scores).items() <= whole.items()
    assert scores.warnings == ["There are too many samples and classes for AUC."]
