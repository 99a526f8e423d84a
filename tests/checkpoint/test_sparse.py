"""The sparse form, and checkpoints that grow with the rows of a table that were touched."""

import json
import shutil
import struct
from functools import partial
from io import BytesIO

import numpy as np
import pytest

import paddlish
from paddlish.checkpoint import parameter_file, sparse
from paddlish.checkpoint.shards import Shard
from paddlish.errors import ModelFileError
from tests.command import read_parameter, run_command

ROWS, WIDTH, TOUCHED = 100_000, 8, 200
CONFIG = f"""\
data: {{train_list: data.csv, test_list: data.csv, module: paddlish, obj: table,
  args: {{slots: {{id: {{type: category, hash: {ROWS}}}, y: target}}}}}}
settings: {{batch_size: 10, num_passes: 2, learning_rate: 0.05, learning_method: adam,
  model_average: {{average_window: 0.5}}}}
layers:
  id: {{data: }}
  y: {{data: }}
  row: {{embedding: id, size: {WIDTH}, param_attr: {{initial_std: 0}}}}
  estimate: {{fc: row, size: 1, act: linear}}
  cost: {{mse_cost: estimate, label: y}}
outputs: cost
"""
PADDLES_CONFIG = f"""\
from paddle.trainer_config_helpers import *

define_py_data_sources2(["all"], None, "reader", "process")
settings(batch_size=2, learning_method=AdamOptimizer())
zeros = ParamAttr(initial_std=0)
row = embedding_layer(data_layer("id", {ROWS}), {WIDTH}, name="row", param_attr=zeros)
outputs(sum_cost(row))
"""
PADDLES_PROVIDER = f"""\
from paddle.trainer.PyDataProvider2 import *

@provider(input_types=[integer_value({ROWS})])
def process(settings, _):
    yield from (5, 70)
"""


def encoded(chunks, size, dtype):
    return b"".join(piece.tobytes() for piece in sparse.encode(chunks, size, np.dtype(dtype)))


def decoded(data, out):
    sparse.decode(partial(sparse.read_from, (file := BytesIO(data)).read), out, out.dtype)
    assert not file.read()
    return out


def patchy(dtype):
    """Blocks that are dense, sparse, empty and in runs, and a last one that ends in a group."""
    random = np.random.default_rng(0)
    density = np.repeat([0.9, 0.1, 0, 1, 0.3], 1 << 18)[: 7 * 150_001]
    density[3 << 18 : 4 << 18] = (random.random(1 << 15) < 0.2).repeat(8)
    values = random.integers(1, 100, len(density)) * (random.random(len(density)) < density)
    return values.astype(dtype).reshape(-1, 7)


def test_the_bytes_are_those_that_the_docs_specify():
    values = np.zeros(70, np.float32)
    values[[1, 8, 69]] = 1.5, -0.0, 3
    masks = bytes([0b01000000, 0b10000000, 0, 0, 0b00000100, 0, 0, 0])
    expected = b"\1" + bytes([0b10100000]) + masks + struct.pack("<3f", 1.5, -0.0, 3)
    assert encoded([values], 70, "<f4") == expected
    assert decoded(expected, np.ones(70, np.float32)).tobytes() == values.tobytes()
    assert encoded([np.float32([0, 2, 3])], 3, "<f4") == b"\0" + struct.pack("<3f", 0, 2, 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_any_chunks_give_the_same_bytes_and_any_shard_reads_them(dtype):
    values = patchy(dtype)
    data = encoded([values], values.size, dtype)
    assert encoded(np.array_split(values, 11), values.size, dtype) == data
    np.testing.assert_array_equal(decoded(data, np.ones_like(values)), values)
    shard = Shard(np.ones_like(values[1::3]), len(values), 1, 3)
    np.testing.assert_array_equal(decoded(data, shard).local, values[1::3])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda x: x[:-1], "ends too soon"),
        (lambda x: x[:16], "ends too soon"),
        (lambda x: x + b"\0", "goes on after"),
        (lambda x: x[:16] + b"\7" + x[17:], "no known kind"),
        (lambda x: x[:-4] + struct.pack("<f", np.nan), "not finite"),
    ],
)
def test_a_damaged_file_is_refused_without_a_checksum(tmp_path, damage, message):
    values = np.eye(50, dtype=np.float32)
    data = b"".join(map(bytes, parameter_file.parameter_bytes("w", values.size, [values], True)))
    (tmp_path / "w").write_bytes(damage(data))
    with pytest.raises(ModelFileError, match=message):
        parameter_file.read_parameter(tmp_path / "w", values)


def test_a_value_that_is_not_finite_is_not_saved():
    values = np.float32([0, 0, 0, np.inf])
    with pytest.raises(ModelFileError, match="no longer finite"):
        list(parameter_file.parameter_bytes("w", values.size, [values], True))


@pytest.fixture(scope="module")
def hashed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hashed")
    (folder / "config.yaml").write_text(CONFIG)
    (folder / "data.csv").write_text("id,y\n" + "".join(f"u{i},{i % 7}\n" for i in range(TOUCHED)))
    result = paddlish.train(
        folder / "config.yaml", save_dir=folder / "unbroken", saving_period_by_batches=15
    )
    return folder, result


def manifest(folder):
    return json.loads((folder / "checkpoint.json").read_text())


def test_a_hashed_tables_checkpoint_grows_with_its_touched_rows(hashed):
    folder = hashed[0] / "unbroken/latest"
    # The averaged values, the raw ones, two moments, and two sums in float64.
    touched_bytes, all_bytes = (rows * WIDTH * 32 for rows in (TOUCHED, ROWS))
    size = sum(x.stat().st_size for x in folder.iterdir())
    assert size < touched_bytes + all_bytes / 500
    assert manifest(folder)["format"] == 2
    table = paddlish.load(folder).saved.values["_row.w0"]
    assert TOUCHED - 5 < table.any(1).sum() <= TOUCHED  # A few ids may collide.


def test_it_predicts_what_its_test_scored(hashed):
    folder, result = hashed
    answers = paddlish.load(result.latest).predict(folder / "data.csv")
    errors = np.array([x["value"] for x in answers]) - np.arange(TOUCHED) % 7
    assert np.mean(errors**2) == pytest.approx(result.tests[-1].cost, rel=1e-5)


def test_it_resumes_to_the_same_bytes(hashed):
    folder = hashed[0]
    shutil.copytree(folder / "unbroken/pass-00001-001", folder / "resumed/pass-00001-001")
    log = run_command(folder, "train", "--config=config.yaml", "--save_dir=resumed", "--resume")
    assert "with its training state, after batch 15 of pass 1" in log
    for name in ("_row.w0", "_estimate.w0", "state.bin"):
        resumed, unbroken = (folder / run / "latest" / name for run in ("resumed", "unbroken"))
        assert resumed.read_bytes() == unbroken.read_bytes()


def test_a_changed_value_fails_its_checksum(hashed, tmp_path):
    shutil.copytree(hashed[0] / "unbroken/latest", tmp_path / "model")
    data = (path := tmp_path / "model/_row.w0").read_bytes()
    path.write_bytes(data[:-4] + bytes([data[-4] ^ 1]) + data[-3:])
    with pytest.raises(ModelFileError, match="its checksum is wrong"):
        paddlish.load(tmp_path / "model")


@pytest.mark.parametrize(("method", "version"), [("AdamOptimizer", 2), ("MomentumOptimizer", 1)])
def test_paddles_config_keeps_paddles_files(tmp_path, method, version):
    (tmp_path / "config.py").write_text(PADDLES_CONFIG.replace("AdamOptimizer", method))
    (tmp_path / "reader.py").write_text(PADDLES_PROVIDER)
    run_command(tmp_path, "train", "--config=config.py", "--save_dir=out", "--num_passes=1")
    table = read_parameter(tmp_path / "out/latest/_row.w0").reshape(ROWS, WIDTH)
    assert table.any(1).nonzero()[0].tolist() == [5, 70]
    assert (tmp_path / "out/latest/state.bin").stat().st_size < table.nbytes / 4
    assert manifest(tmp_path / "out/latest")["format"] == version
