"""Evaluators against plain counting, and what the printers log."""

import logging
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np
import pytest

from paddlish.errors import DataError
from paddlish.layers.evaluators import pair_counts
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.command import logged_metrics
from tests.harness import Trial

ONE = dense_vector(1)


def watching(declare):
    """A model that only declares evaluators."""

    def build(**layers):
        declare(*layers.values())
        return layers["x"]

    return build


def report(declare, batch, **inputs):
    with Trial(watching(declare), inputs) as trial:
        return trial.evaluations(batch).strip()


def numbers(text):
    return list(logged_metrics(text, marker="^")[0].values())


@pytest.mark.parametrize(
    ("input_type", "labels", "expected"),
    [
        (sparse_binary_vector, [[0], [0, 2]], (1 / 3 + 1) / 2),
        (dense_vector, [[1, 0, 0], [0.35, 0, 1]], (0 + 3) / 2),
    ],
)
def test_errors_of_columns_compared_with_a_threshold(input_type, labels, expected):
    batch = [[[0.9, 0.25, 0.1], labels[0]], [[0.1, 0.5, 0.2], labels[1]]]
    text = report(
        lambda x, t: classification_error_evaluator(x, t, threshold=0.25),
        batch,
        x=dense_vector(3),
        t=input_type(3),
    )
    assert numbers(text) == pytest.approx([expected], 1e-5)


def test_one_column_against_an_id_is_compared_with_the_threshold():
    text = report(
        lambda x, t: classification_error_evaluator(x, t, "e", threshold=0.3),
        [[[0.4], 1], [[0.2], 0], [[0.1], 1], [[0.9], 1]],
        x=ONE,
        t=integer_value(2),
    )
    assert text == "e=0.25"


def test_averages_of_precision_and_recall_come_alone():
    batch = [[[1, 0, 0], 0, [2]], [[1, 0, 0], 1, [1]], [[0, 1, 0], 1, [3]]]
    text = report(
        lambda x, t, w: precision_recall_evaluator(x, t, weight=w),
        batch,
        x=dense_vector(3),
        t=integer_value(3),
        w=ONE,
    )
    precision, recall = (2 / 3 + 1 + 1) / 3, (1 + 3 / 4 + 1) / 3
    assert text == (
        f"macro-average-precision={precision:g} macro-average-recall={recall:g} "
        f"macro-average-F1-score={2 / (1 / precision + 1 / recall):g} "
        f"micro-average-precision={5 / 6:g}"
    )


def test_precision_and_recall_of_sparse_labels():
    batch = [[[0.5, 0.9], [0]], [[0.1, 0.6], [0, 1]], [[0.2, 0.7], []]]
    text = report(precision_recall_evaluator, batch, x=dense_vector(2), t=sparse_binary_vector(2))
    assert numbers(text) == pytest.approx([2 / 3, 3 / 4, 12 / 17, 1 / 2, 2 / 3, 4 / 7], 1e-5)


def test_classification_cost_declares_any_evaluator():
    def build(x, t):
        evaluators = [classification_error_evaluator, auc_evaluator, precision_recall_evaluator]
        p = addto_layer(x, SoftmaxActivation())
        return classification_cost(p, t, top_k=2, evaluator=evaluators)

    with Trial(build, {"x": dense_vector(2), "t": integer_value(2)}) as trial:
        text = trial.evaluations([[[0, 1], 1], [[0, 2], 0], [[3, 0], 0]])
    assert text.startswith("top_2_error=0 auc_evaluator=0.5 macro-average-precision=0.75 ")


@pytest.mark.parametrize("max_pending", [2, 256])
def test_pairs_are_counted_across_batches_and_sorted_blocks(max_pending, monkeypatch):
    monkeypatch.setattr(pair_counts, "MAX_PENDING", max_pending)
    random = np.random.default_rng(0)
    score, weight = random.integers(0, 17, (2, 400)) / 16
    label, query = random.integers(0, 6, (2, 400))
    columns = score[:, None], label, query, weight[:, None]
    data = [list(row) for row in zip(*(column.tolist() for column in columns), strict=True)]

    def declare(x, t, q, w):
        auc_evaluator(x, t, weight=w)
        pnpair_evaluator(x - 0.5, t, q, weight=w)
        evaluator_base([x, t, q], "pnpair")

    inputs = {"x": ONE, "t": integer_value(6), "q": integer_value(6), "w": ONE}
    with Trial(watching(declare), inputs) as trial:
        tester, batches = trial.tester(), trial.batches(*(data[i::80] for i in range(80)))
        cuts = [0, 1, 2, 30, 31, 33, 70, 80]
        metrics = reduce(add, (tester.test(batches.between(*ends)) for ends in pairwise(cuts)))
        auc, weighted, plain = (
            numbers(m.report(metrics.accumulators[m]))[0] for m in metrics.measures
        )

    order = np.sign(score[:, None] - score)
    pairs = np.outer(weight * (label > 0), weight * (label == 0))
    assert auc == pytest.approx((pairs * (order + 1) / 2).sum() / pairs.sum(), 1e-5)
    ranked = (query[:, None] == query) & (label[:, None] > label)
    for found, pairs in (weighted, ranked * (weight[:, None] + weight) / 2), (plain, ranked):
        assert found == pytest.approx(pairs[order > 0].sum() / pairs[order < 0].sum(), 1e-5)


def test_pair_evaluators_with_nothing_to_compare():
    def declare(x, t):
        auc_evaluator(x, t, "auc")
        pnpair_evaluator(x, t, t)

    inputs = {"x": dense_vector_sequence(1), "t": integer_value_sequence(2)}
    for batch in [[[], []]], [[[[0.5], [1]], [1, 1]]]:
        assert report(declare, batch, **inputs) == "auc=0 pos/neg=0"


def test_the_exact_auc_tells_apart_what_paddles_bins_tie():
    def declare(x, t):
        auc_evaluator(x, t, "binned")
        roc_auc_evaluator(x, t)
        roc_auc_evaluator(-1e9 * x + 2, t, "reversed")

    batch = [[[1e-9], 0], [[2e-9], 1], [[3e-9], 0], [[4e-9], 1]]
    assert report(declare, batch, x=ONE, t=integer_value(2)) == "binned=0.5 auc=0.75 reversed=0.25"


def test_auc_refuses_a_score_outside_its_range():
    with pytest.raises(DataError, match=r"sample 2.*auc_evaluator.*from 0 to 1"):
        report(auc_evaluator, [[[1], 0], [[1.5], 1]], x=ONE, t=integer_value(2))


def test_evaluator_base_passes_layers_and_options_on():
    def declare(x, t, w):
        evaluator_base(x, "sum", weight=w, name="a")
        evaluator_base([x], "last-column-sum", name="b")
        evaluator_base(x, "classification_error", t, top_k=2)
        evaluator_base([t, t], "chunk", name="c", chunk_scheme="plain", num_chunk_types=2)
        evaluator_base(x, "ctc_edit_distance", t, name="d")

    inputs = {
        "x": dense_vector_sequence(3),
        "t": integer_value_sequence(3),
        "w": dense_vector_sequence(1),
    }
    text = report(declare, [[[[5, 2, 3], [0, 4, 2]], [1, 1], [[1], [3]]]], **inputs)
    assert text.startswith("a=7 b=2.5 top_2_error=0.5 c=1 ")
    assert " d=0.5 " in text


def test_printers(caplog):
    def declare(x, t):
        value_printer_evaluator([x, t], "v")
        maxid_printer_evaluator(x, 2, "m")
        maxframe_printer_evaluator(mixed_layer(1, identity_projection(x, 0), "first"), name="f")
        classification_error_printer_evaluator(x, t, name="e")

    inputs = {"x": dense_vector_sequence(3), "t": integer_value_sequence(3)}
    with caplog.at_level(logging.INFO, "paddlish"):
        text = report(declare, [[[[1, 3, 2], [4, 0.5, 0]], [1, 2]]], **inputs)
    assert text == "v=0 m=0 f=0 e=0"
    assert caplog.messages[-5:] == [
        "layer=x value:\n1 3 2\n4 0.5 0",
        "layer=t value:\n1\n2",
        "layer=x largest:\n1 : 3, 2 : 2, \n0 : 4, 1 : 0.5, ",
        "layer=first largest frames:\n1 : 4, total 2 frames",
        "layer=x classification error:\n0\n1",
    ]


def test_the_gradient_is_printed_before_the_activation(caplog):
    def build(x):
        y = fc_layer(x, 2, SquareActivation(), "y", bias_attr=False)
        gradient_printer_evaluator(y)
        return sum_cost(y)

    with Trial(build, {"x": ONE}) as trial, caplog.at_level(logging.INFO, "paddlish"):
        trial.values["_y.w0"][...] = [1, 3]
        trial.learner().train(trial.batches([[[2]]]))
    assert caplog.messages[-1] == "layer=y gradient:\n4 12"


def test_evaluator_base_takes_the_text_printers_sample_ids_first(tmp_path):
    path = tmp_path / "result.txt"
    report(
        lambda number, x: evaluator_base([number, x], "seq_text_printer", result_file=str(path)),
        [[7, [1, 2]]],
        number=integer_value(9),
        x=integer_value_sequence(3),
    )
    assert path.read_text().split() == ["7", "1", "2"]


def f1_by_column(true, predicted, weight):
    sizes = weight @ (true * 1.0 + predicted)
    correct = 2 * weight @ (true & predicted)
    return correct.sum() / sizes.sum(), correct / np.maximum(sizes, 1e-9), sizes > 0


def test_f1_of_classes_averages_over_those_that_are_true_or_predicted():
    random = np.random.default_rng(0)
    x, label, weight = random.random((60, 5)), random.integers(1, 4, 60), random.random(60)
    x[:, [1, 4]] = 0  # Class 0 is never true, 1 is never predicted, and 4 is neither.
    batch = list(map(list, zip(x.tolist(), label.tolist(), weight[:, None].tolist(), strict=True)))
    inputs = {"x": dense_vector(5), "t": integer_value(5), "w": ONE}
    text = report(lambda x, t, w: f1_evaluator(x, t, weight=w), batch, **inputs)
    one_hot = np.eye(5, dtype=bool)
    micro, scores, present = f1_by_column(one_hot[label], one_hot[x.argmax(1)], weight)
    assert present.sum() == 4
    assert numbers(text) == pytest.approx([micro, scores[present].mean()], 1e-5)


def test_f1_of_several_labels_averages_over_all():
    random = np.random.default_rng(0)
    x, true = random.random((60, 4)), random.random((60, 4)) < 0.3
    x[:, 3] = true[:, 3] = 0
    batch = [[row.tolist(), np.flatnonzero(on).tolist()] for row, on in zip(x, true, strict=True)]
    text = report(f1_evaluator, batch, x=dense_vector(4), t=sparse_binary_vector(4))
    micro, scores, _ = f1_by_column(true, x >= 0.5, np.ones(60))
    assert numbers(text) == pytest.approx([micro, scores.mean()], 1e-5)


def test_f1_of_one_column_has_two_classes():
    batch = [[[0.9], 1], [[0.8], 0], [[0.7], 1], [[0.5], 0]]
    text = report(f1_evaluator, batch, x=ONE, t=integer_value(2))
    assert text == f"micro_f1=0.75 macro_f1={(4 / 5 + 2 / 3) / 2:g}"


def test_rmse_and_mae_are_means_over_the_columns():
    def declare(x, t, w):
        rmse_evaluator(x, t)
        mae_evaluator(x, t, weight=w)

    batch = [[[1, 0], [4, 1], [3]], [[2, 0], [-2, 7], [1]]]
    text = report(declare, batch, x=dense_vector(2), t=dense_vector(2), w=ONE)
    assert text == f"rmse={(12.5**0.5 + 5) / 2:g} mae={(13 / 4 + 10 / 4) / 2:g}"
