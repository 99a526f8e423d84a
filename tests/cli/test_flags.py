import math
import re
from dataclasses import fields
from pathlib import Path

import pytest

import paddlish
from paddlish import __version__
from paddlish.cli.train import train
from paddlish.errors import OptionError
from paddlish.training.options import FLAGS, JobOptions
from tests.command import run_command


def parse(*args):
    return train.make_context("train", list(args)).params


@pytest.mark.parametrize(
    "args",
    [
        ["--num_passes=3"],
        ["--num_passes", "3"],
        ["-num_passes=3"],
        ["-num-passes", "3"],
        ["--num_passes=9", "--num_passes=3"],
    ],
)
def test_spellings_of_a_value(args):
    assert parse(*args)["num_passes"] == 3


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--save_only_one", True),
        ("-save_only_one=T", True),
        ("--save_only_one=yes", True),
        ("--save_only_one=1", True),
        ("--nosave_only_one", False),
        ("--no-save-only-one", False),
        ("--save_only_one=False", False),
        ("--save_only_one=n", False),
    ],
)
def test_spellings_of_a_boolean(flag, value):
    assert parse(f"--save_only_one={not value}", flag)["save_only_one"] is value


def test_values_keep_their_dashes_and_equals_signs():
    flags = parse("--config_args=a-b=c=d", "--test_pass", "-1")
    assert (flags["config_args"], flags["test_pass"]) == ("a-b=c=d", -1)


def test_flagfile_as_windows_saves_it(tmp_path):
    path = tmp_path / "flags"
    path.write_bytes(b"\xef\xbb\xbf--seed=5\r\n\r\n# a note\r\n--log_period=7 \r\n--config=a b\r\n")
    flags = parse("--seed=4", f"--flagfile={path}", "--log_period=8")
    assert (flags["seed"], flags["log_period"], flags["config"]) == (5, 8, "a b")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("--num_pases=1", "unknown command line flag 'num_pases'; did you mean --num_passes?"),
        ("--nonum_passes", "unknown command line flag 'nonum_passes'"),
        ("--use_gpu false", "unexpected word 'false'"),
        ("--use_gpu=", "needs true or false"),
        ("--save_dir", "--save_dir needs a value"),
        ("--save_dir --seed=2", "--save_dir needs a value"),
        ("--save_dir=", "must name a folder"),
        ("--seed=x", "'x' is not a valid integer"),
        ("--job=predict", "'predict' is not one of"),
        ("--log_period=0", "--log_period must be at least 1"),
        ("--saving_period=0", "--saving_period must be at least 1"),
        ("--trainer_count=100000", "--trainer_count must be at most"),
        ("--save_model_secs=nan", "--save_model_secs must be at least 0"),
        ("--resume --start_pass=2", "cannot have a --start_pass"),
        ("--save_only_one --max_to_keep=3", "at odds with --max_to_keep=3"),
        ("--metric=auc", "has no 'auc'; it has cost, classification_error_evaluator"),
        ("--checkgrad_eps=nan", "between 0 and 1"),
        ("--average_test_period=150", "multiple of --log_period"),
        ("--predict_output_dir=.", "needs --job=test"),
        ("--config_args=is_predict", "key=value"),
        ("--gpu_memory_fraction=0", "above 0 and at most 1"),
        ("--feat_file=x", "--feat_file is not supported"),
        ("--flagfile=absent", "cannot read the flag file absent"),
        ("--flagfile=loop", "includes itself"),
        ("--config=", "name a config"),
    ],
)
def test_wrong_command_line(project, args, message):
    project.write("loop", "--flagfile=loop")
    assert message in project.run(*args.split(), status=2)
    assert not (project.folder / "out").exists()


def test_flags_without_effect_share_one_notice(project):
    log = project.run("--use_gpu=false", "--port=1", "--logtostderr", "-v", "2", "--feed_data")
    (notice,) = [line for line in log.splitlines() if "no effect" in line]
    assert sorted(notice.split(": ")[1].split()) == [
        "--feed_data",
        "--logtostderr",
        "--port",
        "--v",
    ]
    assert "no effect" not in project.run("--use_gpu=false", "--local=1")


def test_every_option_is_a_flag():
    assert {field.name for field in fields(JobOptions)} == {*FLAGS, "tuning"}


def documented_flags():
    """The default and the meaning of each flag, from the table in the manual."""
    manual = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text()
    table = manual.split("\n## Flags\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `--(\w+)` \|(.*?)\|(.*)\|$", table, re.MULTILINE)
    return {name: (default.strip(" `"), meaning) for name, default, meaning in rows}


def test_the_manual_lists_the_flags_that_help_shows():
    shown = {x.opts[0] for x in train.params if not x.hidden} - {"--flagfile", "--version"}
    assert {f"--{name}" for name in documented_flags()} == shown


@pytest.mark.parametrize("flag", FLAGS.values(), ids=FLAGS)
def test_the_manual_has_the_default_and_the_choices(flag):
    default, meaning = documented_flags()[flag.name]
    if flag.default in (None, "", -1, ()):  # Help shows none either, so the manual may use words.
        assert default == "" or default[0].isupper()
    else:
        assert parse(f"--{flag.name}={default}")[flag.name] == flag.default
    assert [x for x in flag.choices if x != default and f"`{x}`" not in meaning] == []


@pytest.mark.parametrize("flag", FLAGS.values(), ids=FLAGS)
def test_python_and_the_command_refuse_what_the_declaration_rules_out(tmp_path, flag):
    beyond = [x for x in (flag.min - 1, flag.max + 1) if math.isfinite(x)]
    for value in [*beyond, *["neither"] * bool(flag.choices)]:
        assert f"--{flag.name}" in run_command(
            tmp_path, "train", f"--{flag.name}={value}", status=2
        )
        with pytest.raises(OptionError, match=f"--{flag.name} (must be at|is one of)"):
            paddlish.train("config.py", **{flag.name: value})
    if flag.name not in ("config", "config_args"):
        with pytest.raises(OptionError, match=f"--{flag.name} (takes a value|is one of)"):
            paddlish.train("config.py", **{flag.name: object()})
    for job in set(FLAGS["job"].choices) - set(flag.jobs):
        assert not JobOptions(job=job).uses(flag.name)
        with pytest.raises(OptionError, match=f"--{flag.name} needs --job={flag.jobs[0]}"):
            paddlish.train("config.py", job=job, **{flag.name: flag.default})


@pytest.mark.parametrize("args", [["version"], ["--version"], ["train", "-version"]])
def test_version(tmp_path, args):
    assert run_command(tmp_path, *args).startswith(f"paddlish {__version__}")


@pytest.mark.parametrize("args", [["-h"], ["train", "-help"], ["version", "--help"]])
def test_help_has_examples(tmp_path, args):
    assert "Example" in run_command(tmp_path, *args)
