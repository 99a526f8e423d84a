"""What a search leaves: its trials, and the best one's flags and model."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from paddlish.errors import ModelFileError

TRIALS, BEST_FLAGS = "trials.jsonl", "best.flags"


@dataclass(frozen=True)
class Trial:
    number: int
    state: str
    """`complete`, `pruned` or `failed`."""
    metric: str
    score: float | None
    seconds: float
    values: dict[str, str]
    """By path, as `--set` takes them. The trial of the config's own values has none."""
    error: str = ""

    def __str__(self) -> str:
        values = " ".join(f"{path}={x}" for path, x in self.values.items())
        outcome = f"failed ({self.error})" if self.error else f"{self.metric}={self.score:g}"
        pruned = ", pruned" * (self.state == "pruned")
        took = f"{self.seconds:.1f} s"
        return f"Trial {self.number}: {outcome}{pruned}, {took}: {values or 'the config as it is'}"


@dataclass(frozen=True)
class SearchResult:
    trials: list[Trial] = field(repr=False)
    """From the best to the worst, with the complete ones first."""
    best: Path
    """The folder of the best trial's model."""
    flags: Path
    """A file for `paddlish train --flagfile`, which trains that model."""

    def __str__(self) -> str:
        own = [str(x) for x in self.trials[1:] if not x.values]
        lines = [f"The best of {len(self.trials)} trials:", str(self.trials[0]), *own]
        return "\n  ".join(lines) + f"\nIts model is {self.best}, and its flags are in {self.flags}"


def trials_text(trials: Sequence[Trial]) -> str:
    return "".join(f"{json.dumps(asdict(trial))}\n" for trial in trials)


def read_trials(folder: str) -> list[Trial]:
    if not (path := Path(folder, TRIALS)).is_file():
        return []
    try:
        return [Trial(**json.loads(line)) for line in path.read_bytes().splitlines()]
    except (ValueError, TypeError):
        raise ModelFileError(f"{path} is damaged; run the search again to rewrite it") from None
