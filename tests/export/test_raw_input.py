"""An exported graph gives what `predict` does, from a table's columns or from the docs' tokens."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import paddlish
from tests.command import run_command, working_in
from tests.project.test_tutorial import blocks

TEXTS = ["I can't pay: naïve café!", "", "refund  the\tLAMP, refund it", "配送が遅い ok", "a"]
CONFIG = """\
data: {train_list: null, test_list: null, module: paddlish, obj: table, args: {slots: %s}}
settings: {batch_size: 50, learning_rate: 0.01}
layers: {x: {data: }, y: {data: }, out: {fc: x, size: 1, act: linear},
  cost: {mse_cost: out, label: y}}
outputs: cost
"""


def table(count, seed, years):
    random = np.random.default_rng(seed)
    seconds = random.uniform(*((np.array(years) - 1970) * 365.25 * 86400), count).round()
    frame = pd.DataFrame(
        {
            "skewed": np.where(random.random(count) < 0.1, np.nan, random.lognormal(0, 2, count)),
            "huge": 1e9 + random.normal(size=count),
            "plan": random.choice(["Basic", "plus", ""], count),
            "floor": random.choice(["1.0", "2", "top"], count),
            "city": random.choice([f"city {i}" for i in range(9 + seed)], count),
            "when": pd.to_datetime(np.where(random.random(count) < 0.1, np.nan, seconds), unit="s"),
        }
    )
    effect = frame.skewed.fillna(3).clip(0, 4) + (frame.plan == "plus") + frame.huge - 1e9
    return frame.assign(y=effect + frame.when.dt.month.fillna(0) / 6)


def exported(folder, model, *flags):
    run_command(
        folder, "export", f"--model={model}", "--format=onnx", "--output=model.onnx", *flags
    )
    return onnxruntime.InferenceSession(folder / "model.onnx")


def assert_same(folder, model, frame):
    session = exported(folder, model, "--columns")
    seconds = (frame.when - pd.Timestamp(0)).dt.total_seconds()
    columns = {
        f"column.{name}": np.array(list(x)) for name, x in frame.assign(when=seconds).items()
    }
    found = session.run(None, {x.name: columns[x.name] for x in session.get_inputs()})[0]
    expected = [x["value"] for x in paddlish.load(model).predict(frame)]
    assert_allclose(found.ravel(), expected, atol=1e-4)


@pytest.mark.parametrize("effort", ["fast", "balanced"])
def test_a_table_model_takes_its_columns(tmp_path, effort):
    project = paddlish.init(tmp_path, table(500, 0, [2019, 2024]), effort=effort)
    model = paddlish.train(project.config, save_dir=tmp_path / "out", num_passes=3).latest
    new = table(3000, 1, [1880, 2230])
    new.loc[:2, "skewed"], new.loc[3:9, "plan"] = [1e30, -1e30, 0], "BASIC"
    assert_same(tmp_path, model, new.replace({"floor": {"1.0": "1", "2": "2.0"}}))


@pytest.mark.parametrize("options", ["scale: false", "missing: [-999], flag_missing: true"])
def test_numbers_follow_their_options(tmp_path, options):
    frame = table(200, 0, [2019, 2024]).assign(skewed=np.tile([1, -999, 2.5, np.nan], 50) * 1.0)
    frame["skewed"] /= 1 if "missing" in options else 1000
    (tmp_path / "config.yaml").write_text(
        CONFIG % f"{{x: {{type: number, column: skewed, {options}}}, y: target}}"
    )
    model = paddlish.train(tmp_path / "config.yaml", train_data=frame, save_dir=tmp_path).latest
    assert_same(tmp_path, model, frame)


@pytest.mark.parametrize(
    ("encode", "options"),
    [
        ("tfidf", "type: tfidf, letters: [2, 5]"),
        ("tfidf", "type: tfidf, ngrams: 3, lowercase: false"),
        ("bag", "type: text, bag: true, ngrams: 3, buckets: 99"),
    ],
)
def test_the_docs_give_the_ids_of_a_text(tmp_path, encode, options):
    config = CONFIG % f"{{words: {{{options}}}, y: target}}"
    (tmp_path / "config.yaml").write_text(
        config.replace(" x,", " words,").replace("{x:", "{words:")
    )
    texts = TEXTS if encode == "tfidf" else TEXTS[:3]
    data = {"words": [*texts, "pay the lamp"], "y": np.arange(len(texts) + 1.0)}
    options = {"train_data": data, "save_dir": tmp_path, "num_passes": 1}
    model, names = paddlish.train(tmp_path / "config.yaml", **options).latest, {}
    exported(tmp_path, model)
    with working_in(tmp_path):
        exec("".join(blocks("export-text.md", "python")), names)
    texts = [*texts, "the unseen lamp can't pay"]
    expected = [x["value"] for x in paddlish.load(model).predict(texts)]
    assert_allclose(names["scores"](texts, names[encode]).ravel(), expected, rtol=1e-4, atol=1e-7)
