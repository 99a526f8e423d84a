"""Kill a training run at random moments, resume it each time, and compare it with an unbroken one.

    python scripts/kill_test/run.py --kills=100

Every other kill is aimed at a save. It exits with 1 unless both runs end on the same bytes, and
have logged the same metrics for every pass and test.
"""

import argparse
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FLAGS = [
    f"--config={Path(__file__).with_name('config.py').resolve()}",
    "--resume",
    "--prev_batch_state",
    "--save_model_secs=0.03",
    "--max_to_keep=3",
    "--log_period=20",
    "--dot_period=0",
]
METRICS = re.compile(r"\] ( (?:Pass=|Batch=|Test samples=).*)")


def start(save_dir, passes):
    flags = *FLAGS, f"--save_dir={save_dir}", f"--num_passes={passes}"
    command = sys.executable, "-m", "paddlish", "train", *flags
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def finish(save_dir, passes):
    with start(save_dir, passes) as process:
        log = process.stderr.read()
    if process.returncode:
        sys.exit(log)
    return log


def kill_once(save_dir, cue, times, delay):
    """Wait until `cue` has been logged so many times, and then for `delay` seconds."""
    log = ""
    with start(save_dir, 10**6) as process:
        while log.count(cue) < times and (line := process.stderr.readline()):
            log += line
        time.sleep(delay)
        process.kill()
        log += process.stderr.read()
    if process.returncode != -signal.SIGKILL or "Passing over" in log:
        sys.exit(log)
    return log


def contents(folder):
    """The manifest is left out, as it has the time of day."""
    return {x.name: x.read_bytes() for x in folder.iterdir() if x.name != "checkpoint.json"}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1, help="of the moments of the kills")
    options = parser.parse_args()
    rng = random.Random(options.seed)

    with tempfile.TemporaryDirectory() as scratch:
        killed, reference = Path(scratch, "killed"), Path(scratch, "reference")
        log, in_saves = "", 0
        for number in range(options.kills):
            if number % 2:
                log += kill_once(killed, "Saving", rng.randint(2, 4), rng.uniform(0, 0.02))
            else:
                log += kill_once(killed, "\n", rng.randint(0, 25), rng.uniform(0, 0.3))
            in_saves += any(killed.glob(".unfinished-*"))
        passes = 2 + max(map(int, re.findall(r" Pass=(\d+)", log)), default=0)
        log += finish(killed, passes)
        reference_log = finish(reference, passes)

        checks = {
            "parameters and training state": contents(killed / "latest")
            == contents(reference / "latest"),
            "best model": (killed / "best").readlink() == (reference / "best").readlink(),
            "logged metrics": set(METRICS.findall(log)) == set(METRICS.findall(reference_log)),
            "resumed": "Resuming from" in log,
            "no leftovers": not any(killed.glob(".unfinished-*")),
        }
    mid_pass = len(re.findall(r"Resuming .* after batch", log))
    print(
        f"{options.kills} kills in {passes} passes: {in_saves} left a save or a deletion half done"
    )
    print(f"{log.count('Resuming from')} resumes, {mid_pass} of them in the middle of a pass")
    for name, holds in checks.items():
        print(f"{name}: {'ok' if holds else 'FAILED'}")
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
