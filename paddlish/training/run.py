"""From options to a running job: finds where it starts, loads its config, and opens its data."""

import logging
import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from paddlish.checkpoint import model_folder
from paddlish.checkpoint.save_dir import Retention, SaveDir
from paddlish.config.given_data import GivenData
from paddlish.config.loading import Config, importing_from, load_config
from paddlish.config.overrides import Overrides, model_overrides
from paddlish.errors import ConfigError, ModelFileError, OptionError
from paddlish.paths import is_yaml
from paddlish.training.dataset import Dataset, open_dataset
from paddlish.training.device import find_gpu, log_precision
from paddlish.training.find_model import Start, find_start, models_to_test
from paddlish.training.job import Job
from paddlish.training.jobs import checkgrad, test, train
from paddlish.training.jobs import time as time_steps
from paddlish.training.logging.progress import Progress
from paddlish.training.memory_estimate import plan_memory
from paddlish.training.options import MAX_SEED, DefaultPasses, DefaultPrecision, JobOptions
from paddlish.training.process_group import SINGLE_PROCESS, ProcessGroup

logger = logging.getLogger("paddlish")

_JOBS = {"train": train.run, "test": test.run, "time": time_steps.run, "checkgrad": checkgrad.run}


def run_job(
    options: JobOptions,
    progress: Progress | None = None,
    group: ProcessGroup = SINGLE_PROCESS,
    given: GivenData | None = None,
) -> None:
    """Run `options.job` as one rank of `group`. Its log goes to the logger named `paddlish`."""
    with open_job(options, progress, group, given) as job:
        _JOBS[options.job](job)


@contextmanager
def open_job(
    options: JobOptions,
    progress: Progress | None = None,
    group: ProcessGroup = SINGLE_PROCESS,
    given: GivenData | None = None,
    saves: bool = True,
) -> Iterator[Job]:
    options = _choose_device(group.adjust_options(options), group)
    shown = progress if progress and group.is_root else Progress()
    with ExitStack() as stack:
        save_dir = _open_save_dir(options, stack) if group.is_root and saves else None
        start = group.broadcast(find_start(options) if group.is_root else Start())
        options = _choose_seed(options, start, group)
        config = _load_config(options, start, given)
        options = _choose_precision(_choose_passes(options, config), config)
        stack.enter_context(importing_from(config.folders))
        data, held_out = _open_data(options, config, group, stack)
        job = Job(options, config, shown, data, held_out, start, save_dir)
        group.prepare(
            options, config, [x.loader for x in job.datasets], [x.network for x in job.datasets]
        )
        plan_memory(job)
        yield job


def _choose_device(options: JobOptions, group: ProcessGroup) -> JobOptions:
    if not (options.use_gpu or options.log_device_placement):
        return options
    # A GPU's tape differs from the CPU's, so if one rank falls back, all do.
    found = group.all_gather(bool(find_gpu(options, options.trainer_count)))
    return replace(options, use_gpu=all(found))


def _open_save_dir(options: JobOptions, stack: ExitStack) -> SaveDir | None:
    if options.job != "train" or options.trainer_id != 0:
        return None
    max_to_keep = 1 if options.save_only_one else options.max_to_keep
    retention = Retention(max_to_keep, options.keep_checkpoint_every_n_hours)
    save_dir = stack.enter_context(closing(SaveDir(options.save_dir, retention, options.run_id)))
    if os.path.isdir(options.save_dir):  # A new one waits until the config proves sound.
        save_dir.acquire()
    return save_dir


def _choose_seed(options: JobOptions, start: Start, group: ProcessGroup) -> JobOptions:
    if options.seed:
        return options
    if start.manifest:
        seed, source = start.manifest.seed, "the checkpoint"
    else:
        seed, source = group.broadcast(1 + time.time_ns() % MAX_SEED), "the clock"
    logger.info("The seed, taken from %s, is %d", source, seed)
    return replace(options, seed=seed)


def _choose_passes(options: JobOptions, config: Config) -> JobOptions:
    """The config's `num_passes` is where the run ends, whichever pass it starts at."""
    end = config.model.settings.num_passes
    if end is None or not isinstance(options.num_passes, DefaultPasses):
        return options
    start = options.start_pass if options.job == "train" else 0
    if start >= end:
        raise OptionError(f"the config ends after {end} pass(es), so give --num_passes to go on")
    return replace(options, num_passes=end - start)


def _choose_precision(options: JobOptions, config: Config) -> JobOptions:
    if isinstance(options.precision, DefaultPrecision) and options.uses("precision"):
        options = replace(options, precision=config.model.settings.precision)
    log_precision(options.precision)
    return options


def _load_config(options: JobOptions, start: Start, data: GivenData | None) -> Config:
    def saved_model() -> str | None:
        return next(models_to_test(options))[1] if options.job == "test" else start.folder

    if options.config:
        path = Path(options.config)
    elif folder := saved_model():
        path = _original_of(model_folder.saved_config(folder))
    else:
        raise OptionError("name a config, as in --config=trainer_config.py")

    # Configs and providers draw from the global generators.
    random.seed(options.seed)
    np.random.seed(options.seed)
    mode = None if options.embedding_mode == "unspecified" else options.embedding_mode
    overrides = Overrides(options.set, _inherited_overrides(options, start, saved_model))
    presets = options.config_presets
    config = load_config(
        path,
        options.config_args,
        presets,
        mode,
        saved_model,
        data,
        overrides,
        trains=options.job != "test",
    )
    if overrides.applied:
        logger.info("The config runs with --set %s", " --set ".join(overrides.applied))
    model_folder.check_parameter_names(config.model)
    if not config.model.inputs:
        raise ConfigError("no data layer leads to an output", str(config.path))
    return config


def _inherited_overrides(
    options: JobOptions, start: Start, saved_model: Callable[[], str | None]
) -> list[str]:
    """A run of its own keeps only those that its parameters depend on."""
    if start.manifest:
        return start.manifest.overrides
    saved = []
    with suppress(ModelFileError):  # Loading the model will say so, after any error in the config.
        saved = model_folder.saved_overrides(folder) if (folder := saved_model()) else []
    return model_overrides(saved) if options.config or options.config_args else saved


def _original_of(copy: Path) -> Path:
    """The same YAML config in a folder above the model, since its paths start from there."""
    for folder in copy.resolve().parents[1:] if is_yaml(copy) else ():
        with suppress(OSError):
            if (folder / copy.name).read_bytes() == copy.read_bytes():
                return folder / copy.name
    return copy


def _open_data(
    options: JobOptions, config: Config, group: ProcessGroup, stack: ExitStack
) -> tuple[Dataset, Dataset | None]:
    """The job's own data, and the test data of a training job."""
    model, is_train = config.model, options.job != "test"
    spec = model.train_data if is_train else model.test_data
    if spec is None:
        wanted = "train_list" if is_train else "test_list"
        message = f"--job={options.job} needs a {wanted} in define_py_data_sources2"
        raise ConfigError(message, str(config.path))
    data = open_dataset(spec, config, options, stack, is_train=is_train, group=group)
    if options.job != "train" or model.test_data is None:
        return data, None
    return data, open_dataset(model.test_data, config, options, stack, is_train=False, group=group)
