"""The flags of `paddlish train`. To add one, declare it here and list it in command-line.md."""

from dataclasses import dataclass, field
from typing import Literal

from paddlish.checkpoint import MissingStrategy
from paddlish.config.arguments import parse_overrides
from paddlish.errors import OptionError as OptionError
from paddlish.graph import EmbeddingMode, Precision
from paddlish.resources import core_count, parse_size
from paddlish.runtime.options import GpuOptions, Tuning
from paddlish.training.flags import JobName, check_flags, flag, flags_of

MAX_THREADS = 1024
MAX_RANKS_PER_HOST = 1024
MAX_SEED = 2**32 - 1

_TRAIN, _TEST, _PASSES = ("train",), ("test",), ("train", "test")
_ON_GPU, _IN_CLUSTER = ("use_gpu", True), ("local", False)


class AllCores(int):
    """A thread count that the user has not chosen, so the ranks of a host may divide it."""


class DefaultPasses(int):
    """A number of passes that the user has not chosen, so the config may give another."""


class DefaultPrecision(str):
    """A precision that the user has not chosen, so the config may give another."""


def available_cores() -> int:
    return AllCores(core_count())


@dataclass(frozen=True, kw_only=True)
class DeviceOptions:
    """The flags that `paddlish predict` has too."""

    precision: Precision = flag(  # noqa: RUF009
        DefaultPrecision("float32"),
        "Of the factors in large products. bfloat16 is faster on some processors.",
        jobs=("train", "test", "time"),
        strict=True,
    )
    use_gpu: bool = flag(False, "Run on an NVIDIA GPU.")
    gpu_id: int = flag(
        0, "Which one, among those in CUDA_VISIBLE_DEVICES.", only_with=_ON_GPU, per_host=True
    )
    allow_soft_placement: bool = flag(False, "Use the CPU if no GPU can be used.")
    log_device_placement: bool = flag(False, "Log where each layer and parameter lives.")
    allow_growth: bool = flag(
        True, "Take the GPU's memory as it is needed, and not all at the start.", only_with=_ON_GPU
    )
    gpu_memory_fraction: float = flag(
        1.0,
        "The most of the GPU's memory to take.",
        only_with=_ON_GPU,
        rule=(lambda x: 0 < x <= 1, "is above 0 and at most 1"),
    )

    def __post_init__(self) -> None:
        check_flags(self)
        if self.use_gpu and self.gpu_id < 0:  # Paddle's scripts pass -1 for the CPU.
            raise OptionError(f"--gpu_id must be at least 0; got {self.gpu_id}")
        if self.use_gpu and self.precision != "float32":
            raise OptionError(
                f"the precision {self.precision} is for the CPU; "
                "leave out --use_gpu, or give --precision=float32"
            )

    def gpu(self) -> GpuOptions | None:
        """The requested GPU, whether or not it exists."""
        if not self.use_gpu:
            return None
        fraction = None if self.gpu_memory_fraction == 1 else self.gpu_memory_fraction
        return GpuOptions(
            self.gpu_id,
            self.allow_growth,
            fraction,
            self.log_device_placement,
            self.allow_soft_placement,
        )


@dataclass(frozen=True)
class JobOptions(DeviceOptions):
    """An empty path is one that was not given."""

    config: str = flag("", "The config. By default, the one saved with the model.", metavar="FILE")
    config_args: str = flag("", "Values for get_config_arg.", metavar="K=V,K=V")
    set: tuple[str, ...] = flag(
        (),
        "Replace a value of the config, as in layers.hidden.size=128. May be repeated.",
        metavar="PATH=VALUE",
    )
    job: JobName = flag("train", "What to do.")  # noqa: RUF009
    num_passes: int = flag(
        DefaultPasses(100),
        "Passes (epochs) to train; with --resume or --job=test, where to stop. "
        "The config's settings may give another default.",
        jobs=_PASSES,
        min=1,
    )
    trainer_count: int = flag(
        available_cores,
        "Threads.  [default: the cores available]",
        min=1,
        max=MAX_THREADS,
        per_host=True,
    )
    data_workers: int = flag(
        0,
        "Processes that read the provider's files in parallel. 0 uses none.",
        min=0,
        max=MAX_THREADS,
        per_host=True,
    )
    memory_budget: str = flag(
        "",
        "Memory for shuffled and cached samples, such as 2G; the rest go to disk.  "
        "[default: half of what the model leaves]",
        rule=(
            lambda x: not x or (parse_size(x) or 0) >= 2**20,
            "is a size of at least 1M, such as 2G",
        ),
        per_host=True,
        metavar="SIZE",
    )
    seed: int = flag(
        1, "Seeds initial values, shuffling and dropout. 0 draws a seed.", min=0, max=MAX_SEED
    )

    # Saving and loading
    save_dir: str = flag(
        "./output/model",
        "Where each pass's model goes.",
        rule=(bool, "must name a folder"),
        metavar="DIR",
    )
    saving_period: int = flag(1, "Save every Nth pass, and the last.", jobs=_PASSES, min=1)
    saving_period_by_batches: int = flag(
        0, "Also test and save every N batches.", jobs=_TRAIN, min=0
    )
    save_model_secs: float = flag(
        0.0,
        "Also save when this long has passed since the last.",
        jobs=_TRAIN,
        min=0,
        metavar="SECS",
    )
    max_to_keep: int = flag(
        0, "Keep just the newest N models, and the best. 0 keeps all.", jobs=_TRAIN, min=0
    )
    keep_checkpoint_every_n_hours: float = flag(
        0.0, "Spare one model this often from that.", jobs=_TRAIN, min=0, metavar="HOURS"
    )
    save_only_one: bool = flag(False, "The same as --max_to_keep=1.", jobs=_TRAIN)
    resume: bool = flag(
        False, "Continue from the newest checkpoint in --save_dir, if there is one.", jobs=_TRAIN
    )
    run_id: str = flag(
        "", "Resume, but only from what a run with this id has saved.", jobs=_TRAIN, metavar="TEXT"
    )
    early_stopping: int = flag(
        0, "Stop after N tests with no improvement in --metric.", jobs=_TRAIN, min=0
    )
    metric: str = flag(
        "",
        "The test metric that picks the best model.  [default: cost]",
        jobs=_TRAIN,
        metavar="NAME",
    )
    init_model_path: str = flag("", "The saved model to start from, or to test.", metavar="DIR")
    start_pass: int = flag(
        0,
        "Carry on from the pass before this one in --save_dir.",
        jobs=("train", "time", "checkgrad"),
        min=0,
    )
    load_missing_parameter_strategy: MissingStrategy = flag(  # noqa: RUF009
        "fail", "What to do when a parameter has no file."
    )

    # Testing
    test_period: int = flag(
        0, "Also test every N batches; for --job=time, the steps.", jobs=("train", "time"), min=0
    )
    average_test_period: int = flag(
        0, "Evaluate the averaged model on recent batches every N.", jobs=_TRAIN, min=0
    )
    test_pass: int = flag(-1, "The first pass of --save_dir to test.", jobs=_TEST, min=-1)
    test_wait: int = flag(0, "If not 0, wait for a pass that is not saved yet.", jobs=_TEST)
    model_list: str = flag(
        "", "A file of model folders to test, one a line.", jobs=_TEST, strict=True, metavar="FILE"
    )
    predict_output_dir: str = flag(
        "", "Write the outputs to DIR/rank-00000.", jobs=_TEST, strict=True, metavar="DIR"
    )

    # Logging
    log_period: int = flag(100, "Log the cost (loss) every N batches.", jobs=_PASSES, min=1)
    show_parameter_stats_period: int = flag(
        0, "Log values and gradients every N batches.", jobs=_TRAIN, min=0
    )
    tensorboard: bool = flag(
        False, "Also write event files, in --save_dir/tensorboard.", jobs=_TRAIN
    )

    # The model
    prev_batch_state: bool = flag(False, "Carry RNN state from each batch to the next.")
    beam_size: int = flag(1, "How many ids maxid_layer gives for each row.", min=1)
    embedding_mode: Literal["unspecified", EmbeddingMode] = flag(
        "unspecified", "The mode of every embedding table, whatever the config says."
    )
    checkgrad_eps: float = flag(
        1e-5,
        "The fraction by which each probe changes the cost.",
        jobs=("checkgrad",),
        rule=(lambda x: 0 < x < 1, "must be between 0 and 1"),
    )
    feed_data: bool = flag(False, "Time fresh batches instead of the first one.", jobs=("time",))
    with_cost: bool = flag(True, "Passed to the config.")
    parallel_nn: bool = flag(False, "Passed to the config.")
    trainer_id: int = flag(0, "Passed to the config. Only trainer 0 saves.", min=0)

    # A cluster
    local: bool = flag(
        True, "If false, the ranks that mpiexec or srun has started run the job together."
    )
    shard_tables: Literal["auto", "all", "none"] = flag(
        "auto", "Which embedding tables are sharded among the ranks, by row.", only_with=_IN_CLUSTER
    )
    rank_timeout: int = flag(
        60,
        "End the job if a rank is silent for so long. 0 waits.",
        only_with=_IN_CLUSTER,
        min=0,
        max=10**6,
        metavar="SECS",
    )

    tuning: Tuning = field(default_factory=Tuning)
    """Has no flag: it lets tests force the engine's choices."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, declared in FLAGS.items():
            if declared.strict and getattr(self, name) != declared.default:
                declared.require_job(self.job)
        parse_overrides(self.set)
        if self.resume and self.start_pass:
            raise OptionError("--resume finds its own pass, so it cannot have a --start_pass")
        if self.save_only_one and self.max_to_keep > 1:
            raise OptionError(f"--save_only_one is at odds with --max_to_keep={self.max_to_keep}")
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

    def uses(self, name: str) -> bool:
        """Whether the flag called `name` has any effect on this job."""
        declared = FLAGS[name]
        if declared.only_with and getattr(self, declared.only_with[0]) != declared.only_with[1]:
            return False
        return self.job in declared.jobs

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


FLAGS = flags_of(JobOptions)
