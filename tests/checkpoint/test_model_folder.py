import json
import shutil
import zlib
from statistics import NormalDist

import numpy as np
import pytest

from paddlish.checkpoint import model_folder
from paddlish.checkpoint.initial_values import initialise
from paddlish.checkpoint.shards import Shard
from paddlish.graph.model import Parameter
from tests.command import HEADER, read_parameter, write_parameter
from tests.scratch_project import CONFIG, PARAMETERS

FROZEN = "--init_model_path=out/pass-00000", "--config_args=rate=0", "--save_dir=next"


def test_contents_of_a_saved_model(project):
    project.run("--num_passes=2")
    folder = project.folder / "out/pass-00001"
    own = ["checkpoint.json", "config.py", "done", "model.yaml", "path.txt", "state.bin"]
    assert project.listing(folder) == [*PARAMETERS, *own]
    assert (folder / "path.txt").read_text() == "config.py"
    assert folder.stat().st_mode == folder.parent.stat().st_mode

    manifest = json.loads((folder / "checkpoint.json").read_text())
    assert manifest["format"] == 1
    assert manifest["position"].items() >= {"batches_done": 12, "samples_done": 44}.items()
    assert manifest["files"] == {
        name: {"size": len(content), "crc32": zlib.crc32(content)}
        for name, content in project.files(folder).items()
    }


def test_config_inside_the_folder_being_replaced_survives(project):
    project.run()
    project.run("--config=", "--init_model_path=out/pass-00000")
    assert (project.folder / "out/pass-00000/config.py").read_text() == CONFIG


@pytest.mark.parametrize("name", ["../escape", "/escape", "..", "done", "state.bin", "x" * 300])
def test_parameter_name_must_be_a_file_name(project, name):
    project.edit("config.py", "act=", f"param_attr=ParamAttr(name={name!r}), act=")
    assert "cannot be a file name" in project.run(status=1)
    assert not (project.folder / "out").exists()


def test_missing_parameter_strategies(project):
    project.run()
    (project.folder / "out/pass-00000/_out.w0").unlink()
    assert "no file for parameter '_out.w0'" in project.run(*FROZEN, status=1)
    for strategy, nonzero in [("zero", 0), ("rand", 6)]:
        project.run(*FROZEN, f"--load_missing_parameter_strategy={strategy}")
        weight, bias = (read_parameter(project.folder / "next/pass-00000" / x) for x in PARAMETERS)
        assert np.count_nonzero(weight) == nonzero
        assert list(bias) == list(read_parameter(project.folder / "out/pass-00000/_out.wbias"))


def test_save_dir_given_for_a_model_gets_a_hint(project):
    project.run()
    assert "such as out/best" in project.run("--init_model_path=out", status=1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a parameter file"),
        (b"some text that is long enough", "not a parameter file"),
        (HEADER.pack(0, 4, 8) + bytes(32), "holds 8 values, but the config's parameter has 6"),
        (HEADER.pack(0, 4, 6) + bytes(23), "is damaged"),
        (HEADER.pack(0, 4, 6) + b"\xff" * 24, "not finite"),
    ],
)
def test_bad_parameter_file(project, content, message):
    project.run()
    (project.folder / "out/pass-00000/checkpoint.json").unlink()  # As Paddle would have saved it.
    (project.folder / "out/pass-00000/_out.w0").write_bytes(content)
    log = project.run(*FROZEN, "--load_missing_parameter_strategy=rand", status=1)
    assert "Error: out/pass-00000/_out.w0 " in log
    assert message in log


def test_parameter_replaced_on_purpose_loads_once_the_manifest_is_gone(project):
    project.run()
    write_parameter(project.folder / "out/pass-00000/_out.w0", range(6))
    assert "delete out/pass-00000/checkpoint.json" in project.run(*FROZEN, status=1)
    (project.folder / "out/pass-00000/checkpoint.json").unlink()
    project.run(*FROZEN)
    assert project.values("next/pass-00000")[:6] == list(range(6))


def test_reader_follows_a_link_that_moves_on_while_it_reads(project, monkeypatch):
    project.run("--num_passes=2")
    out, read = project.folder / "out", model_folder.read_parameter

    def point_at(name):
        (out / "latest").unlink()
        (out / "latest").symlink_to(name)

    def read_and_lose_the_folder(path, *rest):
        read(path, *rest)
        if path.parent.name == "pass-00000":
            point_at("pass-00001")
            shutil.rmtree(out / "pass-00000")

    point_at("pass-00000")
    monkeypatch.setattr(model_folder, "read_parameter", read_and_lose_the_folder)
    project.run(*FROZEN, "--init_model_path=out/latest", "--load_missing_parameter_strategy=zero")
    assert project.values("next/pass-00000") == project.values("out/pass-00001")


def initial(name="w", seed=1, dtype=np.float32, **attributes):
    out = np.empty((1000, 100), dtype)
    initialise(Parameter(name, out.shape, **attributes), seed, out)
    return out


def test_initial_distributions():
    normal = initial(mean=2, spread=0.5)
    assert (normal.mean(), normal.std()) == pytest.approx((2, 0.5), abs=0.01)
    uniform = initial(mean=2, spread=0.5, uniform=True)
    assert (uniform.min(), uniform.mean(), uniform.max()) == pytest.approx((1.5, 2, 2.5), abs=0.01)
    assert (initial(mean=3) == 3).all()


def large(seed=1, dtype=np.float32, **attributes):
    out = np.empty((42_001, 100), dtype)
    initialise(Parameter("w", out.shape, **attributes), seed, out)
    return out


def test_a_large_parameter_has_the_same_distributions():
    normal = (large(mean=2, spread=0.5).ravel() - 2) / 0.5
    shares = [0.0001, 0.01, 0.2, 0.5, 0.7, 0.9999]
    assert np.quantile(normal, shares) == pytest.approx(
        list(map(NormalDist().inv_cdf, shares)), abs=0.03
    )
    for lag in (1, 16, 100, 1 << 16):
        assert abs(np.corrcoef(normal[lag:], normal[:-lag])[0, 1]) < 0.002
    uniform = large(mean=2, spread=0.5, uniform=True)
    assert np.quantile(uniform, [0, 0.3, 1]) == pytest.approx([1.5, 1.8, 2.5], abs=0.001)


def test_a_large_parameter_follows_its_seed_but_not_its_precision_or_shards():
    values = large(spread=1)
    assert np.array_equal(values, large(spread=1, dtype=np.float64))
    assert (values != large(spread=1, seed=2)).mean() > 0.999
    shard = Shard(np.empty_like(values[1::3]), len(values), rank=1, world_size=3)
    initialise(Parameter("w", values.shape, spread=1), 1, shard, threads=3)
    assert np.array_equal(shard.local, values[1::3])


def test_initial_values_follow_seed_and_name_but_not_precision():
    values = initial(spread=1)
    assert np.array_equal(values, initial(spread=1, dtype=np.float64))
    assert not np.array_equal(values, initial(spread=1, seed=2))
    assert not np.array_equal(values, initial(spread=1, name="v"))
