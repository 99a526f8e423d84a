"""How a process becomes a rank, and how the failure of any rank ends them all."""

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

from paddlish.distributed.launchers import GENTLE_STOP, abandon_job, launch, report
from paddlish.errors import PaddlishError, describe_error
from paddlish.training.options import JobOptions, OptionError
from paddlish.training.signals import SIGNALLED, Stopped

if TYPE_CHECKING:
    from paddlish.distributed.communicator import World
    from paddlish.distributed.process_group import ClusterTeam

_CLAIM_SECONDS = 0.3
"""For word from an earlier rank that has failed at the same moment, as all do on a bad config."""
_SILENT_SECONDS = 20.0
"""How long a rank leaves it to another to report and abort."""


@contextmanager
def joined(options: JobOptions) -> Iterator[ClusterTeam]:
    world = _world(options.rank_timeout)
    from paddlish.distributed.process_group import ClusterTeam
    from paddlish.distributed.progress_threads import heartbeat

    stop: Stopped | None = None
    try:
        with (
            _stopping_gently(),
            heartbeat(world, options.rank_timeout, partial(_mourn, world, options.rank_timeout)),
            closing(team := ClusterTeam(world)),
            _filtered(logging.getLogger("paddlish"), team),
        ):
            try:
                yield team
            except Stopped as agreed:
                stop = agreed
            team.share(None)  # No rank ends well before all have.
    except BaseException as error:
        _fail(world, error)
        raise
    if stop:
        raise stop if team.leads else SystemExit(SIGNALLED + stop.number)


def _world(patience: int) -> World:
    # MPI's start waits for ever for a rank that never comes, and no Python runs meanwhile. Any
    # launcher ends a job once a signal has killed one of its ranks.
    on_alarm = threading.current_thread() is threading.main_thread() and launch().size > 1
    usual = signal.signal(signal.SIGALRM, signal.SIG_DFL) if on_alarm else None
    if on_alarm:
        signal.alarm(patience)
    try:
        return started()
    finally:
        if on_alarm:
            signal.alarm(0)
            signal.signal(signal.SIGALRM, usual)


@cache
def started() -> World:
    """MPI starts once in a process, however many jobs that runs."""
    size = launch().size
    try:
        from paddlish.distributed.communicator import World
    except (ImportError, RuntimeError) as error:  # The second is mpi4py's for a missing library.
        problem = (
            f"--local=false needs mpi4py and an MPI library ({str(error).splitlines()[0]}); "
            "install them with: pip install 'paddlish[cluster]' mpich"
        )
        abandon_job(problem)
        raise PaddlishError(problem) from error
    world = World()
    if size not in (1, world.size):
        raise PaddlishError(
            f"the launcher started {size} ranks, but MPI has joined {world.size}, so they do not "
            "belong together; use the mpiexec of mpi4py's own MPI, or srun with its --mpi type"
        )
    return world


@contextmanager
def _stopping_gently() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    rank = os.getpid()

    def stop(*_: object) -> None:
        if os.getpid() == rank:  # The processes that it has forked get the signal too.
            signal.raise_signal(signal.SIGTERM)

    usual = signal.signal(GENTLE_STOP, stop)
    try:
        yield
    finally:
        signal.signal(GENTLE_STOP, usual or signal.SIG_DFL)


@contextmanager
def _filtered(logger: logging.Logger, team: ClusterTeam) -> Iterator[None]:
    """Only rank 0 logs, except for warnings about samples that it does not read."""

    def is_shown(record: logging.LogRecord) -> bool:
        return team.leads or (team.reads_alone and record.levelno >= logging.WARNING)

    # What a provider logs passes only the handlers.
    gates: list[logging.Filterer] = [logger, *logger.handlers]
    for gate in gates:
        gate.addFilter(is_shown)
    try:
        yield
    finally:
        for gate in gates:
            gate.removeFilter(is_shown)


def _fail(world: World, error: BaseException) -> None:
    """The first rank that has failed by itself reports. With only one, the caller does."""
    from paddlish.distributed.communicator import PeerFailure

    if world.size == 1:
        return
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    if not isinstance(error, PeerFailure):
        world.announce_failure()
        deadline = time.monotonic() + _CLAIM_SECONDS
        while not world.earlier_rank_failed() and time.monotonic() < deadline:
            time.sleep(0.01)
    if isinstance(error, PeerFailure) or world.earlier_rank_failed():
        time.sleep(_SILENT_SECONDS)
    text, status = _verdict(error, f"rank {world.rank} on {world.host}")
    report(text)
    world.abort(status)


def _verdict(error: BaseException, place: str) -> tuple[str, int]:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted.", SIGNALLED + signal.SIGINT
    if isinstance(error, PaddlishError | OSError | MemoryError):
        status = 2 if isinstance(error, OptionError) else 1
        return f"Error: {place}: {describe_error(error)}", status
    return f"Error: {place}:\n{''.join(traceback.format_exception(error)).rstrip()}", 1


def _mourn(world: World, patience: float, rank: int) -> None:
    report(
        f"Error: rank {rank} has not answered for {patience:g} seconds, so it or its host is "
        "taken to be dead; if it was only busy, raise --rank_timeout"
    )
    world.abort(1)
