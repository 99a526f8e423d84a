"""The results of the benchmark, as a Markdown table."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from processes import Run

NAMES = {"paddlish": "paddlish", "torch": "PyTorch", "jax": "JAX"}
METRICS: dict[str, Callable[[Run], str]] = {
    "Seconds a pass": lambda run: f"{run.pass_seconds:#.3g}" + "†" * run.is_disturbed,
    "Whole process, seconds": lambda run: f"{run.whole_seconds:.1f}",
    "Peak MiB": lambda run: f"{run.peak_mib:.0f}",
    "Test error, %": lambda run: f"{100 * run.test_error:.1f}",
}

Comparison = Mapping[str, list[Run]]
"""The runs of each framework on one workload."""


class Limit(NamedTuple):
    """What limit.py prints."""

    gflops: float
    gbytes: float
    seconds: Mapping[str, float]


def fastest(runs: list[Run]) -> Run:
    return min(runs, key=lambda run: run.pass_seconds)


def ratio(best: Mapping[str, Run]) -> str:
    peers = [run.pass_seconds for name, run in best.items() if name != "paddlish"]
    return f"**{min(peers) / best['paddlish'].pass_seconds:.2f}**" if peers else "-"


def whole_ratio(comparison: Comparison) -> str:
    """Each framework counts its shortest process, at any thread count."""
    least = {name: min(run.whole_seconds for run in runs) for name, runs in comparison.items()}
    own = least.pop("paddlish")
    return f"{min(least.values()) / own:.2f}" if least else "-"


def table(
    comparisons: Mapping[str, Comparison], versions: Mapping[str, str], limit: Limit | None
) -> str:
    """`versions` has the frameworks, in the order of their measurements."""
    rows = [
        ["Workload", "Ratio", "Of the whole process", "Share of the limit", *METRICS],
        ["---", *["--:"] * (3 + len(METRICS))],
    ]
    is_disturbed = False
    for workload, comparison in comparisons.items():
        best = {name: fastest(runs) for name, runs in comparison.items()}
        cells = [
            " / ".join(show(best[name]) if name in best else "-" for name in versions)
            for show in METRICS.values()
        ]
        fraction = (
            f"{limit.seconds[workload] / best['paddlish'].pass_seconds:.0%}" if limit else "-"
        )
        rows.append([f"`{workload}`", ratio(best), whole_ratio(comparison), fraction, *cells])
        is_disturbed |= any(run.is_disturbed for run in best.values())

    order = " / ".join(f"{NAMES[name]} {version}" for name, version in versions.items())
    notes = [
        f"Cells are {order}, on {processor()}.",
        "The ratio is the faster peer's time for a pass over that of paddlish.",
    ]
    if limit:
        notes.append(f"The limit is {limit.gflops:.0f} GFLOP/s and {limit.gbytes:.0f} GB/s.")
    if is_disturbed:
        notes.append("† Other processes disturbed this run.")
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", *notes])


def grid(comparisons: Mapping[str, Mapping[str, Comparison | None]]) -> str:
    """Ratios alone, with a column for each workload and a row for each change of its sizes."""

    def cell(comparison: Comparison | None) -> str:
        if not comparison:
            return "failed"
        best = {name: fastest(runs) for name, runs in comparison.items()}
        return ratio(best).strip("*") + "†" * any(run.is_disturbed for run in best.values())

    rows = [["", *(f"`{name}`" for name in comparisons)], ["---", *["--:"] * len(comparisons)]]
    for change in dict.fromkeys(change for column in comparisons.values() for change in column):
        rows.append(
            [
                change,
                *(cell(each[change]) if change in each else "" for each in comparisons.values()),
            ]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def processor() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else os.uname().machine}"
