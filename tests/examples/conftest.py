import random
from pathlib import Path

import pytest

from tests.command import logged_metrics, run_command

ROOT = Path(__file__).parents[2]


class Examples:
    """Runs the example configs in a folder that holds made-up data where they look for theirs."""

    root = ROOT

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, lines):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in lines), "utf-8")

    def run(self, config, *flags, status=0):
        config = ROOT / "configs" / f"{config}.py"
        return run_command(self.folder, "train", f"--config={config}", *flags, status=status)

    def train(self, config, passes, *flags):
        """Saves the last pass in `model`, and returns the metrics of the last test."""
        log = self.run(config, "--save_dir=output", f"--num_passes={passes}", *flags)
        self.model = f"output/pass-{passes - 1:05d}"
        return logged_metrics(log, "Test samples=")[-1]

    def predict(self, config, args="", *flags, status=0):
        flags = "--job=test", f"--init_model_path={self.model}", *flags
        return self.run(config, f"--config_args=is_predict=1,{args}", *flags, status=status)


@pytest.fixture
def examples(tmp_path):
    return Examples(tmp_path)


@pytest.fixture
def rng():
    return random.Random(0)
