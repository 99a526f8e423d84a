"""A search from start to end: reads the data, runs the workers, and trains the best trial."""

import logging
import math
import multiprocessing
import os
import signal
import time
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from paddlish.checkpoint.io import wrap_os_errors
from paddlish.checkpoint.locking import locked
from paddlish.checkpoint.metrics_file import METRICS
from paddlish.config.arguments import parse_overrides
from paddlish.config.given_data import GivenData
from paddlish.config.loading import isolated_config
from paddlish.config.overrides import OverrideSpecs
from paddlish.data.cache import DataCache
from paddlish.errors import OptionError, PaddlishError, describe_error
from paddlish.search.options import TRAINING_FLAGS, SearchOptions
from paddlish.search.results import BEST_FLAGS, TRIALS, SearchResult, Trial, trials_text
from paddlish.search.space import given_space, space_of
from paddlish.search.study import Search
from paddlish.search.trial import Objective, fold_splits
from paddlish.training.options import FLAGS, DefaultPasses, DefaultPrecision, JobOptions
from paddlish.training.run import run_job

logger = logging.getLogger("paddlish")

_LOCAL_FLAGS = ("config", "trainer_count")
"""Machines that share a search may differ in these."""


def run_search(
    options: SearchOptions, training: JobOptions, ranges: OverrideSpecs, data: GivenData
) -> SearchResult:
    """With no `ranges`, it takes those of the config."""
    space = given_space(ranges)
    deadline = time.monotonic() + (options.seconds or math.inf)
    if not training.seed:
        raise OptionError("tune compares trials that have one seed, so --seed cannot be 0")
    if both := space.keys() & (fixed := parse_overrides(training.set)):
        raise OptionError(f"{min(both)} is in both --set and --search")
    if any(Path(options.save_dir, x).exists() for x in ("latest", METRICS)):
        raise OptionError(f"{options.save_dir} holds a training run; give another --save_dir")
    workers = min(options.parallel or training.trainer_count, options.trials or math.inf)
    threads = max(training.trainer_count // int(workers), 1)
    each = replace(training, trainer_count=threads, save_dir=os.path.join(options.save_dir, "none"))
    with ExitStack() as stack:
        objective = stack.enter_context(
            closing(Objective(each, [replace(data, cache=DataCache())]))
        )
        with objective.open((), objective.splits[0]) as job:
            config, has_test_data = job.config, job.held_out is not None
        space = space or space_of(config, fixed)
        for name in ("num_passes", "precision"):
            if f"settings.{name}" in space and getattr(training, name) is not FLAGS[name].default:
                raise OptionError(f"--{name} would override every value of settings.{name}")
        # A wrong path is an error now, and not a failure of every trial.
        with objective.open([f"{x}={y.first}" for x, y in space.items()], objective.splits[0]):
            lines = [f"{path}={x}" for path, x in space.items()]
        if options.folds:
            objective.close()
            objective = Objective(each, fold_splits(config, options.folds))
            stack.enter_context(closing(objective))
        metric, sizes = objective.read()

        with wrap_os_errors(f"cannot keep a search in {options.save_dir}"):
            os.makedirs(options.save_dir, exist_ok=True)
            stack.enter_context(locked(options.save_dir))
        search = Search(options, objective, space, metric)
        flags = {f"--{x}": _flags(training, x) for x in TRAINING_FLAGS if x not in _LOCAL_FLAGS}
        facts = {"config": zlib.crc32(config.text), "ranges": lines, "data": sizes}
        search.start({"--folds": options.folds} | flags | facts)
        logger.info("Searching for the %s %s, over:", metric.direction, metric.name)
        for line in lines:
            logger.info("  %s", line)
        _run_workers(search, int(workers), deadline)
        objective.close()
        return _finish(search, training, data, has_test_data)


def _run_workers(search: Search, count: int, deadline: float) -> None:
    """Forked, so that they share the data that is read already."""
    context, workers = multiprocessing.get_context("fork"), []
    try:
        for number in range(count):
            errors, sender = context.Pipe(duplex=False)
            worker = context.Process(target=_work, args=(search, number, deadline, sender))
            worker.start()
            sender.close()
            workers.append((worker, errors))
        for worker, errors in workers:
            with suppress(EOFError):
                raise PaddlishError(errors.recv())
            worker.join()
            if worker.exitcode:
                raise PaddlishError(
                    f"a trial's process ended with the status {worker.exitcode}. If memory ran "
                    "out, lower --parallel. The same command continues the search"
                )
    finally:
        for worker, errors in workers:
            worker.kill()
            worker.join()
            errors.close()


def _work(search: Search, number: int, deadline: float, errors: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends it.
    try:
        search.work(number, deadline)
    except KeyboardInterrupt:
        errors.send("a trial was interrupted. The same command continues the search")
    except (PaddlishError, OSError, MemoryError) as error:
        errors.send(describe_error(error))


def _finish(
    search: Search, training: JobOptions, data: GivenData, has_test_data: bool
) -> SearchResult:
    """Trials save nothing, as that can take longer than they train. The best is trained again."""
    sign, folder = 1 if search.metric.direction == "min" else -1, Path(search.options.save_dir)

    def rank(trial: Trial) -> tuple[Any, ...]:
        return trial.state != "complete", trial.score is None, sign * (trial.score or 0)

    trials = sorted(search.trials(), key=rank)
    (folder / TRIALS).write_text(trials_text(trials), "utf-8")
    if not trials or trials[0].state != "complete":
        raise PaddlishError(f"no trial is complete. {' '.join(map(str, trials[:1]))}")
    best, run = trials[0], f"trial-{trials[0].number}"
    overrides = *training.set, *(f"{path}={value}" for path, value in best.values.items())
    training = replace(training, set=overrides, config=os.path.abspath(training.config))
    logger.info("Training trial %d again, to save its model", best.number)
    if not has_test_data:  # Only the folds were held out.
        training = replace(training, metric="", early_stopping=0)
    (folder / BEST_FLAGS).write_text(
        "".join(_flags(training, *(x for x in TRAINING_FLAGS if x != "trainer_count"))), "utf-8"
    )
    with isolated_config(training.config):
        saving = replace(training, save_dir=str(folder / run), max_to_keep=1, resume=True)
        run_job(saving, given=data)
    link = folder / "best"
    if link.is_symlink():
        link.unlink()
    link.symlink_to(Path(run, "best" if has_test_data else "latest"))
    return SearchResult(trials, link, folder / BEST_FLAGS)


def _flags(options: JobOptions, *names: str) -> list[str]:
    """The lines of a flag file."""
    lines = []
    for name in names:
        value, flag = getattr(options, name), FLAGS[name]
        is_automatic = isinstance(flag.default, DefaultPasses | DefaultPrecision)
        if value is not flag.default if is_automatic else value != flag.default:
            values: Sequence[object] = value if flag.is_repeated else [value]
            lines += [f"--{name}={x}\n" for x in values]
    return lines
