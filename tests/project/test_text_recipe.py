"""The model that `init` chooses for texts, trained as its config stands."""

import json

import numpy as np
import pytest

import paddlish
from tests.command import run_command
from tests.project.tables import write_jsonl


def noisy_texts(count, classes=3, seed=0):
    """The words name the class, but 3 labels in 10 are drawn at random."""
    random = np.random.default_rng(seed)
    topics = random.integers(classes, size=count)
    labels = np.where(random.random(count) < 0.3, random.integers(classes, size=count), topics)
    texts = [
        f"about topic{x} and {' '.join(map(str, random.integers(900, size=4)))}" for x in topics
    ]
    return {"text": texts, "label": [f"c{x}" for x in labels]}


def project_for(folder, columns, **options):
    return paddlish.init(folder / "new", write_jsonl(folder / "data.jsonl", columns), **options)


def trained(project, folder="output", **flags):
    result = paddlish.train(project.config, save_dir=project.config.with_name(folder), **flags)
    return paddlish.load(result.latest)


def test_probabilities_are_calibrated_though_the_members_overfit(tmp_path):
    model, new = trained(project_for(tmp_path, noisy_texts(1500))), noisy_texts(2000, seed=1)
    answers = model.predict(new["text"])
    accuracy = np.mean([x["label"] == y for x, y in zip(answers, new["label"], strict=True)])
    assert accuracy > 0.75  # The best possible is 0.8.
    assert np.mean([x["probability"] for x in answers]) == pytest.approx(accuracy, abs=0.1)


def test_a_merged_model_is_small_and_gives_the_checkpoints_answers(tmp_path):
    model, new = trained(project_for(tmp_path, noisy_texts(1000, 30))), noisy_texts(50, 30, seed=1)
    model.save(tmp_path / "model.zip")
    weights = sum(x.size for x in model.saved.values.values())
    assert (tmp_path / "model.zip").stat().st_size < weights  # In bytes, with the vocabulary.
    assert paddlish.load(tmp_path / "model.zip").predict(new["text"]) == model.predict(new["text"])


@pytest.mark.parametrize("effort", ["fast", "balanced", "best"])
def test_a_tiny_file_is_learnt(tmp_path, effort):
    words = ["good", "bad"] * 6
    columns = {"text": [f"day {n} was a {x} one" for n, x in enumerate(words)], "label": words}
    answers = trained(project_for(tmp_path, columns, effort=effort)).predict(["good", "bad"])
    assert [x["label"] for x in answers] == ["good", "bad"]


@pytest.mark.parametrize("effort", ["fast", "balanced"])
def test_hundreds_of_classes(tmp_path, effort):
    columns = {"text": [f"item {n % 7} of kind k{n % 300}x" for n in range(2100)]}
    columns["label"] = [f"c{n % 300}" for n in range(2100)]
    model = trained(project_for(tmp_path, columns, effort=effort), num_passes=6)
    answers = model.predict([f"kind k{n}x" for n in range(300)])
    assert np.mean([x["label"] == f"c{n}" for n, x in enumerate(answers)]) > 0.98


def test_the_threshold_for_several_labels_gives_the_best_f1(tmp_path):
    """A word makes its label 40% likely. At 0.5 nothing is predicted, and the F1 is 0."""
    random = np.random.default_rng(0)
    words, is_labelled = random.integers(4, size=2000), random.random(2000) < 0.4
    labels = [[f"c{x}"] * int(y) for x, y in zip(words, is_labelled, strict=True)]
    project = project_for(tmp_path, {"text": [f"it is word{x}" for x in words], "labels": labels})
    model = trained(project)
    assert model.predict(["it is word2"])[0]["labels"] == ["c2"]
    assert model.heads[0].threshold == pytest.approx(0.4 / 1.4, abs=0.04)  # Half of that F1
    report = run_command(
        tmp_path / "new", "evaluate", "--model=output/latest", project.files["test"], "--json"
    )
    assert json.loads(report[report.index("{") :])["metrics"]["micro_f1"] > 0.5


def test_a_regression_answers_in_its_own_units(tmp_path):
    words = ["awful", "poor", "fair", "good", "superb"]
    columns = {"text": [f"visit {n} was {words[n % 5]}" for n in range(300)]}
    columns["price"] = [5000.5 + 100 * (n % 5) for n in range(300)]
    answers = trained(project_for(tmp_path, columns)).predict([f"visit was {x}" for x in words])
    assert [x["value"] for x in answers] == pytest.approx(columns["price"][:5], abs=25)


def test_onnx_gives_the_same_probabilities(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = trained(project_for(tmp_path, noisy_texts(200)))
    run_command(tmp_path, "export", "--model=new/output/latest", "--format=onnx", "--output=m.onnx")
    texts = ["about topic1 and 5", "", "topic2 topic0 topic2"]
    encoder = model.saved.fitted.reader().encoders["words"]
    words = encoder.encode([encoder.split(texts)])
    inputs = {"words": words.values.astype(np.int64), "words.weights": words.weights}
    inputs["words.lengths"] = np.diff(words.offsets[0])
    (found,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, inputs)
    assert found.max(1) == pytest.approx([x["probability"] for x in model.predict(texts)], abs=1e-4)
