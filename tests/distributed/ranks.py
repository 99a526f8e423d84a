"""Real MPI ranks for tests, which can reach nothing but each other.

MPICH's mpiexec listens on every interface, so it runs in a network namespace that has only a
loopback, and that ends with it. Where there can be none, `mpiexec.gforker` and shared memory stand
in, which open no network socket at all.

Run as a module, this is a rank that serves one command after another, as starting takes seconds.
"""

import functools
import json
import os
import re
import select
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from paddlish.runtime.options import Tuning
from tests.command import run_command

ROOT = Path(__file__).parents[2]
SEARCH_PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
ENVIRONMENT = os.environ | {
    "PATH": SEARCH_PATH,
    "PYTHONPATH": str(ROOT),
    "PYTHONHASHSEED": "random",
    "UCX_TLS": "self,sm",
    "MPIEXEC_TIMEOUT": "3600",
}
ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
LOG_LINE = re.compile(r"^I\d{8} |^\.", re.MULTILINE)
TIMEOUT = 240
"""Seconds, enough to compile kernels. Only a hang takes longer."""


@functools.cache
def can_isolate():
    command = [*ISOLATED, "true"]
    is_there = shutil.which("unshare", path=SEARCH_PATH)
    return bool(is_there) and not subprocess.run(command, env=ENVIRONMENT).returncode


def start(folder, *command, **options):
    """A process with only a loopback, and with both of its streams in `stdout`."""
    if not can_isolate():
        pytest.skip("needs a network namespace, to keep mpiexec off the network")
    return _popen(folder, [*ISOLATED, *command], **options)


def _popen(folder, command, env=None):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(
        command, cwd=folder, env=ENVIRONMENT | (env or {}), text=True, **streams
    )


def finish(process, seconds=TIMEOUT):
    """Its exit status, and all that it has yet to print."""
    try:
        output, _ = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        process.kill()  # The ranks end when their launcher is gone.
        raise
    return process.returncode, output


class Ranks:
    """They start when they are first needed, and again after a job that fails."""

    def __init__(self, count, folder):
        self._count, self._process = count, None
        self._pipes = [folder / "requests", folder / "answers"]
        for pipe in self._pipes:
            os.mkfifo(pipe)
        self._requests, self._answers = (os.open(pipe, os.O_RDWR) for pipe in self._pipes)

    def run(self, folder, *args, tuning=None, status=0):
        """Like `run_command`, with `--local=false`. Gives what rank 0 printed, or the error."""
        self._process = self._process or self._start()
        job = [str(folder), [*args, "--local=false"], asdict(tuning or Tuning())]
        os.write(self._requests, json.dumps(job).encode() + b"\n")
        printed = ""
        while True:
            watched = [self._answers, self._process.stdout]
            ready, _, _ = select.select(watched, [], [], TIMEOUT)
            if self._answers in ready:
                root, *others = self._answer()
                assert status == 0, root
                assert not any(LOG_LINE.search(printed) for printed in others)
                return root
            if not ready or not (text := os.read(self._process.stdout.fileno(), 1 << 16)):
                break
            printed += text.decode()
        process, self._process = self._process, None
        assert finish(process, 5)[0] == status, printed
        return printed

    def close(self):
        if self._process:
            os.write(self._requests, b"null\n")
            assert finish(self._process) == (0, "")
        os.close(self._requests)
        os.close(self._answers)

    def _answer(self):
        text = b""
        while not text.endswith(b"\n"):
            text += os.read(self._answers, 1 << 16)
        return json.loads(text)

    def _start(self):
        ranks = (
            "-n",
            str(self._count),
            sys.executable,
            "-m",
            "tests.distributed.ranks",
            *self._pipes,
        )
        if can_isolate() or not shutil.which("mpiexec.gforker", path=SEARCH_PATH):
            return start(ROOT, "mpiexec", *ranks)
        return _popen(ROOT, ["mpiexec.gforker", *ranks])


def serve(requests, answers):
    from paddlish.distributed.init import init_communicator

    comm = init_communicator()
    with open(requests) as jobs, open(answers, "w", buffering=1) as results:

        def next_job():
            return comm.all_gather(None if comm.rank else json.loads(jobs.readline() or "null"))[0]

        while job := next_job():
            folder, args, tuning = job
            if printed := comm.gather(run_command(folder, *args, tuning=Tuning(**tuning))):
                print(json.dumps(printed), file=results)


if __name__ == "__main__":
    serve(*sys.argv[1:])
