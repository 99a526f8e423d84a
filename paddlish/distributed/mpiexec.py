"""Starting ranks through mpiexec, and starting them again after a failure."""

import ctypes
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

from paddlish.distributed.hosts import Host
from paddlish.distributed.launchers import GRACEFUL_STOP
from paddlish.errors import OptionError, PaddlishError
from paddlish.training.options import JobOptions
from paddlish.training.signals import SIGNALLED

logger = logging.getLogger("paddlish")

_FORWARDED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_NO_RESTART_STATUSES = (0, 2, SIGNALLED + signal.SIGINT, SIGNALLED + signal.SIGTERM)
"""Success, a wrong command line, and a job that has saved and stopped as it was asked to."""
_MAX_BACKOFF_SECONDS = 30
_SET_PARENT_DEATH_SIGNAL = 1
"""An option of Linux's prctl."""

# What Open MPI's host file reads as one name. It would call ssh for the host `first.last` given
# `first.last@host`, and for `7` given `007`.
_OPEN_MPI_NAME = re.compile(r"(?!0\d+$)(?:[\w@-]+|(?:(?!_)[\w-]+@)?(?!_)[\w.-]+)")
_OPEN_MPI_KEYWORD = re.compile(
    r"(?:cpu|count|slots)(?:[-_]max)?|max[-_](?:cpu|count|slots)|rank|slot|user[-_]?name|port"
    r"|boards|sockets(?:[-_]per[-_]board)?|cores(?:[-_]per[-_]socket)?"
)


class Launcher:
    def __init__(self, program: str, flags: Sequence[str], hosts: Sequence[Host]) -> None:
        """`program` is looked for on the PATH, but first beside Python, where a wheel puts it."""
        folders = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        if not (found := shutil.which(program, path=folders)):
            raise PaddlishError(
                f"there is no program '{program}'; install your site's MPI, or: pip install mpich"
            )
        self._program, self._flags, self._hosts = found, flags, hosts
        self._child: subprocess.Popen[bytes] | None = None
        self._stop = threading.Event()
        self._signal = 0
        self._is_open_mpi = _is_open_mpi(found)

    def run(self, args: Sequence[str], options: JobOptions, max_restarts: int) -> int:
        """Run `paddlish ARGS`, whose flags are `options`, and give its exit status."""
        args = [*args, "--local=false"]
        if max_restarts and options.job == "train" and not options.run_id:
            # Only the ranks can tell whether the job has saved: this host may not see its folder.
            args.append(f"--run_id={os.urandom(8).hex()}")
        previous = {
            number: signal.signal(number, self._forward_signal)
            for number in _FORWARDED_SIGNALS
            if signal.getsignal(number) is not signal.SIG_IGN
        }
        try:
            for restart in range(1, max_restarts + 2):
                status = self._attempt(args)
                if status in _NO_RESTART_STATUSES or self._signal or restart > max_restarts:
                    break
                logger.warning(
                    "The job failed with status %d; restart %d of %d", status, restart, max_restarts
                )
                if self._stop.wait(min(2 ** (restart - 1), _MAX_BACKOFF_SECONDS)):
                    break
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
        return SIGNALLED + self._signal if self._signal else status

    def _attempt(self, args: Sequence[str]) -> int:
        with tempfile.NamedTemporaryFile("w", prefix="paddlish-hosts-") as file:
            host_arguments = _open_mpi if self._is_open_mpi else _hydra
            lines, flags, variables = host_arguments(self._hosts, file.name)
            print(*lines, sep="\n", file=file, flush=True)
            count = str(sum(host.ranks for host in self._hosts))
            # Without -P, a project's `tokenize.py` would take the place of Python's.
            ranks = "-n", count, sys.executable, "-P", "-m", "paddlish", *args
            # In a session of its own, Ctrl-C reaches it once, and leaves its ssh clients alone.
            self._child = subprocess.Popen(
                [self._program, *flags, *self._flags, *ranks],
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
                preexec_fn=_end_with_parent if sys.platform == "linux" else None,
            )
            if self._signal:
                self._child.terminate()
            status = self._child.wait()
        return status if status >= 0 else SIGNALLED - status

    def _forward_signal(self, number: int, _: object) -> None:
        forwarded = signal.SIGINT if number == signal.SIGINT else signal.SIGTERM
        if self._is_open_mpi and not self._signal:
            forwarded = GRACEFUL_STOP
        self._signal = self._signal or number
        self._stop.set()
        if self._child:
            self._child.send_signal(forwarded)


def _is_open_mpi(program: str) -> bool:
    answer = subprocess.run([program, "--version"], capture_output=True, text=True)
    return any(name in answer.stdout for name in ("Open MPI", "OpenRTE"))


def _hydra(hosts: Sequence[Host], file: str) -> tuple[list[str], list[str], dict[str, str]]:
    """The lines of the host file, the flags and the variables for MPICH's launcher."""
    lines = [f"{x.name}:{x.ranks}" + (f" user={x.user}" if x.user else "") for x in hosts]
    port = next((host.port for host in hosts if host.port), None)
    return lines, ["-f", file], {"HYDRA_LAUNCHER_EXTRA_ARGS": f"-p {port}"} if port else {}


def _open_mpi(hosts: Sequence[Host], file: str) -> tuple[list[str], list[str], dict[str, str]]:
    lines = [f"{_open_mpi_name(host)} slots={host.ranks}" for host in hosts]
    flags = ["--hostfile", file, "--bind-to", "none"]  # It would give each rank a single core.
    port = next((host.port for host in hosts if host.port), None)
    return lines, [*flags, *(["--mca", "plm_rsh_args", f"-p {port}"] if port else [])], {}


def _open_mpi_name(host: Host) -> str:
    name = f"{host.user}@{host.name}" if host.user else host.name
    if _OPEN_MPI_NAME.fullmatch(name) and not _OPEN_MPI_KEYWORD.fullmatch(name):
        return name
    user = f" and `User {host.user}`" if host.user else ""
    raise OptionError(
        f"Open MPI would misread the host {name}. In ~/.ssh/config, give it a plain name, such as "
        f"`Host node1` with `HostName {host.name}`{user}, and use that"
    )


def _end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGTERM)
