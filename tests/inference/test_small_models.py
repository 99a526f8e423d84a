"""Merged models that are smaller than their parameters: without zeros, and in int8."""

import pickle
import zipfile

import numpy as np
import pytest

import paddlish
from paddlish.errors import ModelFileError, OptionError
from tests.command import run_command

CONFIG = """\
data: {train_list: null, test_list: null, module: paddlish, obj: table,
  args: {slots: {x: {type: number, column: "*"}, id: {type: id, size: 40000}, y: target}}}
settings: {batch_size: 50, learning_rate: 0.01, learning_method: adam}
layers:
  x: {data: }
  id: {data: }
  y: {data: }
  row: {embedding: id, size: 33, param_attr: {initial_std: 0}}
  hidden: {fc: [x, row], size: 64, act: tanh}
  estimate: {fc: hidden, size: 1, act: linear}
  cost: {mse_cost: estimate, label: y}
outputs: cost
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("small"), np.random.default_rng(0)
    table = {f"x{j}": random.normal(size=300) for j in range(40)}
    table |= {"id": random.integers(40_000, size=300), "y": table["x0"] + table["x1"]}
    (folder / "config.yaml").write_text(CONFIG)
    result = paddlish.train(folder / "config.yaml", train_data=table, save_dir=folder, num_passes=9)
    return result.latest, table


def values_of(model, table):
    return np.array([x["value"] for x in model.predict(table)])


def test_untouched_rows_take_a_bit_for_each_value(trained, tmp_path):
    model = paddlish.load(trained[0])
    model.save(tmp_path / "model.zip")
    assert (tmp_path / "model.zip").stat().st_size < 40_000 * 33 * 4 / 15
    np.testing.assert_equal(paddlish.load(tmp_path / "model.zip").saved.values, model.saved.values)


@pytest.mark.parametrize("quantize", [False, True])
@pytest.mark.parametrize("damage", [lambda x: x[:-4], lambda x: x + bytes(4), lambda x: x[:9]])
def test_a_parameter_of_the_wrong_length_is_refused(trained, tmp_path, quantize, damage):
    paddlish.load(trained[0], quantize=quantize).save(tmp_path / "model.zip")
    with (
        zipfile.ZipFile(tmp_path / "model.zip") as old,
        zipfile.ZipFile(tmp_path / "bad", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, damage(old.read(name)) if "_row" in name else old.read(name))
    with pytest.raises(ModelFileError):
        paddlish.load(tmp_path / "bad")


def test_int8_is_close_and_the_same_in_any_batch_file_or_thread_count(trained, tmp_path):
    path, table = trained
    exact, model = values_of(paddlish.load(path), table), paddlish.load(path, quantize=True)
    rounded = values_of(model, table)
    assert 0 < abs(rounded - exact).max() < 0.05 * exact.std()
    first = {name: column[:1] for name, column in table.items()}
    assert values_of(model, first) == pytest.approx(rounded[:1], abs=1e-6)

    run_command(tmp_path, "merge_model", f"--model={path}", "--output=small.zip", "--quantize")
    assert (tmp_path / "small.zip").stat().st_size < 40_000 * 33 * 4 / 3
    for other in (
        paddlish.load(tmp_path / "small.zip", threads=3),
        pickle.loads(pickle.dumps(model)),
    ):
        np.testing.assert_array_equal(values_of(other, table), rounded)


def test_the_changes_are_reported(trained):
    path, table = trained
    model, quantized = paddlish.load(path), paddlish.load(path, quantize=True)
    gaps = abs(values_of(model, table) - values_of(quantized, table))
    changes = model.quantization_changes(table)
    assert (changes.samples, changes.changed) == (300, 0)
    assert (changes.mean_change, changes.max_change) == pytest.approx((gaps.mean(), gaps.max()))
    with pytest.raises(OptionError, match="quantized already"):
        quantized.quantization_changes(table)
