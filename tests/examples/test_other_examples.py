import subprocess
import sys

import numpy as np
import pytest


def test_the_convnet_tells_where_a_stripe_is(examples):
    random = np.random.default_rng(0)
    folder = examples.folder / "data/fashion_mnist"
    folder.mkdir(parents=True)
    for name, count in {"train": 640, "test": 40}.items():
        labels = np.arange(count) % 10
        pixels = random.integers(0, 50, (count, 28, 28), np.uint8)
        pixels[np.arange(count), 3 * labels] = 255
        np.savez(folder / name, pixels=pixels, labels=labels)
    assert examples.train("convnet", 4)["classification_error_evaluator"] == 0


def test_the_tagger_finds_the_chunks_of_a_small_grammar(examples, rng):
    def noun_phrase():
        noun = rng.choice(["cat", "dog", "fish"])
        return rng.choice([[f"{noun} NN B-NP"], ["the DT B-NP", f"{noun} NN I-NP"]])

    def sentences(count):
        for _ in range(count):
            yield from [*noun_phrase(), "sees VBZ B-VP", *noun_phrase(), ". . O", ""]

    examples.write("data/conll2000/train.txt", sentences(320))
    examples.write("data/conll2000/test.txt", sentences(10))
    metrics = examples.train("crf_tagger", 2)
    assert (metrics["chunk_f1"], metrics["true_chunks"]) == (1, 30)


def score(examples, truth, result):
    script = examples.root / "scripts/examples/score_pronunciations.py"
    command = [sys.executable, script, truth, result]
    return subprocess.check_output(command, cwd=examples.folder, text=True).split()


@pytest.mark.parametrize(("config", "passes"), [("encoder_decoder", 2), ("transformer", 5)])
def test_the_beam_search_spells_out_what_the_decoder_learnt(examples, rng, config, passes):
    sounds = {"a": "AE", "b": "B", "x": "K S"}

    def entries(count):
        for _ in range(count):
            letters = rng.sample(list(sounds), rng.randint(1, 3))
            yield " ".join(["".join(letters), *map(sounds.get, letters)])

    examples.write("data/cmudict/phonemes.txt", ["<start>", "<end>", "AE", "B", "K", "S"])
    examples.write("data/cmudict/train.txt", entries(1280))
    examples.write("data/cmudict/test.txt", entries(70))
    examples.train(config, passes)
    examples.predict(config)
    printed = score(examples, "data/cmudict/test.txt", "output/pronunciations.txt")
    assert printed == ["words=70", "word_error=0.0000", "phoneme_error=0.0000"]

    examples.write("words.txt", ["ab", "", "x2"])
    assert "words.txt:3: expected" in examples.predict(config, "predict=words.txt", status=1)


def test_pronunciations_are_scored_by_the_edits_of_the_best_result(examples):
    examples.write("truth.txt", ["cat K AE T", "ax AE K S", "be B IY"])
    beams = [
        "1\n0\t-0.1\t K AE T <end>\n1\t-3\t K AA T <end>\n",
        "2\n0\t-0.5\t K S IY <end>\n1\t-2\t AE K S <end>\n",  # A deletion and an insertion.
        "3\n0\t-0.2\t B EH <end>\n",
    ]
    examples.write("result.txt", beams)
    printed = score(examples, "truth.txt", "result.txt")
    assert printed == ["words=3", "word_error=0.6667", "phoneme_error=0.3750"]


def test_the_regression_fits_a_plane(examples):
    random = np.random.default_rng(0)
    for name, count in {"train": 1600, "test": 20}.items():
        features = random.normal(size=(count, 10))
        table = np.column_stack([features, features @ np.arange(10) + 150])
        examples.write(f"data/diabetes/{name}.csv", (",".join(map(str, row)) for row in table))
    assert examples.train("regression", 3)["cost"] < 0.01
