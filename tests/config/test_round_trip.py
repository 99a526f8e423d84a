"""Every recorded case, written as YAML, is the same model and trains to the same bytes."""

import json

import pytest

from paddlish.config.description import describe, parse_description
from paddlish.config.loading import load_config
from paddlish.trainer import PyDataProvider2
from tests.command import run_command
from tests.conformance.test_cases import CASES, write_project


def results(folder, config, case, args):
    """The parameters after a pass from random values, or else the predictions."""
    if args:
        flags = "--job=test", "--predict_output_dir=.", "--init_model_path=init"
        flags += f"--config_args={args}", *case.get("predict_flags", [])
        files = [folder / name for name in case["expected"]["outputs"]]
    else:
        flags = "--num_passes=1", f"--save_dir={config}.out", *case.get("flags", [])
        names = [*case["init"], "model.yaml"]
        files = [folder / f"{config}.out/pass-00000" / name for name in names]
    run_command(folder, "train", f"--config={config}", *flags)
    found = [file.read_bytes() for file in files]
    for file in files:
        file.unlink()
    return found


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_dumped_case_gives_the_same_bytes(path, tmp_path):
    case = json.loads(path.read_text())
    write_project(path.with_suffix(".py"), case, tmp_path)
    args = "" if case.get("passes", 2) else "is_predict=1"
    given = [x.partition("=")[2] for x in case.get("flags", []) if "config_args" in x]
    text = run_command(tmp_path, "dump_config", "config.py", ",".join([args, *given]))
    (tmp_path / "config.yaml").write_text(text)

    assert run_command(tmp_path, "dump_config", "config.yaml") == text
    expected = results(tmp_path, "config.py", case, args)
    assert expected
    assert results(tmp_path, "config.yaml", case, args) == expected


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_case_can_be_described(path):
    case = json.loads(path.read_text())
    model = load_config(path.with_suffix(".py"), presets={"is_predict": "1"}).model
    types = {name: PyDataProvider2.dense_vector(3) for name in model.inputs}

    read, read_types = parse_description(describe(model, types), "model.yaml")

    assert list(read_types.items()) == list(types.items())
    assert str(read.layers) == str(model.layers)
    assert set(read.parameters) <= set(case["init"])
