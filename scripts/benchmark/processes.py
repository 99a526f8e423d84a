"""Runs a framework as a process, and times it by its log lines. It needs Linux."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from catalogue import WORKLOADS

HERE = Path(__file__).resolve().parent
PASS_END, TEST_END = re.compile(r"\bPass=\d"), re.compile("Test samples=")
QUIET = 0.1
"""The cores that other processes may keep busy before a run counts as disturbed."""


class FrameworkError(Exception):
    """A framework failed, or its log cannot be timed."""


@dataclass
class Process:
    log: list[tuple[float, str]]
    """Each line, with the time of its arrival."""
    seconds: float
    peak_mib: float
    other_load: float
    """The cores that other processes kept busy meanwhile."""


@dataclass
class Run:
    threads: int
    passes: list[float]
    """The seconds of each pass after the first."""
    whole_seconds: float
    peak_mib: float
    test_error: float
    other_load: float

    @property
    def pass_seconds(self) -> float:
        return min(self.passes)

    @property
    def is_disturbed(self) -> bool:
        return self.other_load > QUIET


@dataclass
class Trial:
    """What every framework is asked to do."""

    workload: str
    data: Path
    sizes: dict[str, int]
    passes: int
    peer_python: str = sys.executable
    precision: str = "float32"

    def command(self, framework: str, threads: int, save_dir: str) -> list[str]:
        known = vars(WORKLOADS[self.workload].sizes)
        sizes = [f"{name}={size}" for name, size in self.sizes.items() if name in known]
        if framework == "paddlish":
            return paddlish_command(
                self.workload,
                config_args=",".join([f"data={self.data}", *sizes]),
                num_passes=self.passes,
                trainer_count=threads,
                save_dir=save_dir,
                saving_period=self.passes,
                precision=self.precision,
            )
        flags = as_flags(
            data=self.data,
            sizes=",".join(sizes),
            passes=self.passes,
            threads=threads,
            save_dir=save_dir,
            precision=self.precision,
        )
        return [self.peer_python, "-m", f"baselines.{framework}", self.workload, *flags]

    def run(self, framework: str, threads: int) -> Run:
        with tempfile.TemporaryDirectory() as save_dir:
            process = watch(self.command(framework, threads, save_dir))
        tests = [line for _, line in process.log if TEST_END.search(line)]
        error = re.search(r"error\w*=([-+.\de]+)", tests[-1]) if tests else None
        if not error or len(tests) != self.passes:
            raise FrameworkError(f"{framework} did not log each pass and its test error")
        passes = pass_times(process.log)
        return Run(
            threads, passes, process.seconds, process.peak_mib, float(error[1]), process.other_load
        )


def pass_times(log: Sequence[tuple[float, str]]) -> list[float]:
    """The seconds of each pass after the first: from a test's line to the next pass's."""
    ends, tests = ([at for at, line in log if mark.search(line)] for mark in (PASS_END, TEST_END))
    if len(ends) != len(tests):
        raise FrameworkError(f"the log has {len(ends)} passes and {len(tests)} tests")
    return [end - start for start, end in zip(tests[:-1], ends[1:], strict=True)]


def as_flags(**values: object) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items()]


def paddlish_command(workload: str, **values: object) -> list[str]:
    flags = as_flags(config=f"workloads/{workload}.py", dot_period=0, **values)
    return [sys.executable, "-m", "paddlish", "train", *flags]


def busy_seconds() -> float:
    """CPU time that the whole machine has spent, or lost to its host, since it started."""
    ticks = map(int, Path("/proc/stat").read_text().split()[1:9])
    user, nice, system, _idle, _waiting, irq, softirq, steal = ticks
    return (user + nice + system + irq + softirq + steal) / os.sysconf("SC_CLK_TCK")


def watch(command: Sequence[str]) -> Process:
    busy, start = busy_seconds(), time.perf_counter()
    with subprocess.Popen(
        command,
        cwd=HERE,
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as child:
        log = [(time.perf_counter(), line) for line in child.stdout or ()]
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.perf_counter() - start
    others = busy_seconds() - busy - usage.ru_utime - usage.ru_stime
    if child.returncode:
        ending = "".join(line for _, line in log[-15:])
        raise FrameworkError(f"{shlex.join(command)} exited with {child.returncode}:\n{ending}")
    return Process(log, seconds, usage.ru_maxrss / 1024, max(others / seconds, 0))


def interpreter(name: str) -> str:
    """A full path, since frameworks start in another folder."""
    return os.path.abspath(shutil.which(name) or name)


def peer_versions(python: str, peers: Sequence[str]) -> dict[str, str]:
    """Stops the benchmark, before anything is timed, if `python` lacks a peer."""
    script = "import sys, importlib.metadata as m; print(*map(m.version, sys.argv[1:]))"
    try:
        found = subprocess.check_output([python, "-c", script, *peers], stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        sys.exit(f"{python} lacks {' or '.join(peers)}; run: pip install '.[bench]'")
    return dict(zip(peers, found.decode().split(), strict=True))
