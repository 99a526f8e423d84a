"""What a launcher such as mpiexec or srun has told this process, before MPI starts."""

import os
import signal
import sys
import time
from typing import NamedTuple

GRACEFUL_STOP = signal.SIGUSR2
"""A rank treats it as SIGTERM. Open MPI forwards it, but kills a second after a real SIGTERM."""

_HEAD_START_SECONDS = 1.5
"""For rank 0 to be the one that reports, where ranks cannot even reach each other."""
_REPORT_SECONDS = 0.2
"""For the launcher to pass a message on before it is told to end the job."""
_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),  # MPICH and its derivatives.
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),  # A batch script itself is no step.
)


class Launch(NamedTuple):
    rank: int = 0
    size: int = 1


def launch() -> Launch:
    for names in _VARIABLES:
        values = [os.environ.get(name, "") for name in names]
        if all(map(str.isdecimal, values)):
            return Launch(*map(int, values))
    return Launch()


def is_in_slurm_shell() -> bool:
    """Whether the variables are only those of `srun --pty bash`, which starts a single shell."""
    is_from_mpiexec = any(x in os.environ for x in ("OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS"))
    if "SLURM_PTY_PORT" not in os.environ or is_from_mpiexec or launch().rank:
        return False
    try:  # A step that is started from that shell has the variable too, but no terminal.
        os.close(os.open(os.ctermid(), os.O_RDONLY))
    except OSError:
        return False
    return True


def restart_with_fixed_hash_seed() -> None:
    """Start this rank's command again with a fixed hash seed, if it has none.

    Otherwise a provider that numbers the tokens of a set would give other ids on every rank.
    """
    is_fixed = os.environ.get("PYTHONHASHSEED", "").isdecimal()
    if launch().size > 1 and not is_fixed and "mpi4py.MPI" not in sys.modules:
        os.execve(
            sys.executable,
            [sys.executable, *sys.orig_argv[1:]],
            os.environ | {"PYTHONHASHSEED": "0"},
        )


def abandon_job(problem: str) -> None:
    """Before MPI starts, only death by a signal makes a launcher end ranks that are waiting."""
    rank, size = launch()
    if size > 1:
        time.sleep(_HEAD_START_SECONDS if rank else 0)
        report(f"Error: rank {rank} on {os.uname().nodename}: {problem}")
        signal.raise_signal(signal.SIGTERM)


def report(text: str) -> None:
    try:
        os.write(2, f"{text}\n".encode(errors="backslashreplace"))  # In one piece, and at once.
    except OSError:  # With nobody left to read it, the job must end all the same.
        return
    time.sleep(_REPORT_SECONDS)
