"""Learning rate schedules."""

import numpy as np
from numpy.typing import NDArray

from paddlish.graph.settings import Schedule


def rates(schedule: Schedule, samples: NDArray[np.int64], pass_id: int) -> NDArray[np.float64]:
    """The learning rates of batches after which `samples` samples have been seen in all."""
    n, r, a, b = samples.astype(np.float64), schedule.rate, schedule.a, schedule.b
    match schedule.name:
        case "poly" if a and b:
            return r * (1 + a * n) ** -b
        case "caffe_poly":
            return np.where(n > a, 0.0, r * np.maximum(1 - n / a, 0) ** b)
        case "exp":
            return r * a ** (n / b)
        case "discexp":
            return r * a ** np.floor(n / b)
        case "linear":
            return np.maximum(r - a * n, b)
        case "manual" | "pass_manual":
            bounds, factors = np.array(schedule.steps).T
            at = n if schedule.name == "manual" else np.full_like(n, pass_id)
            return r * factors[np.minimum(np.searchsorted(bounds, at), len(factors) - 1)]  # type: ignore[no-any-return]
    return np.full_like(n, r)


def is_constant(schedule: Schedule) -> bool:
    return schedule.name == "constant" or (
        schedule.name == "poly" and not (schedule.a and schedule.b)
    )
