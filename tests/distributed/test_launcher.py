"""What `paddlish cluster` asks of mpiexec. A script stands in for it, so no host is contacted."""

import json
import sys

import pytest

from tests.command import run_command

STAND_IN = """\
import json, os, signal, sys, time
if sys.argv[1:] == ["--version"]:
    sys.exit(print(os.environ.get("BRAND", "HYDRA")))
words = sys.argv[1:]
call = words, open(words[1]).read(), os.environ.get("HYDRA_LAUNCHER_EXTRA_ARGS")
with open("calls", "a") as file:
    print(json.dumps(call), file=file)
plan = os.environ.get("PLAN", "0").split()[len(open("calls").readlines()) - 1]
if plan == "stopped":
    stops = signal.SIGTERM, signal.SIGUSR2
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)
    time.sleep(0.5)  # For the parent to know that this has started.
    os.kill(os.getppid(), signal.SIGTERM)
    with open("signal", "w") as file:
        sys.exit(file.write(signal.sigwait(stops).name))
sys.exit(int(plan))
"""
JOB = "--", "train", "--config=config.py", "--save_dir=out", "--num_passes=1"


@pytest.fixture
def launch(project):
    project.write("mpiexec", f"#!{sys.executable}\n{STAND_IN}")
    (project.folder / "mpiexec").chmod(0o755)

    def launch(*words, status=0):
        log = run_command(
            project.folder, "cluster", "--mpiexec=./mpiexec -v", *words, status=status
        )
        calls = project.folder / "calls"
        return log, list(map(json.loads, calls.read_text().splitlines())) if calls.exists() else []

    return launch


def test_hosts_become_a_host_file(launch):
    _, [(words, hosts, ssh)] = launch("--hosts=a, me@b:3,a", "--ranks_per_host=2", *JOB)
    assert hosts == "a:4\nb:3 user=me\n"
    assert words[2:] == [
        "-v",
        "-n",
        "7",
        sys.executable,
        "-P",
        "-m",
        "paddlish",
        *JOB[1:],
        "--local=false",
    ]
    assert ssh is None


def test_paddles_conf_is_read_by_default(launch, project):
    project.write("conf.py", "HOSTS = ['root@a:2222', 'root@b:2222']\nPADDLE_PORT = 7164\n")
    log, [(_, hosts, ssh)] = launch(*JOB)
    assert (hosts, ssh) == ("a:1 user=root\nb:1 user=root\n", "-p 2222")
    assert "no effect with MPI: PADDLE_PORT" in log


def test_open_mpi_has_its_own_spelling(launch, monkeypatch):
    monkeypatch.setenv("BRAND", "mpiexec (Open MPI) 5.0.8")
    _, [(words, hosts, _)] = launch("--hosts=me@a:2", *JOB)
    assert hosts == "me@a slots=2\n"
    assert [words[0], *words[2:4]] == ["--hostfile", "--bind-to", "none"]


@pytest.mark.parametrize(
    "host", ["first.last@a", "first.last@10.0.0.1", "_me@a.test", "me@_a.test", "007", "port"]
)
def test_a_host_that_open_mpi_would_misread_is_refused(host, launch, monkeypatch):
    monkeypatch.setenv("BRAND", "Open MPI")
    log, calls = launch(f"--hosts=b,{host}", *JOB, status=2)
    assert f"would misread the host {host}. In ~/.ssh/config" in log
    assert not calls


def test_hosts_that_the_launcher_reads_rightly_are_passed_on(launch, monkeypatch):
    monkeypatch.setenv("PLAN", "0 0")
    _, [(_, lines, _)] = launch("--hosts=first.last@a", *JOB)
    assert lines == "a:1 user=first.last\n"
    monkeypatch.setenv("BRAND", "Open MPI")
    hosts = "me-2@a_1.test", "_me@b", "me@port", "me@10.0.0.1", "70"
    _, [_, (_, lines, _)] = launch(f"--hosts={','.join(hosts)}", *JOB)
    assert lines == "".join(f"{host} slots=1\n" for host in hosts)


@pytest.mark.parametrize(("brand", "passed"), [("HYDRA", "SIGTERM"), ("Open MPI", "SIGUSR2")])
def test_a_stop_is_forwarded_so_that_ranks_can_save(brand, passed, launch, project, monkeypatch):
    monkeypatch.setenv("BRAND", brand)
    monkeypatch.setenv("PLAN", "stopped")
    launch("--hosts=a", *JOB, status=143)
    assert (project.folder / "signal").read_text() == passed


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (JOB, "name the hosts"),
        (("--hosts=a",), "end with the job"),
        (("--hosts=a", "--conf=c.py", *JOB), "either --hosts or --conf"),
        (("--hosts=a,,b", *JOB), "[USER@]HOST[:RANKS]; got ''"),
        (("--hosts=a:2222", *JOB), "a:2222 asks for 2222 ranks"),
        (("--hosts=-x", *JOB), "[USER@]HOST[:RANKS]; got '-x'"),
        (("--hosts=a", *JOB, "--local"), "cannot have --local=true"),
        (("--hosts=a", *JOB, "--num_pases=2"), "did you mean --num_passes?"),
        (("--hosts=a", *JOB, "--job=checkgrad"), "runs on one machine"),
        (("--hosts=a", *JOB, "--trainer_id=1"), "leave out --trainer_id"),
    ],
)
def test_a_wrong_command_line_starts_nothing(words, message, launch):
    log, calls = launch(*words, status=2)
    assert message in log
    assert not calls


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("HOSTS = 'a'", "needs HOSTS to be a list"),
        ("HOSTS = ['a b']", "got 'a b'"),
        ("HOSTS = ['a:22', 'b:23']", "several SSH ports"),
        ("HOSTS = [a]", "NameError"),
    ],
)
def test_a_bad_conf_is_named(text, message, launch, project):
    project.write("conf.py", text)
    log, _ = launch(*JOB, status=1)
    assert log.startswith("Error: conf.py: ")
    assert message in log


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("paddlish.distributed.mpiexec._MAX_BACKOFF_SECONDS", 0)


@pytest.mark.parametrize(("plan", "status"), [("9 9 9", 9), ("9 0", 0), ("2", 2), ("143", 143)])
@pytest.mark.usefixtures("no_backoff")
def test_restarts_end_with_success_a_stop_or_the_limit(plan, status, launch, monkeypatch):
    monkeypatch.setenv("PLAN", plan)
    _, calls = launch("--hosts=a", "--max_restarts=2", *JOB, status=status)
    assert len(calls) == len(plan.split())


@pytest.mark.usefixtures("no_backoff")
def test_every_attempt_of_a_job_has_its_id_and_no_other_job_has(launch, monkeypatch):
    monkeypatch.setenv("PLAN", "9 0 0")
    for _ in range(2):
        _, calls = launch("--hosts=a", "--max_restarts=1", *JOB)
    first, again, other = (words[-1] for words, _, _ in calls)
    assert first.startswith("--run_id=")
    assert first == again != other
