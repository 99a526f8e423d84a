"""Starts the MPI process group, and ends all ranks when any of them fails."""

from __future__ import annotations

import logging
import os
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING

from paddlish.distributed.launchers import GRACEFUL_STOP, abandon_job, launch, report
from paddlish.errors import PaddlishError, describe_error
from paddlish.training.options import JobOptions, OptionError
from paddlish.training.process_group import SINGLE_PROCESS, ProcessGroup
from paddlish.training.signals import SIGNALLED, Stopped

if TYPE_CHECKING:
    from paddlish.distributed.communicator import Communicator

_SIMULTANEOUS_FAILURE_SECONDS = 0.3
"""How long to wait for a lower rank that fails at the same moment, as all do on a bad config."""
_AWAIT_ABORT_SECONDS = 20.0
"""How long a rank waits for another to report the failure and abort."""
_IN_USE = threading.Lock()
"""Held by the job that uses the communicator. A second job's messages would mix with its own."""


@contextmanager
def init_process_group(options: JobOptions) -> Iterator[ProcessGroup]:
    """The ranks that run a job together: all of MPI's with `--local=false`, or else just this."""
    if options.local:
        yield SINGLE_PROCESS
        return
    if _IN_USE.locked():
        raise OptionError("a job that is started inside a cluster's job cannot have --local=false")
    comm = _init_with_timeout(options.rank_timeout)
    from paddlish.distributed.process_group import MpiProcessGroup
    from paddlish.distributed.progress_threads import heartbeat

    stop: Stopped | None = None
    try:
        with (
            _IN_USE,
            _graceful_stop_handler(),
            heartbeat(
                comm, options.rank_timeout, partial(_abort_on_timeout, comm, options.rank_timeout)
            ),
            closing(group := MpiProcessGroup(comm)),
            _rank_log_filter(logging.getLogger("paddlish"), group),
        ):
            try:
                yield group
            except Stopped as agreed:
                stop = agreed
            group.barrier()  # No rank exits successfully before all have finished.
    except BaseException as error:
        _fail(comm, error)
        raise
    if stop:
        raise stop if group.is_root else SystemExit(SIGNALLED + stop.number)


def _init_with_timeout(timeout: int) -> Communicator:
    # MPI's start waits for ever for a rank that never comes, and no Python runs meanwhile. Any
    # launcher ends a job once a signal has killed one of its ranks.
    on_alarm = threading.current_thread() is threading.main_thread() and launch().size > 1
    previous = signal.signal(signal.SIGALRM, signal.SIG_DFL) if on_alarm else None
    if on_alarm:
        signal.alarm(timeout)
    try:
        return init_communicator()
    finally:
        if on_alarm:
            signal.alarm(0)
            signal.signal(signal.SIGALRM, previous)


@cache
def init_communicator() -> Communicator:
    """MPI starts once in a process, however many jobs that runs."""
    size = launch().size
    try:
        from paddlish.distributed.communicator import Communicator
    except (ImportError, RuntimeError) as error:  # The second is mpi4py's for a missing library.
        problem = (
            f"--local=false needs mpi4py and an MPI library ({str(error).splitlines()[0]}); "
            "install them with: pip install 'paddlish[cluster]' mpich"
        )
        abandon_job(problem)
        raise PaddlishError(problem) from error
    comm = Communicator()
    if size not in (1, comm.size):
        raise PaddlishError(
            f"the launcher started {size} ranks, but MPI has joined {comm.size}, so they do not "
            "belong together; use the mpiexec of mpi4py's own MPI, or srun with its --mpi type"
        )
    return comm


@contextmanager
def _graceful_stop_handler() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pid = os.getpid()

    def stop(*_: object) -> None:
        if os.getpid() == pid:  # The processes that it has forked get the signal too.
            signal.raise_signal(signal.SIGTERM)

    previous = signal.signal(GRACEFUL_STOP, stop)
    try:
        yield
    finally:
        signal.signal(GRACEFUL_STOP, previous or signal.SIG_DFL)


@contextmanager
def _rank_log_filter(logger: logging.Logger, group: ProcessGroup) -> Iterator[None]:
    """Only rank 0 logs, except for warnings about samples that it does not read."""

    def is_shown(record: logging.LogRecord) -> bool:
        return group.is_root or (group.reads_own_files and record.levelno >= logging.WARNING)

    # A provider's log records go through the handlers, but not through this logger.
    filterers: list[logging.Filterer] = [logger, *logger.handlers]
    for filterer in filterers:
        filterer.addFilter(is_shown)
    try:
        yield
    finally:
        for filterer in filterers:
            filterer.removeFilter(is_shown)


def _fail(comm: Communicator, error: BaseException) -> None:
    """The lowest rank with an error of its own reports and aborts. A lone rank's caller does."""
    from paddlish.distributed.communicator import PeerFailure

    if comm.size == 1:
        return
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    if not isinstance(error, PeerFailure):
        comm.announce_failure()
        deadline = time.monotonic() + _SIMULTANEOUS_FAILURE_SECONDS
        while not comm.earlier_rank_failed() and time.monotonic() < deadline:
            time.sleep(0.01)
    if isinstance(error, PeerFailure) or comm.earlier_rank_failed():
        time.sleep(_AWAIT_ABORT_SECONDS)
    text, status = _message_and_status(error, f"rank {comm.rank} on {comm.host}")
    report(text)
    comm.abort(status)


def _message_and_status(error: BaseException, place: str) -> tuple[str, int]:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted.", SIGNALLED + signal.SIGINT
    if isinstance(error, PaddlishError | OSError | MemoryError):
        status = 2 if isinstance(error, OptionError) else 1
        return f"Error: {place}: {describe_error(error)}", status
    return f"Error: {place}:\n{''.join(traceback.format_exception(error)).rstrip()}", 1


def _abort_on_timeout(comm: Communicator, timeout: float, rank: int) -> None:
    report(
        f"Error: rank {rank} has not answered for {timeout:g} seconds, so it or its host is "
        "taken to be dead; if it was only busy, raise --rank_timeout"
    )
    comm.abort(1)
