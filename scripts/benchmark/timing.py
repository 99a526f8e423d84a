"""The timing loop of every benchmark: a warm-up, then rounds, of which the fastest counts.

Whatever else the machine does can only add time, so the minimum is the steadiest estimate.
"""

import time
import timeit
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

Work = Callable[[], object]
Clock = Callable[[], float]

MIN_ROUNDS = 4


def best_of(measure: Callable[[], ArrayLike], seconds: float = 0) -> np.ndarray:
    """The minimum of each time that `measure` returns, over rounds that last at least `seconds`."""
    measure()
    end, rounds = time.perf_counter() + seconds, []
    while len(rounds) < MIN_ROUNDS or time.perf_counter() < end:
        rounds.append(measure())
    return np.min(rounds, axis=0)


def timed(work: Work, clock: Clock = time.perf_counter, setup: Work = lambda: None) -> float:
    """The seconds of one call, with garbage collection off, after an untimed `setup`."""
    return timeit.Timer(work, setup, clock).timeit(1)


def fastest(work: Work, seconds: float = 0) -> float:
    return float(best_of(lambda: timed(work), seconds))


def fastest_in_turn(*works: Work, clock: Clock, setup: Work = lambda: None) -> np.ndarray:
    """The works take turns, so that a slow spell of the machine falls on all alike."""
    return best_of(lambda: [timed(work, clock, setup) for work in works])
