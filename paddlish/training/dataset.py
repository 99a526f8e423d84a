"""A job's training or test data, read pass by pass and split among the ranks."""

import logging
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

from paddlish.config.loading import Config
from paddlish.data.chunks import BatchGroup
from paddlish.data.loader.data_loader import DataLoader
from paddlish.data.loader.sharding import read_shards
from paddlish.graph.lowering import Network, lower
from paddlish.graph.settings import BUILT_IN_MODULE, DataSource
from paddlish.messages import show
from paddlish.paths import is_yaml
from paddlish.training.options import JobOptions
from paddlish.training.process_group import SINGLE_PROCESS, ProcessGroup

logger = logging.getLogger("paddlish")

_ENTRIES_SHOWN = 3

Pass = Generator[BatchGroup, None, None]
WaitWrapper = Callable[[Iterator[BatchGroup]], Iterator[BatchGroup]]


@dataclass(frozen=True)
class Dataset:
    """A data loader, and the model as lowered for its input types."""

    loader: DataLoader
    network: Network
    batch_size: int
    seed: int
    group: ProcessGroup = SINGLE_PROCESS

    @property
    def file_shards(self) -> int:
        """How many shards the file list is split into. With 1, every rank reads all of it."""
        group, loader = self.group, self.loader
        can_shard = group.splits_batches and loader.shuffles and len(loader.entries) >= group.size
        return group.size if can_shard else 1

    def read_pass(
        self,
        pass_id: int,
        *,
        another_follows: bool = False,
        file_shards: int | None = None,
        waits: WaitWrapper = iter,
    ) -> AbstractContextManager[Pass]:
        """One pass, in batch groups. `file_shards` overrides how the file list is split.

        `waits` wraps the batch groups that this rank reads. A collective follows each of them.
        """
        file_shards = file_shards or self.file_shards
        another_follows &= file_shards == self.file_shards

        def read(loader: DataLoader, seed: int) -> Pass:
            batch_groups = loader.read(
                self.network.slots, self.batch_size, seed, pass_id, another_follows
            )
            with closing(batch_groups):
                yield from waits(batch_groups)
            self._report_unknown_labels()

        return closing(self._batch_groups(read, file_shards))

    def _report_unknown_labels(self) -> None:
        for slot, unknown in self.loader.unknown_labels.items():
            if self.group.is_root and not unknown.is_reported:
                unknown.is_reported = True
                logger.warning("Test data, slot %r: %s", slot, unknown.describe())

    def _batch_groups(self, read: Callable[[DataLoader, int], Pass], file_shards: int) -> Pass:
        loader, group = self.loader, self.group
        read_sharded = partial(read_shards, loader, read, self.batch_size, self.seed, file_shards)
        if file_shards == self.file_shards > 1:
            group.reads_own_files = True
            yield from read_sharded([group.rank], group.all_gather)
            return
        batch_groups = (
            read_sharded(range(file_shards), SINGLE_PROCESS.all_gather)
            if file_shards > 1
            else read(loader, self.seed)
        )
        with closing(batch_groups):
            yield from group.split_batches(batch_groups)
        if file_shards != self.file_shards:
            loader.clear_cache()

    def known_size(self) -> int | None:
        return self.loader.known_size

    def count(self, pass_id: int) -> tuple[int, int]:
        """Read a pass, for the number of its batches and of its samples on all ranks."""
        batches = samples = 0
        with self.read_pass(pass_id) as batch_groups:
            for batch_group in batch_groups:
                batches += len(batch_group)
                samples += int(batch_group.sizes.sum())
        return batches, samples

    def first_batch(self) -> BatchGroup:
        with self.read_pass(0) as batch_groups:
            return next(batch_groups).between(0, 1)

    def endless(self) -> Pass:
        for pass_id in count():
            with self.read_pass(pass_id) as batch_groups:
                yield from batch_groups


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
    bound = config.readers.bind(spec, model)
    # The libraries that hold tables in memory have threads, which do not survive a fork.
    may_fork = config.readers.in_memory.keys().isdisjoint(bound.files)
    new_loader = partial(
        DataLoader,
        bound,
        model.inputs,
        is_train=is_train,
        folders=config.folders,
        never_shuffle=options.job == "test",
        workers=options.data_workers if may_fork else 0,
    )
    if cache := config.readers.cache:
        description = model.train_data, spec, model.inputs
        loader = cache.get("training data" if is_train else "test data", description, new_loader)
    else:
        loader = stack.enter_context(closing(new_loader()))
    if group.is_root:
        _log_entries("Training" if is_train else "Test", loader.entries)
        if spec.module != BUILT_IN_MODULE and not is_yaml(config.path):
            _warn_of_namesake(loader.entries, config)
    network = replace(lower(model, loader.types), unknown_labels=loader.unknown_labels)
    return Dataset(loader, network, model.settings.batch_size, options.seed, group)


def _log_entries(split: str, entries: Sequence[str]) -> None:
    shown = list(map(str, entries[:_ENTRIES_SHOWN]))
    names = [os.path.abspath(x) if os.path.exists(x) else show(x) for x in shown]
    more = f" and {len(entries) - len(shown):,} more" * (len(entries) > len(shown))
    logger.info("%s data: %s%s", split, ", ".join(names) or "none", more)


def _warn_of_namesake(entries: Sequence[str], config: Config) -> None:
    """In Paddle's order, another project's file can hide that of the config."""
    for entry in filter(os.path.isfile, map(str, entries[:_ENTRIES_SHOWN])):
        beside = config.path.parent / entry
        if beside.is_file() and not beside.samefile(entry):
            logger.warning(
                "%s is read from the working directory, and not from beside the config",
                os.path.abspath(entry),
            )
            return
