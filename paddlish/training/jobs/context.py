"""What every job works with: its options, its config and its data."""

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import numpy as np

from paddlish.checkpoint import model_folder
from paddlish.checkpoint.initial_values import initialise
from paddlish.checkpoint.parameter_file import Array
from paddlish.checkpoint.save_dir import SaveDir
from paddlish.config.loading import Config
from paddlish.data.chunks import BatchGroup
from paddlish.data.loader.data_loader import DataLoader
from paddlish.data.loader.sharding import read_shards
from paddlish.graph.lowering import Network
from paddlish.graph.model import Model
from paddlish.optim import update_modes
from paddlish.runtime.buffers import aligned_empty
from paddlish.training.jobs.starting import Start
from paddlish.training.logging.progress import Progress
from paddlish.training.options import JobOptions
from paddlish.training.process_group import SINGLE_PROCESS, ProcessGroup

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

        return closing(self._batch_groups(read, file_shards))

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

    def first_batch(self) -> BatchGroup:
        with self.read_pass(0) as batch_groups:
            return next(batch_groups).between(0, 1)

    def endless(self) -> Pass:
        for pass_id in count():
            with self.read_pass(pass_id) as batch_groups:
                yield from batch_groups


@dataclass(frozen=True)
class Job:
    options: JobOptions
    config: Config
    progress: Progress
    data: Dataset
    """The test data for `--job=test`, and the training data for the other jobs."""
    held_out: Dataset | None = None
    """The test data of a training job."""
    start: Start = field(default_factory=Start)
    save_dir: SaveDir | None = None
    """Set for a training job that saves."""

    @property
    def model(self) -> Model:
        return self.config.model

    @property
    def saved_modes(self) -> dict[str, str]:
        """Each parameter's update mode, if this run restores the state of an earlier one."""
        manifest = self.start.manifest if self.start.has_state else None
        return update_modes.saved_modes(self.model.parameters, manifest.state) if manifest else {}

    @property
    def group(self) -> ProcessGroup:
        return self.data.group

    @property
    def datasets(self) -> list[Dataset]:
        return [self.data, *filter(None, [self.held_out])]

    def allocate(self, dtype: type[np.floating] = np.float32) -> dict[str, Array]:
        """Uninitialised parameters. Of a sharded table, just this rank's rows."""
        parameters = self.model.parameters.items()
        return {name: aligned_empty(self.group.local_shape(x), dtype) for name, x in parameters}

    def load(self, folder: str, values: dict[str, Array]) -> None:
        if self.group.size > 1:  # A live run may repoint a link while the ranks read it.
            folder = self.group.broadcast(model_folder.resolve_link(folder))
        self.config.readers.require_same(folder)
        missing = self.options.load_missing_parameter_strategy
        arrays = {name: self.group.as_global(name, local) for name, local in values.items()}
        model_folder.load_parameters(folder, self.model, arrays, missing, self.options.seed)
        self.group.require_same(values)

    def starting_values(self, dtype: type[np.floating] = np.float32) -> dict[str, Array]:
        values = self.allocate(dtype)
        if folder := self.start.folder:
            self.load(folder, values)
        else:
            for name, parameter in self.model.parameters.items():
                initialise(parameter, self.options.seed, self.group.as_global(name, values[name]))
            self.group.require_same(values)
        return values
