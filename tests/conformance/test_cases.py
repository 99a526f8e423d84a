"""Small runs recorded from PaddlePaddle 0.10.0, replayed through the command. See README.md."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from paddlish.runtime.options import Tuning
from tests.command import NUMBER, logged_metrics, read_parameter, run_command, write_parameter

HERE = Path(__file__).parent
CASES = sorted(HERE.glob("cases/*/*.json"))
UPDATE_TOLERANCE = 2e-3  # Of the largest change that training made to the parameter.

# The cases are too small for the engine to choose threads or lazy rows by itself.
ENGINES = {
    "default": ([], Tuning()),
    "forced": (["--trainer_count=3"], Tuning(always_split=True, always_lazy=True)),
    "unrewritten": (["--trainer_count=1"], Tuning(rewrites=False)),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_case(path, engine, tmp_path):
    replay(path, tmp_path, run_command, *ENGINES[engine])


def replay(path, tmp_path, command, engine_flags, tuning):
    case = json.loads(path.read_text())
    expected = case["expected"]
    write_project(path.with_suffix(".py"), case, tmp_path)

    def run(*flags):
        args = "train", "--config=config.py", *flags, *engine_flags
        return command(tmp_path, *args, tuning=tuning)

    model = "init"
    if passes := case.get("passes", 2):
        flags = f"--num_passes={passes}", "--init_model_path=init", "--save_dir=out"
        compare_log(run(*flags, *case.get("flags", [])), expected["log"])
        model = f"out/pass-{passes - 1:05d}"
    for name, values in expected.get("parameters", {}).items():
        compare_parameter(tmp_path / model / name, values, case["init"][name])

    if case.get("predict"):
        flags = "--job=test", "--config_args=is_predict=1", "--predict_output_dir=."
        run(*flags, f"--init_model_path={model}", *case.get("predict_flags", []))
    for name, text in expected.get("outputs", {}).items():
        compare_text((tmp_path / name).read_text(), text)


def write_project(config, case, folder):
    """Write the case into `folder` as a user's project."""
    shutil.copyfile(config, folder / "config.py")
    shutil.copyfile(HERE / "case_provider.py", folder / "case_provider.py")
    (folder / "inputs.json").write_text(json.dumps(case.get("inputs", [])))
    for part in {"train", "test"} & set(case):
        (folder / f"{part}.json").write_text(json.dumps(case[part]))
        (folder / f"{part}.list").write_text(f"{part}.json\n")
    for name, text in case.get("files", {}).items():
        (folder / name).write_text(text)
    (folder / "init").mkdir()
    for name, values in case.get("init", {}).items():
        write_parameter(folder / "init" / name, values)


def close_to(expected):
    return pytest.approx(expected, rel=5e-4, abs=2e-5)


def compare_log(log, expected):
    lines = logged_metrics(log)
    assert len(lines) == len(expected), log
    for line, wanted in zip(lines, expected, strict=True):
        assert {name: line.get(name) for name in wanted} == close_to(wanted), log


def compare_parameter(path, expected, initial):
    moved = np.abs(np.subtract(expected, initial)).max()
    allowed = UPDATE_TOLERANCE * moved + 2e-6
    found = read_parameter(path)
    np.testing.assert_allclose(found, expected, rtol=0, atol=allowed, err_msg=path.name)


def compare_text(text, expected):
    assert NUMBER.sub("#", text) == NUMBER.sub("#", expected)
    assert numbers(text) == close_to(numbers(expected))


def numbers(text):
    return [float(number) for number in NUMBER.findall(text)]
