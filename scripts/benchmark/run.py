"""Times paddlish against PyTorch and JAX baselines, and prints a Markdown table. It needs Linux.

    pip install '.[bench]'
    python scripts/benchmark/run.py [WORKLOAD...]

Each framework is a process that trains three passes, tests after each, and saves. The faster of
the later passes counts, at the better thread count. A run that other processes disturb is repeated.
The baselines have the same samples, sizes, precision, initial scale and update rule, and their
assembling of batches is timed too. The first benchmark on a machine prepares the data and fills the
compilers' caches, so take whole-process times from a second one.

The share of the limit is the time of limit.py's roofline over that of paddlish. On a virtual
machine, the time to pass a cache line between cores varies as the host moves them, which changes
the workloads with short steps by about a fifth.
"""

import argparse
import compileall
import json
import os
import subprocess
import sys
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

import report
from catalogue import WORKLOADS, parse_sizes
from processes import HERE, FrameworkError, Run, Trial, interpreter, peer_versions

import paddlish

BASELINES = {"torch": set(WORKLOADS), "jax": set(WORKLOADS) - {"cnn", "lstm"}}
PASSES = 3
"""The first warms up, and the second may include a save."""


def names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def read_options(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("workloads", nargs="*", default=list(WORKLOADS), help=f"default: {' '.join(WORKLOADS)}")
    add("--data", type=Path, default="data/benchmark", help="default: %(default)s")
    add("--peers", type=names, default="torch,jax", help="default: %(default)s")
    add("--peer_python", type=interpreter, default=sys.executable, help="one that has the peers")
    add("--threads", type=numbers, default="1,2", help="default: %(default)s")
    add("--sizes", type=parse_sizes, default={}, help="changes to catalogue.py, as name=value,...")
    add("--retries", type=int, default=2, help="of a disturbed run; default: %(default)s")
    add("--precision", choices=["float32", "bfloat16"], default="float32", help="not for JAX")
    add("--json", type=Path, help="also write every run to this file")
    options = parser.parse_args()

    if unknown := {*options.workloads} - {*WORKLOADS} | {*options.peers} - {*BASELINES}:
        parser.error(f"there is no workload or peer {', '.join(sorted(unknown))}")
    if options.precision == "bfloat16" and "jax" in options.peers:
        parser.error("the JAX baselines are float32, so give --peers=torch")
    known = {size for name in options.workloads for size in vars(WORKLOADS[name].sizes)}
    if unknown := set(options.sizes) - known:
        parser.error(f"these workloads have no size {', '.join(sorted(unknown))}")
    options.data = options.data.resolve()
    return options


def prepare_missing(workloads: list[str], data: Path) -> None:
    """In a process of its own, since a child's peak memory starts from that of its parent."""
    needed = (WORKLOADS[name] for name in workloads)
    missing = {each.data_set for each in needed if not each.path(data, "test").exists()}
    command = [sys.executable, HERE / "prepare.py", f"--out={data}", *sorted(missing)]
    if missing and (status := subprocess.call(command, stdout=sys.stderr)):
        sys.exit(status)


def measure_limit(options: argparse.Namespace) -> report.Limit:
    threads = str(max(options.threads))
    command = [sys.executable, HERE / "limit.py", options.data, threads, *options.workloads]
    output = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": threads})
    return report.Limit(**json.loads(output))


def attempts(trial: Trial, framework: str, options: argparse.Namespace) -> list[Run]:
    runs = []
    for threads in options.threads:
        for _ in range(1 + options.retries):
            run = trial.run(framework, threads)
            runs.append(run)
            print(
                f"{trial.workload}, {framework}, {threads} thread(s): "
                f"{run.pass_seconds:.4f} s a pass, other load {run.other_load:.2f}",
                file=sys.stderr,
            )
            if not run.is_disturbed:
                break
    return runs


def comparison(
    workload: str, sizes: dict[str, int], options: argparse.Namespace
) -> dict[str, list[Run]] | None:
    """Says why, and gives nothing, if a framework fails."""
    trial = Trial(workload, options.data, sizes, PASSES, options.peer_python, options.precision)
    frameworks = ["paddlish", *(peer for peer in options.peers if workload in BASELINES[peer])]
    try:
        return {name: attempts(trial, name, options) for name in frameworks}
    except FrameworkError as error:
        print(f"{workload}: {error}", file=sys.stderr)
        return None


def main() -> None:
    options = read_options(__doc__)
    versions = {"paddlish": metadata.version("paddlish")}
    versions |= peer_versions(options.peer_python, options.peers)
    prepare_missing(options.workloads, options.data)
    # As pip has for the peers. A checkout under PYTHONDONTWRITEBYTECODE compiles at each start.
    compileall.compile_dir(Path(paddlish.__file__).parent, quiet=1)

    comparisons = {
        workload: runs
        for workload in options.workloads
        if (runs := comparison(workload, options.sizes, options))
    }
    print(report.table(comparisons, versions, None if options.sizes else measure_limit(options)))
    if options.json:
        options.json.write_text(json.dumps(comparisons, default=asdict, indent=1))
    sys.exit(comparisons.keys() != set(options.workloads))


if __name__ == "__main__":
    main()
