"""The flags of `paddlish tune`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from paddlish.errors import OptionError
from paddlish.extras import require_extra
from paddlish.training.flags import check_flags, flag
from paddlish.training.options import JobOptions

DEFAULT_TRIALS = 30
TRAINING_FLAGS = (
    "config",
    "config_args",
    "set",
    "num_passes",
    "early_stopping",
    "metric",
    "seed",
    "precision",
    "trainer_count",
)
"""Those of `train` that `tune` takes too."""


@dataclass(frozen=True)
class SearchOptions:
    save_dir: str = flag(
        "search", "For the trials and the best model.", rule=(bool, "must name a folder")
    )
    trials: int = flag(
        0,
        f"How many to run in all.  [default: {DEFAULT_TRIALS}, or no limit with --seconds]",
        min=0,
    )
    seconds: float = flag(0.0, "Start no trial after this long.", min=0)
    folds: int = flag(
        0, "Score a trial by cross-validation on the training data, not on the test.", min=0, max=20
    )
    parallel: int = flag(
        0, "Trials side by side, which share the threads.  [default: one for each]", min=0
    )
    prune: bool = flag(True, "End a trial early if it is behind the median of the others.")
    storage: str = flag(
        "", "Share the search through this database URL, or file on a shared disk.", metavar="URL"
    )

    def __post_init__(self) -> None:
        check_flags(self)
        if self.folds == 1:
            raise OptionError("--folds needs at least 2")


def split_flags(flags: Mapping[str, Any]) -> tuple[SearchOptions, JobOptions]:
    """Those of the search, and those of each trial."""
    require_extra("tune", "optuna", "a search")
    own = {name: x for name, x in flags.items() if name not in TRAINING_FLAGS}
    return SearchOptions(**own), JobOptions(**{x: flags[x] for x in flags.keys() - own.keys()})
