"""What to run and how: the flags of `paddlish train`, apart from any command line."""

import math
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from paddlish.checkpoint import MissingStrategy
from paddlish.errors import OptionError as OptionError
from paddlish.graph.settings import EmbeddingMode
from paddlish.resources import parse_size
from paddlish.runtime.options import Tuning
from paddlish.training.device import DeviceOptions

JobName = Literal["train", "test", "time", "checkgrad"]
Sharding = Literal["auto", "all", "none"]

MAX_THREADS = 1024
MAX_RANKS_PER_HOST = 1024
MAX_SEED = 2**32 - 1

_CHOICES = {
    "job": get_args(JobName),
    "load_missing_parameter_strategy": get_args(MissingStrategy),
    "shard_tables": get_args(Sharding),
}
_RANGES = {
    "num_passes": (1, math.inf),
    "start_pass": (0, math.inf),
    "saving_period": (1, math.inf),
    "saving_period_by_batches": (0, math.inf),
    "save_model_secs": (0, math.inf),
    "max_to_keep": (0, math.inf),
    "keep_checkpoint_every_n_hours": (0, math.inf),
    "early_stopping": (0, math.inf),
    "test_period": (0, math.inf),
    "test_pass": (-1, math.inf),
    "log_period": (1, math.inf),
    "show_parameter_stats_period": (0, math.inf),
    "average_test_period": (0, math.inf),
    "seed": (0, MAX_SEED),
    "trainer_count": (1, MAX_THREADS),
    "data_workers": (0, MAX_THREADS),
    "beam_size": (1, math.inf),
    "trainer_id": (0, math.inf),
    "rank_timeout": (0, 10**6),
}


class AllCores(int):
    """A thread count that the user has not chosen, so the ranks of a host may divide it."""


def available_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    return AllCores(min(len(usable_cores()), quota_cores()))


def usable_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def quota_cores() -> int:
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):  # No such controller, or a quota of "max".
        return sys.maxsize
    return math.ceil(quota / period)


@dataclass(frozen=True)
class JobOptions(DeviceOptions):
    """Each field is the flag of the same name. An empty path is one that was not given."""

    config: str = ""
    config_args: str = ""
    job: JobName = "train"
    num_passes: int = 100
    trainer_count: int = field(default_factory=available_cores)
    data_workers: int = 0
    memory_budget: str = ""
    seed: int = 1

    save_dir: str = "./output/model"
    saving_period: int = 1
    saving_period_by_batches: int = 0
    save_model_secs: float = 0.0
    max_to_keep: int = 0
    keep_checkpoint_every_n_hours: float = 0.0
    save_only_one: bool = False
    resume: bool = False
    run_id: str = ""
    early_stopping: int = 0
    metric: str = ""
    init_model_path: str = ""
    start_pass: int = 0
    load_missing_parameter_strategy: MissingStrategy = "fail"

    test_period: int = 0
    average_test_period: int = 0
    test_pass: int = -1
    test_wait: int = 0
    model_list: str = ""
    predict_output_dir: str = ""

    log_period: int = 100
    show_parameter_stats_period: int = 0
    tensorboard: bool = False

    prev_batch_state: bool = False
    beam_size: int = 1
    embedding_mode: Literal["unspecified", EmbeddingMode] = "unspecified"
    checkgrad_eps: float = 1e-5
    feed_data: bool = False
    with_cost: bool = True
    parallel_nn: bool = False
    trainer_id: int = 0

    local: bool = True
    shard_tables: Sharding = "auto"
    rank_timeout: int = 60

    tuning: Tuning = field(default_factory=Tuning)
    """Has no flag: it lets tests force the engine's choices."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, choices in _CHOICES.items():
            if (choice := getattr(self, name)) not in choices:
                raise OptionError(f"--{name} is one of {', '.join(choices)}; got '{choice}'")
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if not low <= value <= high:
                limit = f"at most {high}" if value > high else f"at least {low}"
                raise OptionError(f"--{name} must be {limit}; got {value}")
        for name in ("model_list", "predict_output_dir"):
            if getattr(self, name) and self.job != "test":
                raise OptionError(f"--{name} needs --job=test")
        if self.memory_budget and (parse_size(self.memory_budget) or 0) < 2**20:
            got = self.memory_budget
            raise OptionError(f"--memory_budget is a size of at least 1M, such as 2G; got '{got}'")
        if not self.save_dir:
            raise OptionError("--save_dir must name a folder")
        if self.resume and self.start_pass:
            raise OptionError("--resume finds its own pass, so it cannot have a --start_pass")
        if self.save_only_one and self.max_to_keep > 1:
            raise OptionError(f"--save_only_one is at odds with --max_to_keep={self.max_to_keep}")
        if not 0 < self.checkgrad_eps < 1:
            raise OptionError(f"--checkgrad_eps must be between 0 and 1; got {self.checkgrad_eps}")
        if self.average_test_period % self.log_period:
            raise OptionError(
                f"--average_test_period must be a multiple of --log_period, {self.log_period}"
            )
        if self.job == "test" and self.test_pass >= self.num_passes:
            raise OptionError(f"--test_pass must be below --num_passes, {self.num_passes}")
        if not self.local and self.job == "checkgrad":
            raise OptionError("--job=checkgrad runs on one machine; leave out --local=false")
        if not self.local and self.trainer_id:
            raise OptionError(
                "with --local=false the ranks are one trainer; leave out --trainer_id"
            )

    @property
    def config_presets(self) -> dict[str, str]:
        """What `get_config_arg` finds without any `--config_args`."""
        return {
            "trainer_id": str(self.trainer_id),
            "with_cost": str(int(self.with_cost)),
            "parallel_nn": str(int(self.parallel_nn)),
            "local": str(int(self.local)),
            "use_gpu": str(int(self.use_gpu)),
            "cudnn_version": "0",
        }
