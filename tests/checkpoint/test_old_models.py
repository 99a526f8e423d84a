"""What paddlish 0.1.0 saved, for each built-in task and provider, predicts the same and resumes.

scripts/save_old_models.py made the archive, and says what it holds. Never make it again with a
later version. The tolerances allow for a processor that rounds differently.
"""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import paddlish
from tests.command import read_parameter, run_command, working_in

ARCHIVE = Path(__file__).with_name("format_1") / "0.1.0.tar.xz"
with tarfile.open(ARCHIVE) as _archive:
    TASKS = [name for name in _archive.getnames() if "/" not in name]

OWN_LAYER = """\
from paddlish.extend import LayerBuilder, fn

def twice_layer(input):
    return LayerBuilder("twice_layer", None, input).finish(input.size, lambda x: fn.add(x, x))
"""


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(params=TASKS)
def old(request, unpacked, tmp_path):
    folder = shutil.copytree(unpacked / request.param, tmp_path / "old", symlinks=True)
    if request.param == "own_layer":  # The classes that it is built from have moved.
        (folder / "mine.py").write_text(OWN_LAYER)
    return folder


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def approximately(value):
    if isinstance(value, dict):
        return {key: approximately(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(approximately, value))
    return pytest.approx(value, rel=1e-5, abs=1e-6) if isinstance(value, float) else value


def test_folders_and_merged_files_predict_the_same(old):
    release = expected(old)
    for model in release["models"]:
        for call in release["predictions"]:
            printed = run_command(old, "predict", "--json", *model, *call["args"])
            assert list(map(json.loads, printed.splitlines())) == approximately(call["results"])


@pytest.mark.parametrize("position", ["batch", "the end"])
def test_checkpoints_resume_into_the_releases_own_run(old, position, caplog):
    release = expected(old)
    if position == "batch":
        shutil.rmtree(old / "saved/pass-00000")
    config = next(old.glob("config.*")).name
    with working_in(old), caplog.at_level("INFO", "paddlish"):
        result = paddlish.train(config, save_dir="saved", num_passes=release["passes"], resume=True)

    assert f"with its training state, after {position} " in caplog.text
    assert "Changed since that checkpoint" not in caplog.text
    tests = release["tests"][position == "the end" :]
    assert [x.cost for x in result.tests] == approximately([x["cost"] for x in tests])
    for file in (old / "final").iterdir():
        found = read_parameter(old / "saved/latest" / file.name)
        np.testing.assert_allclose(found, read_parameter(file), atol=1e-5, err_msg=file.name)


@pytest.mark.parametrize("old", ["recurrent_group"], indirect=True)
@pytest.mark.parametrize(
    ("before", "after", "layer"),
    [("0.2)", "0.3)", "__dropout_0__"), ("AvgPooling", "MaxPooling", "__seq_pooling_0__")],
)
def test_a_changed_argument_is_refused(old, before, after, layer):
    config = old / "config.py"
    config.write_text(config.read_text().replace(before, after))
    log = run_command(old, "train", "--config=config.py", "--save_dir=saved", "--resume", status=1)
    assert f"differs:\n  layer '{layer}' computes something else\nUndo" in log
