"""A fuzzer: runs generated bad samples and configs, and lists any that are mishandled.

    python scripts/check_bad_input.py [--count=10000] [--first=0]
    NUMBA_BOUNDSCHECK=1 python scripts/check_bad_input.py

A trial must be refused with a short message that names the place, unless its change is harmless.
Trials run in a child process, so that a crash or a hang is counted against the one that caused it.
"""

import argparse
import multiprocessing
import resource
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.generated.bad_configs import bad_config
from tests.generated.bad_samples import bad_sample
from tests.generated.trials import Trial, judge

CPU_SECONDS = 60
"""For one trial, which may have to compile its kernels."""
WALL_SECONDS = 20 * CPU_SECONDS
MEMORY = 2 << 30
"""A huge size must be refused the same way on any machine."""
GOOD_OUTCOMES = ("refused", "ran")


def trial_of(number: int) -> tuple[str, Trial]:
    """Three in ten are samples."""
    tens, unit = divmod(number, 10)
    if unit < 3:
        return "samples", bad_sample(3 * tens + unit)
    return "configs", bad_config(7 * tens + unit - 3)


def work(numbers: range, results: Connection) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    for number in numbers:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        signal.alarm(WALL_SECONDS)
        group, trial = trial_of(number)
        results.send((number, group, trial.about, judge(trial)))


def verdicts(numbers: range) -> Iterator[tuple[int, str, str, str]]:
    while numbers:
        results, sender = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.Process(target=work, args=(numbers, sender))
        child.start()
        sender.close()
        while numbers:
            number, numbers = numbers[0], numbers[1:]
            try:
                yield results.recv()
            except EOFError:
                child.join()
                hung = child.exitcode in (-signal.SIGPROF, -signal.SIGALRM)
                group, trial = trial_of(number)
                yield number, group, trial.about, "hung" if hung else f"crashed: {child.exitcode}"
                break
        child.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    arguments = parser.parse_args()
    totals: Counter[tuple[str, str]] = Counter()
    for number, group, about, verdict in verdicts(range(arguments.first, 2**31)[: arguments.count]):
        if verdict not in GOOD_OUTCOMES:
            print(f"{number}: {about}: {verdict}", flush=True)
        totals[group, verdict if verdict in GOOD_OUTCOMES else "failed"] += 1
    for (group, outcome), count in sorted(totals.items()):
        print(f"{group} {outcome}: {count}")
    sys.exit(any(outcome == "failed" for _, outcome in totals))


if __name__ == "__main__":
    main()
