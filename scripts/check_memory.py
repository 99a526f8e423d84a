"""Checks that data beyond the memory budget trains at speed, and that memory stays flat.

    python scripts/check_memory.py [speed] [flat] [--kind=images] [--cache=1]

It needs Linux. The cap is RLIMIT_DATA, which covers the heap and all other private memory, but not
the page cache. So the last run has its files evicted from there again and again.

The data is ten times the budget, and speeds are against the same run with all of it in memory.
The cap is two budgets above what a run with almost no data takes, and the peak is also the part
above that run's.
"""

import argparse
import ctypes
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise, product
from pathlib import Path

CONFIG = """\
from paddle.trainer_config_helpers import *

kind = get_config_arg("kind", str)
options = {name: get_config_arg(name, int) for name in ("count", "cache")}
define_py_data_sources2([kind], None, "reader", "process", args=options)
settings(batch_size=128, learning_rate=1e-4, learning_method=AdamOptimizer())
if kind == "images":
    features = data_layer("x", 784)
else:
    features = pooling_layer(embedding_layer(data_layer("x", 1000), 32), SumPooling())
hidden = fc_layer(features, 128, act=ReluActivation())
outputs(classification_cost(fc_layer(hidden, 10, act=SoftmaxActivation()), data_layer("y", 10)))
"""
PROVIDER = """\
import numpy as np
from paddle.trainer.PyDataProvider2 import *

def prepare(settings, file_list, count, cache, **kwargs):
    x = dense_vector(784) if file_list == ["images"] else integer_value_sequence(1000)
    settings.input_types = {"x": x, "y": integer_value(10)}
    settings.count, settings.cache = count, cache

@provider(init_hook=prepare)
def process(settings, kind):
    if kind == "images":
        rows = list(np.random.rand(97, 784).astype(np.float32))
    else:
        rows = np.random.randint(1000, size=(97, 5)).tolist()
    for n in range(settings.count):
        yield {"x": rows[n % 97], "y": n % 10}
"""
SAMPLE_BYTES = {"images": 4 * 784 + 4 + 8, "ids": 4 * 5 + 8 + 4 + 8}
MIB = 1 << 20
BUDGETS = {"images": 32 * MIB, "ids": 16 * MIB}
TIMED_PASSES = {"images": 7, "ids": 4}
FLAT_PASSES = 200
EVICTION_SECONDS = 0.02

# As when the system reclaims memory, this does not flush the disk's own cache, which fsync does.
write_back = ctypes.CDLL(None).sync_file_range
write_back.argtypes = ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint
WRITE_AND_WAIT = 7


@dataclass
class Run:
    status: int = 0
    log: str = ""
    ends: list[float] = field(default_factory=list)
    memory: list[dict[str, int]] = field(default_factory=list)
    """The sizes in /proc/PID/status as each pass ended."""
    bytes_read: int = 0
    """From the disk, and not from the page cache."""

    @property
    def seconds_per_pass(self) -> float:
        # The last pass has no next one to read, which would flatter it.
        return statistics.median(after - before for before, after in pairwise(self.ends[:-1]))

    @property
    def costs(self) -> list[str]:
        return re.findall(r"Pass=.*", self.log)


def memory_of(pid: int) -> dict[str, int]:
    lines = re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return {name: 1024 * int(size) for name, size in lines}


def evict_files(child: subprocess.Popen[str], folder: str) -> None:
    while child.poll() is None:
        links = []
        with suppress(FileNotFoundError):  # The child may just have ended.
            links = list(Path(f"/proc/{child.pid}/fd").glob("*"))
        for link in links:
            with suppress(OSError):  # It was closed meanwhile.
                if link.readlink().name.endswith("(deleted)") and folder in str(link.readlink()):
                    with link.open("rb") as file:
                        write_back(file.fileno(), 0, 0, WRITE_AND_WAIT)
                        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        time.sleep(EVICTION_SECONDS)


def train(
    kind: str, cache: int, size: int, budget: int, passes: int, cap: int = 0, evict: bool = False
) -> Run:
    run, blocks_before = Run(), resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
        Path(folder, "config.py").write_text(CONFIG)
        Path(folder, "reader.py").write_text(PROVIDER)
        flags = {
            "config": "config.py",
            "config_args": f"kind={kind},cache={cache},count={size // SAMPLE_BYTES[kind]}",
            "memory_budget": budget,
            "num_passes": passes,
            "trainer_count": 1,
            "trainer_id": 0 if passes > FLAT_PASSES else 1,  # Only trainer 0 saves.
            "max_to_keep": 1,
            "log_period": 10**9,
            "dot_period": 0,
        }
        command = [sys.executable, "-m", "paddlish", "train"]
        command += [f"--{name}={value}" for name, value in flags.items()]
        environment = os.environ | {"TMPDIR": folder}
        with subprocess.Popen(
            command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True
        ) as child:
            if cap:
                resource.prlimit(child.pid, resource.RLIMIT_DATA, (cap, cap))
            if evict:
                threading.Thread(target=evict_files, args=(child, folder), daemon=True).start()
            for line in child.stderr or ():
                run.log += line
                if "Pass=" in line:
                    run.ends.append(time.perf_counter())
                    run.memory.append(memory_of(child.pid))
    run.status = child.returncode
    run.bytes_read = 512 * (resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock - blocks_before)
    return run


def succeeded(run: Run) -> Run:
    if run.status:
        sys.exit(run.log)
    return run


def check_speed(kind: str, cache: int) -> tuple[bool, list[str]]:
    budget, passes = BUDGETS[kind], TIMED_PASSES[kind]
    size, ample = 10 * budget, 100 * budget
    for _ in range(2):  # The first may compile, which takes memory that later runs do not.
        overhead = succeeded(train(kind, cache, MIB, MIB, 10)).memory[1]
    cap = overhead["VmData"] + 2 * budget
    if not train(kind, cache, size, ample, 1, cap).status:
        sys.exit("The cap does not stop a run that keeps its data in memory.")
    in_memory = succeeded(train(kind, cache, size, ample, passes))
    warm = succeeded(train(kind, cache, size, budget, passes))
    cold = succeeded(train(kind, cache, size, budget, passes, cap, evict=True))
    if not in_memory.costs == warm.costs == cold.costs:
        sys.exit("The budget changed the costs.")
    speeds = [in_memory.seconds_per_pass / run.seconds_per_pass for run in (warm, cold)]
    peak = (max(run.memory[-2]["VmHWM"] for run in (warm, cold)) - overhead["VmHWM"]) / budget
    results = in_memory.seconds_per_pass, *speeds, cold.bytes_read / (passes * size), peak
    return min(speeds) >= 0.5, [f"{result:.2f}" for result in results]


def check_flat(kind: str, cache: int) -> tuple[bool, list[str]]:
    """What a run holds varies within a pass, as it prefetches, so this compares peaks."""
    growths = []
    for limit in (MIB, 32 * MIB):
        run = succeeded(train(kind, cache, 4 * MIB, limit, FLAT_PASSES + 2))
        early, late = (run.memory[number]["VmHWM"] for number in (2, FLAT_PASSES))
        growths.append(late / early - 1)
    return max(growths) < 0.02, [f"{growth:.1%}" for growth in growths]


SPEED_COLUMNS = [
    "Seconds a pass in memory",
    "Speed with no cap",
    "Speed under the cap",
    "Passes read from the disk for each trained",
    "Peak resident, in budgets",
]
CHECKS = {
    "speed": (check_speed, SPEED_COLUMNS),
    "flat": (check_flat, ["Growth from pass 2 to 200, on disk", "In memory"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", metavar="speed|flat", default=list(CHECKS))
    parser.add_argument("--kind", nargs=1, choices=list(BUDGETS), default=list(BUDGETS))
    parser.add_argument("--cache", nargs=1, type=int, choices=[1, 0], default=[1, 0])
    arguments = parser.parse_args()
    all_hold = True
    for check, columns in map(CHECKS.__getitem__, arguments.checks):
        print(f"| Data | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
        for kind, cache in product(arguments.kind, arguments.cache):
            holds, cells = check(kind, cache)
            all_hold &= holds
            title = f"{kind.capitalize()}, {'cached' if cache else 'read each pass'}"
            print(f"| {title} | {' | '.join(cells)} |", flush=True)
        print()
    sys.exit(not all_hold)


if __name__ == "__main__":
    main()
