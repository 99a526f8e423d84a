"""Merged models that are smaller than their parameters: without zeros, and in int8."""

import gzip
import pickle
import struct
import zipfile
import zlib
from dataclasses import replace

import numpy as np
import pytest

import paddlish
from paddlish.errors import ModelFileError, OptionError, ResourceError
from paddlish.inference import archive
from tests.command import run_command, write_parameter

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
ONE_BIAS = """\
settings: {batch_size: 1}
layers: {x: {data: 2}, out: {addto: x, bias_attr: true, act: softmax}}
outputs: out
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("small"), np.random.default_rng(0)
    table = {f"x{j}": random.normal(size=300) for j in range(40)}
    table |= {"id": random.integers(40_000, size=300), "y": table["x0"] + table["x1"]}
    (folder / "config.yaml").write_text(CONFIG)
    result = paddlish.train(folder / "config.yaml", train_data=table, save_dir=folder, num_passes=9)
    return result.latest, table


def rewritten(model, folder, edit):
    """The model's file, with other members: `edit` changes a dict of them."""
    model.save(folder / "model.zip")
    with zipfile.ZipFile(folder / "model.zip") as old:
        members = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(folder / "edited.zip", "w") as new:
        for name, data in edit(members).items():
            new.writestr(name, data)
    return folder / "edited.zip"


def values_of(model, table):
    return np.array([x["value"] for x in model.predict(table)])


def test_the_size_follows_the_touched_rows(trained, tmp_path):
    model = paddlish.load(trained[0])
    model.save(tmp_path / "model.zip")
    assert (tmp_path / "model.zip").stat().st_size < (300 * 33 + 73 * 64) * 4 + 20_000
    np.testing.assert_equal(paddlish.load(tmp_path / "model.zip").saved.values, model.saved.values)


@pytest.mark.parametrize("quantize", [False, True])
@pytest.mark.parametrize("damage", [lambda x: x[:-4], lambda x: x + bytes(4), lambda x: x[:9]])
def test_a_parameter_of_the_wrong_length_is_refused(trained, tmp_path, quantize, damage):
    def edit(members):
        return {name: damage(data) if "_row" in name else data for name, data in members.items()}

    with pytest.raises(ModelFileError):
        paddlish.load(rewritten(paddlish.load(trained[0], quantize=quantize), tmp_path, edit))


BOMB = zlib.compress(bytes(20_000_000))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("provider.json.gz", lambda _: gzip.compress(b" " * 10**6), "inflates to over 32 times"),
        ("provider.json.gz", lambda _: gzip.compress(b"{}")[:-3], "is damaged"),
        ("provider.json.gz", lambda _: b"plain text", "is damaged"),
        ("compressed/_row.w0", lambda _: b"\0" + struct.pack("<I", len(BOMB)) + BOMB, "is damaged"),
        ("model.yaml", lambda x: x.replace(b"size: 33", b"size: 33000"), "does not hold"),
    ],
)
def test_a_bomb_or_a_broken_stream_is_refused(trained, tmp_path, name, change, message):
    path = rewritten(paddlish.load(trained[0]), tmp_path, lambda x: x | {name: change(x.get(name))})
    with pytest.raises(ModelFileError, match=message):
        paddlish.load(path)


def test_a_quantized_bomb_is_refused(trained, tmp_path):
    model, bomb = paddlish.load(trained[0], quantize=True), {"quantized-deflated/_row.w0": BOMB}
    with pytest.raises(ModelFileError, match="does not hold"):
        paddlish.load(rewritten(model, tmp_path, lambda members: members | bomb))


def test_a_table_that_outgrows_the_memory_is_refused(trained, tmp_path, monkeypatch):
    paddlish.load(trained[0]).save(tmp_path / "model.zip")
    monkeypatch.setattr(archive, "available_memory", lambda: 1 << 20)
    with pytest.raises(ResourceError, match=r"'_row.w0' needs 5"):
        paddlish.load(tmp_path / "model.zip")


@pytest.mark.parametrize(
    ("name_of", "members", "version"),
    [
        (lambda i: f"c{i}", {"labels.json"}, 1),
        (lambda i: "x" * 100_000, {"labels.json"}, 1),
        (lambda i: " ".join(map(str, range(i, 20_000))), {"labels.json.gz"}, 2),
    ],
    ids=["short", "too repetitive", "long"],
)
def test_a_long_text_is_gzipped_and_the_format_says_so(tmp_path, name_of, members, version):
    (tmp_path / "config.yaml").write_text(ONE_BIAS)
    write_parameter(tmp_path / "_out.wbias", [1, 2])
    model = paddlish.load(
        tmp_path, config=tmp_path / "config.yaml", input_types={"x": "dense_vector"}
    )
    names = {"out": [name_of(0), name_of(1)]}
    with (tmp_path / "model.zip").open("wb") as file:
        replace(model.saved, names=names).merge(file)
    with zipfile.ZipFile(tmp_path / "model.zip") as merged:
        assert members < set(merged.namelist())
        assert merged.read("model.yaml").startswith(b"format: %d\n" % version)
    model = paddlish.load(tmp_path / "model.zip")
    assert model.saved.names == names
    model.save(tmp_path / "model.zip")  # It is recognised, and so may be replaced.


def test_int8_is_close_and_the_same_in_any_batch_file_or_thread_count(trained, tmp_path):
    path, table = trained
    exact, model = values_of(paddlish.load(path), table), paddlish.load(path, quantize=True)
    rounded = values_of(model, table)
    assert 0 < abs(rounded - exact).max() < 0.05 * exact.std()
    first = {name: column[:1] for name, column in table.items()}
    assert values_of(model, first) == pytest.approx(rounded[:1], abs=1e-6)

    run_command(tmp_path, "merge_model", f"--model={path}", "--output=small.zip", "--quantize")
    assert (tmp_path / "small.zip").stat().st_size < 300 * 33 + 73 * 64 + 20_000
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
