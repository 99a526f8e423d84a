"""The commands and the code of the tutorial, and of the pages that carry on from it."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from click.testing import CliRunner

import paddlish
from paddlish.cli.main import main
from tests.command import NUMBER, working_in, write_parameter
from tests.scratch_project import Project
from tests.server import running_server

DOCS = Path(__file__).parents[2] / "docs"
GENERATOR = """\
from paddle.trainer_config_helpers import *

settings(batch_size=1)

def step(x, last):
    return mixed_layer(input=identity_projection(last), act=SoftmaxActivation())

assert get_config_arg("is_generating", bool, False)
given = [StaticInput(data_layer("x", 3)), GeneratedInput(2, "table", 2)]
outputs(beam_search(step, given, bos_id=0, eos_id=1, beam_size=2))
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def run(line, folder):
    """What a pipeline prints. paddlish runs in this process, and anything else in a shell."""
    printed = ""
    for command in line.split(" | "):
        program, *args = shlex.split(command)
        if program == "paddlish":
            with working_in(folder):
                result = CliRunner().invoke(main, args, input=printed, catch_exceptions=False)
            assert result.exit_code == 0, result.output
            printed = result.stdout
        else:
            printed = subprocess.check_output(command, shell=True, cwd=folder, text=True)
    return printed


def post(line, port):
    """What that curl command prints, on a machine that may have no curl."""
    *_, url, _, body = shlex.split(line)
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST", url.removeprefix("localhost:8000"), body)
        return connection.getresponse().read().decode() + "\n"


def follow(page, folder):
    """Returns the folder that the page ends in."""
    with ExitStack() as servers:
        return _follow(page, folder, servers)


def _follow(page, folder, servers):
    port = None
    for step in re.split(r"(?m)^\$ ", "".join(blocks(page, "console")))[1:]:
        line, _, shown = step.partition("\n")
        if line.startswith("cd "):
            folder /= line.removeprefix("cd ")
            continue
        if line.startswith("paddlish serve "):
            port = servers.enter_context(running_server(folder, *shlex.split(line)[2:-1])).port
            continue
        printed = post(line, port) if line.startswith("curl ") else run(line, folder)
        if shown:
            assert NUMBER.sub("#", printed) == NUMBER.sub("#", shown), printed
            assert numbers(printed) == pytest.approx(numbers(shown), abs=1e-3), printed
    return folder


def numbers(text):
    return list(map(float, NUMBER.findall(text)))


@pytest.fixture(scope="module")
def tickets(tmp_path_factory):
    return follow("tutorial.md", tmp_path_factory.mktemp("tutorial"))


def test_the_first_model(tmp_path):
    for code in blocks("first-model.md", "python"):
        (tmp_path / re.match(r"# (\S+)", code)[1]).write_text(code)
    follow("first-model.md", tmp_path)
    last_test = json.loads((tmp_path / "output/metrics.jsonl").read_text().splitlines()[-1])
    assert last_test["figures"] == {"classification_error_evaluator": pytest.approx(0.02, abs=0.01)}


def test_the_readme(tickets):
    commands = blocks("../README.md", "sh")[1]
    folder = tickets.parent / "readme"
    folder.mkdir()
    shutil.copy(tickets.parent / "tickets.tsv", folder)
    init, cd, train, predict = commands.splitlines()
    run(init, folder)
    folder /= cd.removeprefix("cd ")
    run(train, folder)
    assert run(predict, folder).split()[0] == "billing"


def test_the_page_on_prediction(tickets):
    Project(tickets).run()
    (tickets / "config.py").rename(tickets / "trainer_config.py")
    paddles = shutil.ignore_patterns("model.yaml", "checkpoint.json", "state.bin")
    shutil.copytree(tickets / "out/latest", tickets / "old/pass-00009", ignore=paddles)
    shutil.copytree(tickets / "out/latest", tickets / "seq2seq/best")
    write_parameter(tickets / "seq2seq/best/table", [0, 1, 0, 1])
    (tickets / "seq2seq.py").write_text(GENERATOR)
    (tickets / "in.jsonl").write_text('{"x": [1, 2, 3]}\n')
    follow("prediction.md", tickets)


def test_the_page_on_evaluation(tickets):
    follow("evaluation.md", tickets)
    (code,) = blocks("evaluation.md", "python")
    with working_in(tickets):
        exec(code, {})
    assert "Confusion matrix" in (tickets / "report.html").read_text()


def test_the_page_on_tuning(tickets):
    follow("tuning.md", tickets)
    assert (tickets / "search.html").read_text().count('<tr class="trial">') == 6


def test_the_page_on_estimators(tmp_path, capsys):
    (code,) = blocks("scikit-learn.md", "python")
    with working_in(tmp_path):
        exec(code, {})
    assert float(capsys.readouterr().out) > 0.9


def test_a_notebook_shows_a_bar_and_a_short_result(tickets, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    result = paddlish.train(tickets / "config.yaml", save_dir=tmp_path, num_passes=2)
    assert "2/2" in capsys.readouterr().out
    parts = [line.strip().partition(":")[0] for line in repr(result).splitlines()]
    assert parts == ["Result of 2 pass(es)", "last pass", "last test", "best", "latest"]


def test_the_page_on_python(tickets, capsys):
    (code,) = blocks("python-api.md", "python")
    with working_in(tickets):
        exec(code, {})
    *_, last_event, error, answer = capsys.readouterr().out.splitlines()
    assert int(last_event.split()[1]) < 5  # The config has 6 passes.
    assert (error, answer.split()[0]) == ("0.0", "billing")
