"""Simulates training on more cores than this machine has, by the critical path of the tape.

    python scripts/benchmark/critical_path.py [WORKLOAD or CONFIG...] [--threads=8,16]

One thread runs each part of every split kernel in turn. The call counts as its slowest part plus
half a microsecond, and each branch of a fork goes to the thread that is free first. Traffic between
caches is free here and memory bandwidth is not shared, so real gains are smaller: on a machine that
has the cores, trust run.py. "Work" is the time of all parts together, against that of one thread.
"""

import argparse
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
from catalogue import WORKLOADS, parse_sizes
from processes import HERE
from run import numbers, prepare_missing
from timing import best_of, timed

from paddlish.data.chunks import BatchGroup
from paddlish.errors import PaddlishError
from paddlish.jit.abi import Signature
from paddlish.jit.call import BoundKernel
from paddlish.jit.intrinsics import (
    call_kernel,
    flush_denormals,
    nanoseconds,
    restore_float_mode,
    words_at,
)
from paddlish.jit.language import Array, Out, as_matrix, inline, kernel
from paddlish.runtime import interpreter as tapes
from paddlish.runtime.executor import Executor, LinkedTape
from paddlish.runtime.options import EngineOptions
from paddlish.runtime.tape import Tape
from paddlish.training.job import Job
from paddlish.training.learner import Learner
from paddlish.training.options import JobOptions
from paddlish.training.run import open_job

FORK_JOIN_NANOSECONDS = 500
ROUND_SECONDS, PIECE_SECONDS = 0.15, 0.005
MAX_TAPE_WORDS = 1 << 18
CRITICAL, WORK, UNSPLIT = range(3)
"""What is summed for each call: its time on the critical path, in all, and with one part."""


@inline
def _play_branches(state: Array, fork: Array, busy: Array) -> int:
    flat = words_at(fork[0], fork[1] * tapes.BRANCH_WORDS)
    branches, stopped = as_matrix(flat, fork[1], tapes.BRANCH_WORDS), 0
    for branch in range(len(branches)):
        row, start, thread = branches[branch], nanoseconds(), 0
        row[tapes.STOPPED_AT], row[tapes.STATUS] = tapes.run_range(
            state, branches[:0], row[tapes.FIRST], row[tapes.LAST]
        )
        for other in range(len(busy)):
            thread = other if busy[other] < busy[thread] else thread
        busy[thread] += nanoseconds() - start
        stopped |= row[tapes.STATUS] != 0
    return stopped


@inline
def _play_parts(address: int, busy: Array) -> int:
    function, status = words_at(address, tapes.HEADER_WORDS)[tapes.FUNCTION], 0
    for part in range(len(busy)):
        start = nanoseconds()
        result = call_kernel(function, address + 8 * tapes.HEADER_WORDS, part, len(busy))
        busy[part] = nanoseconds() - start
        status = status if status else result
    return status


@kernel
def play_tape(state: Out, times: Out, forks: Array, busy: Out) -> int:
    """`run_tape` for `len(busy)` threads. `forks` has each fork's address and count of branches."""
    mode, position, status = flush_denormals(), state[tapes.POSITION], 0
    while position < state[tapes.TAPE_END]:
        address = state[tapes.TAPE_ADDRESS] + 8 * position
        header = words_at(address, tapes.HEADER_WORDS)
        own = busy[: tapes.part_count(header, state, len(busy))]
        for part in range(len(own)):
            own[part] = 0
        if forks[position, 1]:
            status = _play_branches(state, forks[position], own)
        else:
            status = _play_parts(address, own)
        slowest = 0
        for part in range(len(own)):
            slowest = max(slowest, own[part])
            times[position, WORK] += own[part]
        times[position, CRITICAL] += slowest + FORK_JOIN_NANOSECONDS * (len(own) > 1)
        times[position, UNSPLIT] += slowest * (len(own) == 1)
        if status < 0 or (status > 0 and header[tapes.JUMP] < 0):
            break
        position, status = header[tapes.JUMP] if status else header[tapes.NEXT], 0
    state[tapes.POSITION] = position
    restore_float_mode(mode)
    return status


class Simulator(Executor):
    """An executor for one tape, which starts no threads."""

    def link(self, tape: Tape) -> LinkedTape:
        self.times = np.zeros((MAX_TAPE_WORDS, 3), np.int64)
        self._forks = np.zeros((MAX_TAPE_WORDS, 2), np.int64)
        linked = super().link(tape)
        self.calls = linked._calls
        for position, call in self.calls.items():
            if call.kernel is tapes.run_branches:
                branches = call.arguments[0].array()
                self._forks[position] = branches.ctypes.data, len(branches)
        return linked

    def _prepare(self, tape: Tape) -> tuple[dict[Signature, int], Callable[[], int]]:
        addresses, _ = super()._prepare(tape)
        busy = np.zeros(self.options.threads, np.int64)
        return addresses, BoundKernel(
            play_tape, tape.state, self.times, self._forks, busy
        ).unchecked

    def names(self) -> list[str]:
        """A name for each call. A fork goes by the layer of its first branch's costliest call."""
        calls, names = list(self.calls.values()), []
        for at, call in enumerate(calls):
            name = call.kernel.__name__
            if call.kernel is tapes.run_branches:
                first, stop = call.arguments[0].array()[0, [tapes.FIRST, tapes.LAST]]
                inside = (x for position, x in self.calls.items() if first <= position < stop)
                call = max(inside, key=lambda x: x.work, default=calls[at])
                name = f"fork of {call.kernel.__name__}"
            names.append(f"{call.owner} {name}")
        return names


Profile = dict[str, np.ndarray]
"""By name of call, its CRITICAL, WORK and UNSPLIT seconds in a step."""


def simulate(job: Job, thread_counts: Sequence[int], seconds: float) -> list[Profile]:
    """The thread counts take turns on the same batches, and each call's fastest round counts."""
    simulators = [Simulator(EngineOptions(threads)) for threads in thread_counts]
    learners = [
        Learner(
            job.model, job.data.network, job.starting_values(), simulator, schedule=job.schedule
        )
        for simulator in simulators
    ]
    with closing(job.data.endless()) as groups:
        pieces = _one_round(learners[0], max(islice(groups, 20), key=len))

    def play(simulator: Simulator, learner: Learner, batches: BatchGroup) -> np.ndarray:
        simulator.times[list(simulator.calls)] = 0
        learner.train(batches)
        return simulator.times[list(simulator.calls)]

    def play_round() -> np.ndarray:
        pairs = zip(simulators, learners, strict=True)
        return np.hstack([[play(*pair, piece) for piece in pieces] for pair in pairs])

    rows = iter(best_of(play_round, seconds).sum(axis=0) / (1e9 * sum(map(len, pieces))))
    profiles: list[Profile] = [defaultdict(lambda: np.zeros(3)) for _ in simulators]
    for simulator, profile in zip(simulators, profiles, strict=True):
        for name in simulator.names():
            profile[name] += next(rows)
    return profiles


def _one_round(learner: Learner, batches: BatchGroup) -> list[BatchGroup]:
    """Too many batches to stay in the cache, in pieces short enough that few are interrupted."""
    few = batches.between(0, min(2, len(batches)))
    learner.train(few)
    step = timed(lambda: learner.train(few)) / len(few)
    count = min(max(round(ROUND_SECONDS / step), 3), len(batches))
    length = max(round(PIECE_SECONDS / step), 1)
    return [batches.between(at, min(at + length, count)) for at in range(0, count, length)]


def profiles_of(
    workload: str, options: argparse.Namespace, thread_counts: Sequence[int]
) -> list[Profile]:
    config, arguments = workload, ""
    if workload in WORKLOADS:
        known = vars(WORKLOADS[workload].sizes)
        sizes = [f"{name}={size}" for name, size in options.sizes.items() if name in known]
        arguments = ",".join([f"data={options.data}", *sizes])
        config = str(HERE / "workloads" / f"{workload}.py")
    with open_job(JobOptions(config=config, config_args=arguments), saves=False) as job:
        return simulate(job, thread_counts, options.seconds)


def total(profile: Profile, column: int = CRITICAL) -> float:
    return float(sum(times[column] for times in profile.values()))


def print_slowest(one: Profile, many: Profile, count: int) -> None:
    print(f"    {'microseconds a step':<64}{'critical':>10}{'work':>10}{'1 thread':>10}")
    for name in sorted(many, key=lambda name: -many[name][CRITICAL])[:count]:
        times = many[name][CRITICAL], many[name][WORK], one[name][WORK]
        print(f"    {name[-62:]:<64}" + "".join(f"{1e6 * each:10.1f}" for each in times))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("workloads", nargs="*", default=list(WORKLOADS), help=f"default: {' '.join(WORKLOADS)}")
    add("--data", type=lambda x: Path(x).resolve(), default="data/benchmark")
    add("--threads", type=numbers, default="8,16", help="default: %(default)s")
    add("--sizes", type=parse_sizes, default={}, help="changes to catalogue.py, as name=value,...")
    add("--seconds", type=float, default=3, help="for each workload; default: %(default)s")
    add("--kernels", type=int, default=0, help="list this many calls that the most threads wait on")
    options = parser.parse_args()
    prepare_missing([name for name in options.workloads if name in WORKLOADS], options.data)

    heads = [f"Gain on {threads}" for threads in options.threads]
    print("| Workload | ms a step |", " | ".join(heads), "| Work | Never split, % |")
    print("|---|" + "--:|" * (len(heads) + 3))
    gains = {}
    for workload in options.workloads:
        one, *many = profiles_of(workload, options, [1, *options.threads])
        gains[workload] = [total(one) / total(profile) for profile in many]
        shares = total(many[-1], WORK) / total(one), 100 * total(many[-1], UNSPLIT) / total(one)
        cells = 1e3 * total(one), *gains[workload], *shares
        print(f"| `{workload}` |", " | ".join(f"{cell:#.3g}" for cell in cells), "|", flush=True)
        if options.kernels:
            print_slowest(one, many[-1], options.kernels)
    if gains.keys() == WORKLOADS.keys():
        counted = [each for workload, each in gains.items() if workload != "lr"]
        means = map(statistics.geometric_mean, zip(*counted, strict=True))
        print("| Geometric mean, without `lr` | |", " | ".join(f"{x:.2f}" for x in means), "| | |")


if __name__ == "__main__":
    try:
        main()
    except PaddlishError as error:
        sys.exit(f"Error: {error}")
