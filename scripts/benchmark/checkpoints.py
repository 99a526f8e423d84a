"""Times saving and loading a checkpoint, beside plain writes and reads of the same files.

    python scripts/benchmark/checkpoints.py [--folder=.] [--rows 100 4000000]

The plain write syncs each file and the folder. A resume reads large files from the disk, as a save
bypasses the page cache. The other reads find them in the cache. All fill fresh memory.
"""

import argparse
import logging
import os
import shutil
import statistics
import tempfile
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import timing

from paddlish.checkpoint import model_folder
from paddlish.training import checkpointer, run
from paddlish.training.options import JobOptions

CONFIG = Path(__file__).resolve().parents[1] / "kill_test" / "config.py"
OPERATIONS = "Save", "Load the parameters", "Resume"
STEPS = {
    "save": (checkpointer.Checkpointer, "save"),
    "find": (run, "find_start"),
    "parameters": (model_folder, "load_parameters"),
    "state": (checkpointer, "read_state"),
}


@contextmanager
def stopwatch():
    """Gives the seconds of each call of each of the steps."""
    seconds = defaultdict(list)

    def recorded(name, function):
        def call(*arguments, **options):
            call, results = partial(function, *arguments, **options), []
            seconds[name].append(timing.timed(lambda: results.append(call())))
            return results[0]

        return call

    with ExitStack() as stack:
        for name, place in STEPS.items():
            stack.enter_context(patch.object(*place, recorded(name, getattr(*place))))
        yield seconds


def plain_read(paths):
    """The seconds leave out freeing the memory, as those of loading do."""
    contents = []
    seconds = timing.timed(lambda: contents.extend(np.fromfile(path, np.uint8) for path in paths))
    return seconds, contents


def plain_write(folder, contents):
    folder.mkdir()
    for number, content in enumerate(contents):
        with (folder / str(number)).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    descriptor = os.open(folder, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


def measure(folder, rows):
    """Our seconds and the plain ones, for each operation. It leaves its run in `folder`."""
    shutil.rmtree(folder, ignore_errors=True)
    flags = {"config_args": f"words={rows},samples=16,average=0", "save_dir": str(folder)}
    passes = 5 if rows < 100_000 else 1  # A run's first save also describes the model.
    with stopwatch() as training:
        run.run_job(JobOptions(str(CONFIG), **flags, num_passes=passes))
    with stopwatch() as resuming:
        run.run_job(JobOptions(str(CONFIG), **flags, num_passes=passes, resume=True))
    paths = list((folder / "latest").iterdir())
    plain_read(paths)  # A virtual machine is slow to supply memory that it has not used lately.
    read_parameters = plain_read(path for path in paths if path.name.startswith("_"))[0]
    read_all, contents = plain_read(paths)
    resume = sum(resuming[step][0] for step in ("find", "parameters", "state"))
    write = timing.timed(partial(plain_write, folder / "plain", contents))
    return [
        (statistics.median(training["save"]), write),
        (resuming["parameters"][0], read_parameters),
        (resume, read_all),
    ]


def table_rows(folder, rows):
    milliseconds = 1e3 * timing.best_of(partial(measure, folder, rows))
    size = sum(path.stat().st_size for path in (folder / "latest").iterdir())
    for name, (ours, plain) in zip(OPERATIONS, milliseconds, strict=True):
        yield f"| {size / 1e6:,.2f} MB | {name} | {ours:,.1f} | {plain:,.1f} | {ours / plain:.2f} |"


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
            print(*table_rows(Path(parent, "run"), rows), sep="\n", flush=True)


if __name__ == "__main__":
    main()
