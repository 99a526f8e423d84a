"""`beam_search` against the search written out in plain Python."""

import numpy as np
import pytest

from paddlish.errors import ConfigError
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.harness import FORCED, Trial

VOCAB_SIZE, BOS, EOS, MAX_LENGTH = 5, 0, 1, 7


def generate(topic, beam_size, results=None):
    def step(topic, token):
        older = memory("seen", 2)  # Its layer runs before anything reads it.
        addto_layer(token, name="seen")
        inputs = [topic, token, memory("state", 3), older]
        state = fc_layer(
            inputs,
            3,
            name="state",
            bias_attr=False,
            param_attr=[ParamAttr(name=name) for name in "twso"],
        )
        return fc_layer(
            state,
            VOCAB_SIZE,
            SoftmaxActivation(),
            param_attr=ParamAttr(name="out"),
            bias_attr=False,
        )

    inputs = [StaticInput(topic), GeneratedInput(VOCAB_SIZE, "table", 2)]
    return beam_search(
        step, inputs, BOS, EOS, beam_size, MAX_LENGTH, num_results_per_sample=results
    )


def search(w, topic, beam_size):
    live, finished = [(0.0, [], np.zeros(3), np.zeros(2))], []
    while live:
        children = []
        for score, ids, state, older in live:
            token = w["table"][ids[-1] if ids else BOS]
            state = np.tanh(topic @ w["t"] + token @ w["w"] + state @ w["s"] + older @ w["o"])
            logits = state @ w["out"]
            logs = logits - np.log(np.exp(logits).sum())
            for i in np.argsort(-logs)[:beam_size].tolist():
                has_ended = i == EOS or len(ids) + 1 == MAX_LENGTH
                (finished if has_ended else children).append(
                    (score + logs[i], [*ids, i], state, token)
                )
        live = sorted(children, key=lambda path: -path[0])[:beam_size]
        finished = [path for path in finished if not live or path[0] >= live[-1][0]]
    return [path[:2] for path in sorted(finished, key=lambda path: -path[0])]


@pytest.mark.parametrize("options", [{}, FORCED], ids=["default", "forced"])
@pytest.mark.parametrize(("beam_size", "results"), [(2, 2), (4, 1), (4, 3), (9, 9)])
def test_beams(beam_size, results, options, tmp_path):
    def build(topic):
        found = generate(topic, beam_size, results)
        seqtext_printer_evaluator(found, tmp_path / "out.txt")
        return found

    with Trial(build, {"topic": dense_vector(2)}, **options) as trial:
        samples = trial.samples([0] * 12)
        (ids,) = trial.predict(samples)
    expected = [
        search(trial.values, np.float32(topic), beam_size)[:results] for (topic,) in samples
    ]
    assert ids.ravel().tolist() == [
        n for paths in expected for _, path in paths for n in (len(path), *path, -1)
    ]
    lines = [
        line.split("\t") for line in (tmp_path / "out.txt").read_text().splitlines() if "\t" in line
    ]
    assert [float(line[1]) for line in lines] == pytest.approx(
        [score for paths in expected for score, _ in paths], rel=1e-4
    )


def test_a_search_for_each_inner_sequence(tmp_path):
    def build(x):
        found = recurrent_group(
            lambda sentence: generate(last_seq(sentence), 3), SubsequenceInput(x)
        )
        seqtext_printer_evaluator(found, tmp_path / "out.txt")
        return found

    topics = [[[0.5, -1.0], [2.0, 1.0]], [[-1.0, 0.25]]]
    with Trial(build, {"x": dense_vector_sub_sequence(2)}) as trial:
        trial.predict([[[[topic] for topic in sample]] for sample in topics])

    def best(topic):
        return (
            "\t" + "".join(f" {i}" for i in search(trial.values, np.array(topic), 3)[0][1]) + "\n"
        )

    expected = "".join(f"{n}{''.join(map(best, sample))}\n" for n, sample in enumerate(topics))
    assert (tmp_path / "out.txt").read_text() == expected


def test_the_printer_formats_any_id_sequence(tmp_path):
    (tmp_path / "words.txt").write_bytes("\ufeffno\r\nsí\r\n".encode())
    (tmp_path / "out.txt").write_text("0\t from an earlier run\n")

    def build(x):
        ids = maxid_layer(x)
        seqtext_printer_evaluator(ids, tmp_path / "out.txt", dict_file=tmp_path / "words.txt")
        return ids

    with Trial(build, {"x": dense_vector_sequence(2)}, **FORCED) as trial:
        trial.tester().test(trial.batches([[[[0, 1], [1, 0]]], [[]]], [[[[0, 1]]]])).evaluations()
    assert (tmp_path / "out.txt").read_text("utf-8") == "0\t sí no\n1\t\n0\t sí\n"


def test_generation_cannot_be_trained():
    def build(topic):
        found = generate(topic, 2)
        seqtext_printer_evaluator(found, "unused.txt")
        return found

    with (
        Trial(build, {"topic": dense_vector(2)}) as trial,
        pytest.raises(ConfigError, match="only under --job=test"),
    ):
        trial.learner()
