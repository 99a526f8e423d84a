"""Sets a job up and runs it. Mistakes in the config surface before Numba is imported."""

import logging
import os
import random
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from paddlish.checkpoint import model_folder
from paddlish.checkpoint.save_dir import Retention, SaveDir
from paddlish.config.loading import Config, importing_from, load_config
from paddlish.data.loader.data_loader import DataLoader
from paddlish.errors import ConfigError
from paddlish.graph.lowering import lower
from paddlish.graph.settings import DataSource
from paddlish.runtime.options import EngineOptions
from paddlish.training.device import find_gpu, new_executor
from paddlish.training.jobs.context import Dataset, Job
from paddlish.training.jobs.starting import Start, find_start
from paddlish.training.jobs.tested_models import tested_models
from paddlish.training.logging.progress import Progress
from paddlish.training.options import MAX_SEED, JobOptions, OptionError
from paddlish.training.process_group import SINGLE_PROCESS, ProcessGroup

logger = logging.getLogger("paddlish")


def run_job(options: JobOptions, progress: Progress | None = None) -> None:
    """Run `options.job`. Its log goes to the logger named `paddlish`."""
    with ExitStack() as stack:
        group = SINGLE_PROCESS
        if not options.local:
            from paddlish.distributed.init import init_process_group

            group = stack.enter_context(init_process_group(options))
        options = group.adjust_options(options)
        if options.use_gpu or options.log_device_placement:
            # A GPU's tape differs from the CPU's, so if one rank falls back, all do.
            found = group.all_gather(bool(find_gpu(options, options.trainer_count)))
            options = replace(options, use_gpu=all(found))
        save_dir = None
        if options.job == "train" and options.trainer_id == 0 and group.is_root:
            max_to_keep = 1 if options.save_only_one else options.max_to_keep
            retention = Retention(max_to_keep, options.keep_checkpoint_every_n_hours)
            save_dir = SaveDir(options.save_dir, retention, options.run_id)
            stack.callback(save_dir.close)
            if os.path.isdir(options.save_dir):  # A new one waits until the config proves sound.
                save_dir.acquire()
        start = group.broadcast(find_start(options) if group.is_root else Start())
        shown = progress if progress and group.is_root else Progress()
        _run(_seeded(options, start, group), shown, start, save_dir, group)


def _seeded(options: JobOptions, start: Start, group: ProcessGroup) -> JobOptions:
    if options.seed:
        return options
    if start.manifest:
        seed, source = start.manifest.seed, "the checkpoint"
    else:
        seed, source = group.broadcast(1 + time.time_ns() % MAX_SEED), "the clock"
    logger.info("The seed, taken from %s, is %d", source, seed)
    return replace(options, seed=seed)


def _run(
    options: JobOptions,
    progress: Progress,
    start: Start,
    save_dir: SaveDir | None,
    group: ProcessGroup,
) -> None:
    # Configs and providers draw from the global generators.
    random.seed(options.seed)
    np.random.seed(options.seed)

    mode = None if options.embedding_mode == "unspecified" else options.embedding_mode
    path, saved = _config_path(options, start), partial(_first_model, options, start)
    config = load_config(path, options.config_args, options.config_presets, mode, saved)
    model = config.model
    model_folder.check_parameter_names(model)
    if not model.inputs:
        raise ConfigError("no data layer leads to an output", str(config.path))

    with importing_from(config.folders), ExitStack() as stack:
        is_train = options.job != "test"
        spec = model.train_data if is_train else model.test_data
        if spec is None:
            wanted = "train_list" if is_train else "test_list"
            message = f"--job={options.job} needs a {wanted} in define_py_data_sources2"
            raise ConfigError(message, str(config.path))
        data = open_dataset(spec, config, options, stack, is_train=is_train, group=group)
        held_out = None
        if options.job == "train" and model.test_data:
            held_out = open_dataset(
                model.test_data, config, options, stack, is_train=False, group=group
            )
        _launch(Job(options, config, progress, data, held_out, start, save_dir))


def _first_model(options: JobOptions, start: Start) -> str | None:
    return next(tested_models(options))[1] if options.job == "test" else start.folder


def _config_path(options: JobOptions, start: Start) -> Path:
    if options.config:
        return Path(options.config)
    folder = _first_model(options, start)
    if folder is None:
        raise OptionError("name a config, as in --config=trainer_config.py")
    return model_folder.saved_config(folder)


def open_dataset(
    spec: DataSource,
    config: Config,
    options: JobOptions,
    stack: ExitStack,
    *,
    is_train: bool,
    group: ProcessGroup = SINGLE_PROCESS,
) -> Dataset:
    model = config.model
    loader = DataLoader(
        config.readers.bind(spec, model),
        model.inputs,
        is_train=is_train,
        folders=config.folders,
        never_shuffle=options.job == "test",
        workers=options.data_workers,
    )
    stack.enter_context(closing(loader))
    return Dataset(
        loader, lower(model, loader.types), model.settings.batch_size, options.seed, group
    )


def _launch(job: Job) -> None:
    from paddlish.training.memory_estimate import plan_memory  # Slow, as are the jobs' own modules.

    job.group.prepare(job)
    plan_memory(job)
    options = job.options
    engine_options = EngineOptions(
        threads=options.trainer_count,
        seed=options.seed,
        carry_state=options.prev_batch_state,
        beam_size=options.beam_size,
        dtype=np.float64 if options.job == "checkgrad" else np.float32,
        tuning=options.tuning,
        gpu=options.gpu(),
    )
    with new_executor(engine_options) as executor:
        import_module(f"{__package__}.{options.job}").run(job, executor)
