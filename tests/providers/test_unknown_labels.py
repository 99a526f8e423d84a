"""A test label that the training data lacks is an error of the model, not of the file."""

from functools import partial

import pytest

from tests.command import logged_metrics, run_command
from tests.providers.unknown_labels import CASES, TRAIN, last_test, write

TEST = "train", "--config=config.py", "--job=test", "--init_model_path=out/latest"


@pytest.mark.parametrize("case", CASES)
def test_it_counts_as_an_error_and_is_reported_once(tmp_path, case):
    write(tmp_path, case)
    log = run_command(tmp_path, *TRAIN)
    assert last_test(log, case) == pytest.approx(CASES[case]["figures"], 1e-5)
    assert log.count("not in the training data") == log.count(CASES[case]["warning"]) == 1

    tested = run_command(tmp_path, *TEST, "--predict_output_dir=predictions")
    assert last_test(tested, case) == last_test(log, case)
    assert tested.count(CASES[case]["warning"]) == 1
    (known,) = logged_metrics(run_command(tmp_path, *TEST, "--config_args=test=known.txt"))
    assert logged_metrics(log)[-1]["cost"] == pytest.approx(known["AvgCost"], 1e-4)


@pytest.mark.parametrize(
    ("case", "cost"),
    [
        ("classes", "classification_cost(p, label, label_smoothing=0.1, class_weight=[1, 3])"),
        ("classes", "hsigmoid(bag, label, 2)"),
        ("classes", "hinge_cost(fc_layer(bag, 2, act=LinearActivation()), label)"),
        ("several labels", "binary_cross_entropy_with_logits(addto_layer(p), label)"),
        ("tags", "classification_cost(addto_layer(x, SoftmaxActivation()), label)"),
    ],
)
def test_any_cost_is_that_of_the_known_labels(tmp_path, case, cost):
    write(tmp_path, case)
    config = tmp_path / "config.py"
    config.write_text(config.read_text().replace("outputs(", "(") + f"outputs({cost})\n")
    (_, tested) = logged_metrics(run_command(tmp_path, *TRAIN, "--num_passes=1"))
    (known,) = logged_metrics(run_command(tmp_path, *TEST, "--config_args=test=known.txt"))
    assert tested["cost"] == pytest.approx(known["AvgCost"], 1e-4)


def test_workers_resuming_and_check_count_it_too(tmp_path):
    write(tmp_path, "classes")
    run_command(tmp_path, *TRAIN, "--num_passes=9")
    log = run_command(tmp_path, *TRAIN, "--resume", "--data_workers=1")
    assert last_test(log, "classes") == pytest.approx(CASES["classes"]["figures"], 1e-5)
    assert log.count(CASES["classes"]["warning"]) == 1
    assert "has changed" not in log
    checked = run_command(tmp_path, "check", "--config=config.py")
    assert CASES["classes"]["warning"] in checked
    assert "ids reach" not in checked


def test_prediction_does_not_take_it_for_a_word(tmp_path):
    write(tmp_path, "classes")
    run_command(tmp_path, *TRAIN, "--num_passes=1")
    (tmp_path / "labelled.txt").write_text("a\tant\nant\tbee\nb\tbee\n")
    (tmp_path / "bare.txt").write_text("ant\nbee\nbee\n")
    predict = partial(run_command, tmp_path, "predict", "--model=out/latest")
    assert predict("labelled.txt") == predict("bare.txt")


def test_training_still_refuses_a_label_that_the_model_lacks(tmp_path):
    write(tmp_path, "classes")
    config = tmp_path / "config.py"
    config.write_text(config.read_text().replace("label.size", "5"))  # The mark's id would fit.
    run_command(tmp_path, *TRAIN, "--num_passes=1")
    (tmp_path / "train.txt").write_text("a\tant\nnew\tbee\n")
    log = run_command(tmp_path, *TRAIN, "--resume", status=1)
    assert "train.txt, line 2, column 'label': the label 'new' is not among those" in log


def test_a_users_own_provider_gets_no_such_id(project):
    project.edit("reader.py", '"label": i % 2', '"label": i % 2 if count == "22" else 2')
    assert "5, sample 1, slot 'label'" in project.run(status=1)
