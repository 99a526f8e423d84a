"""What the micro-benchmarks share: their options, the baseline's process, and the table."""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from typing import Any

from processes import HERE, interpreter

Peer = Callable[..., float]
"""Takes a row's name and whatever its baseline needs, and gives the baseline's seconds."""


def read_options(description: str, rows: Iterable[str], seconds: float, **others: Any) -> Any:
    """`others` are further flags, with their defaults."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, every = parser.add_argument, list(rows)
    add("rows", nargs="*", default=["*"], help=f"names or patterns, of: {', '.join(every)}")
    add("--peer_python", type=interpreter, default=sys.executable, help="one that has PyTorch")
    add("--threads", type=_numbers, default="1,2", help="default: %(default)s")
    for name, default in {"seconds": seconds, **others}.items():
        add(f"--{name}", type=type(default), default=default, help="default: %(default)s")
    options = parser.parse_args()
    for pattern in options.rows:
        if not any(fnmatch(row, pattern) for row in every):
            parser.error(f"there is no row {pattern}")
    options.rows = [row for row in every if any(fnmatch(row, x) for x in options.rows)]
    return options


def _numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


@contextmanager
def peer(python: str, module: str) -> Iterator[Peer]:
    """A process that runs `serve`. It waits while paddlish is timed."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [python, "-m", module], cwd=HERE, stdin=pipe, stdout=pipe, text=True
    ) as process:

        def receive() -> float:
            return float(process.stdout.readline() or sys.exit(f"{module} failed"))

        def call(*request: object) -> float:
            print(json.dumps(request), file=process.stdin, flush=True)
            return receive()

        receive()  # Its start must not disturb a timing.
        yield call


def serve(seconds_of: Peer) -> None:
    print(0, flush=True)
    for line in sys.stdin:
        print(seconds_of(*json.loads(line)), flush=True)


def print_header(first: str, columns: Sequence[str]) -> None:
    print(f"\n| {first} | {' | '.join(columns)} |\n| --- |{' --: |' * len(columns)}", flush=True)


def print_row(name: str, pairs: Iterable[tuple[float, float] | None]) -> None:
    """Each pair is the seconds of paddlish and of its peer."""
    cells = ("-" if pair is None else _format_ratio(*pair) for pair in pairs)
    print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


def _format_ratio(ours: float, theirs: float) -> str:
    times = (f"{float(f'{seconds * 1e6:.3g}'):,g}" for seconds in (ours, theirs))
    return f"**{theirs / ours:.2f}** ({' / '.join(times)})"
