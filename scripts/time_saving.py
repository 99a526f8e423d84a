"""Times saving and loading a checkpoint, beside plain writes and reads of the same files.

    python scripts/time_saving.py [--folder=.] [--rows 100 4000000]

The plain write syncs each file and the folder. Reads find the files in the page cache, where a
checksum costs the most beside them, and fill fresh memory.
"""

import argparse
import logging
import os
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

from paddlish.checkpoint import model_folder
from paddlish.training import checkpointer
from paddlish.training.jobs import running
from paddlish.training.options import JobOptions

CONFIG = Path(__file__).resolve().parent / "kill_test" / "config.py"
STEPS = {
    "save": (checkpointer.Checkpointer, "save"),
    "find": (running, "find_start"),
    "parameters": (model_folder, "load_parameters"),
    "state": (checkpointer, "read_state"),
}


@contextmanager
def stopwatch():
    """Gives the seconds of each call of each of the steps."""
    seconds = defaultdict(list)

    def timed(name, function):
        def run(*arguments, **options):
            began = time.perf_counter()
            result = function(*arguments, **options)
            seconds[name].append(time.perf_counter() - began)
            return result

        return run

    with ExitStack() as stack:
        for name, place in STEPS.items():
            stack.enter_context(patch.object(*place, timed(name, getattr(*place))))
        yield seconds


def plain_read(paths):
    began = time.perf_counter()
    contents = [np.fromfile(path, np.uint8) for path in paths]
    return time.perf_counter() - began, contents


def plain_write(folder, contents):
    began = time.perf_counter()
    folder.mkdir()
    for number, content in enumerate(contents):
        with (folder / str(number)).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    descriptor = os.open(folder, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)
    return time.perf_counter() - began


def measure(folder, rows):
    """One repeat: the checkpoint's bytes, and our seconds and the plain ones for each operation."""
    flags = {"config_args": f"words={rows},samples=16,average=0", "save_dir": str(folder)}
    passes = 5 if rows < 100_000 else 1  # A run's first save also describes the model.
    with stopwatch() as training:
        running.run_job(JobOptions(str(CONFIG), **flags, num_passes=passes))
    with stopwatch() as resuming:
        running.run_job(JobOptions(str(CONFIG), **flags, num_passes=passes, resume=True))
    paths = list((folder / "latest").iterdir())
    plain_read(paths)  # A virtual machine is slow to supply memory that it has not used lately.
    read_parameters = plain_read(path for path in paths if path.name.startswith("_"))[0]
    read_all, contents = plain_read(paths)
    resume = sum(resuming[step][0] for step in ("find", "parameters", "state"))
    return sum(map(len, contents)), {
        "Save": (statistics.median(training["save"]), plain_write(folder / "plain", contents)),
        "Load the parameters": (resuming["parameters"][0], read_parameters),
        "Resume": (resume, read_all),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folder", default=".", help="on the disk to be timed")
    parser.add_argument(
        "--rows", type=int, nargs="+", default=[100, 4_000_000], help="of a table of 16 columns"
    )
    arguments = parser.parse_args()
    logging.disable()
    print("| Checkpoint | Operation | ms | Plain, ms | Ratio |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as parent:
        for rows in arguments.rows:
            repeats = []
            for _ in range(3):
                size, timings = measure(Path(parent, "run"), rows)
                shutil.rmtree(Path(parent, "run"))
                repeats.append(timings)
            for name in timings:
                ours, plain = 1e3 * np.min([each[name] for each in repeats], axis=0)
                cells = f"{size / 1e6:,.2f} MB", name, f"{ours:,.1f}", f"{plain:,.1f}"
                print(f"| {' | '.join(cells)} | {ours / plain:.2f} |", flush=True)


if __name__ == "__main__":
    main()
