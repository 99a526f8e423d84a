"""The example models, once trained, give in onnxruntime what they give here."""

import numpy as np
import onnx
import pytest

import paddlish
from paddlish.graph.slots import DataType
from tests.command import run_command
from tests.export.onnx_running import assert_same, run, session_of


def check(examples, config):
    examples.train(config, 1)
    flags = f"--model={examples.model}", "--format=onnx", "--output=model.onnx"
    run_command(examples.folder, "export", *flags)
    model = paddlish.load(examples.folder / examples.model)
    random = np.random.default_rng(0)

    def draw(input_type, length):
        if input_type.type == DataType.Dense:
            return random.random(input_type.dim).tolist()
        ids = random.integers(input_type.dim, size=length if input_type.depth else None).tolist()
        return (
            [(i, random.random()) for i in ids] if input_type.type == DataType.SparseValue else ids
        )

    samples = [
        [draw(input_type, length) for input_type in model.inputs.values()]
        for length in (7, 0, 1, 90)
    ]
    session = session_of(onnx.load(examples.folder / "model.onnx"))
    outputs = model.forward(samples)
    assert np.ptp(outputs[0].values, axis=0).max() > 1e-3
    assert_same(run(session, model.inputs, samples), outputs)


@pytest.mark.parametrize("name", ["bag_of_words", "embedding", "cnn", "lstm"])
def test_the_quick_start(examples, name):
    examples.write("train.tsv", ["food\tthe soup and rice", "sport\ta goal for the team"] * 200)
    examples.write("test.tsv", ["food\tsoup"])
    check(examples, f"quick_start/{name}")


def test_the_click_model(examples):
    header = "clicked\tuser\tad\tsite\tdevice\tregion\tinterests\tkeywords\thistory"
    rows = [f"{i % 2}\tu{i % 7}\ta{i % 2}\tnews\tphone\tnorth\t\tk{i}\tx y" for i in range(600)]
    for name in ("train", "test"):
        examples.write(f"data/clicks/{name}.tsv", [header, *rows])
    check(examples, "wide_and_deep")


def test_the_convnet(examples):
    pixels = np.random.default_rng(0).integers(0, 255, (200, 28, 28), np.uint8)
    (folder := examples.folder / "data/fashion_mnist").mkdir(parents=True)
    for name in ("train", "test"):
        np.savez(folder / name, pixels=pixels, labels=np.arange(200) % 10)
    check(examples, "convnet")
