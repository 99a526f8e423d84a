"""What every job works with: its options, its config and its data."""

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import numpy as np

from paddlish.checkpoint import model_folder
from paddlish.checkpoint.parameter_file import Array
from paddlish.checkpoint.save_dir import SaveDir
from paddlish.config.loading import Config
from paddlish.data.loader.data_loader import Source
from paddlish.data.loader.sharding import read_shares
from paddlish.data.packed import Batches
from paddlish.graph.lowering import Network
from paddlish.graph.model import Model
from paddlish.optim import lazy
from paddlish.runtime.buffers import aligned_empty
from paddlish.training.initial_values import initialise
from paddlish.training.jobs.starting import Start
from paddlish.training.logging.progress import Progress
from paddlish.training.options import JobOptions
from paddlish.training.process_group import ALONE, Team

Pass = Generator[Batches, None, None]
Waits = Callable[[Iterator[Batches]], Iterator[Batches]]


@dataclass(frozen=True)
class Feed:
    """A source of samples, and the model as lowered for its input types."""

    source: Source
    network: Network
    batch_size: int
    seed: int
    team: Team = ALONE

    @property
    def shares(self) -> int:
        """How many ways the list is divided. With 1, every member of the team reads all of it."""
        team, source = self.team, self.source
        can_divide = team.divides_batches and source.shuffles and len(source.entries) >= team.size
        return team.size if can_divide else 1

    def reading(
        self,
        pass_id: int,
        *,
        another_follows: bool = False,
        shares: int | None = None,
        waits: Waits = iter,
    ) -> AbstractContextManager[Pass]:
        """With `shares`, the batches are those of a team that divided the list so many ways.

        `waits` passes on the runs that this member reads. After each, the team meets.
        """
        shares = shares or self.shares
        another_follows &= shares == self.shares

        def read(source: Source, seed: int) -> Pass:
            runs = source.read(self.network.slots, self.batch_size, seed, pass_id, another_follows)
            with closing(runs):
                yield from waits(runs)

        return closing(self._pass(read, shares))

    def _pass(self, read: Callable[[Source, int], Pass], shares: int) -> Pass:
        source, team = self.source, self.team
        divided = partial(read_shares, source, read, self.batch_size, self.seed, shares)
        if shares == self.shares > 1:
            team.reads_alone = True
            yield from divided([team.rank], team.share)
            return
        runs = divided(range(shares), ALONE.share) if shares > 1 else read(source, self.seed)
        with closing(runs):
            yield from team.parts(runs)
        if shares != self.shares:
            source.forget()

    def known_size(self) -> int | None:
        return self.source.known_size

    def first_batch(self) -> Batches:
        with self.reading(0) as source:
            return next(source).between(0, 1)

    def endless(self) -> Pass:
        for pass_id in count():
            with self.reading(pass_id) as source:
                yield from source


@dataclass(frozen=True)
class Job:
    options: JobOptions
    config: Config
    progress: Progress
    data: Feed
    """The test data for `--job=test`, and the training data for the other jobs."""
    held_out: Feed | None = None
    """The test data of a training job."""
    start: Start = field(default_factory=Start)
    save_dir: SaveDir | None = None
    """Set for a training job that saves."""

    @property
    def model(self) -> Model:
        return self.config.model

    @property
    def saved_modes(self) -> dict[str, str]:
        """How each parameter was updated, if this run takes up the state of an earlier one."""
        manifest = self.start.manifest if self.start.has_state else None
        return lazy.saved_modes(self.model.parameters, manifest.state) if manifest else {}

    @property
    def team(self) -> Team:
        return self.data.team

    @property
    def feeds(self) -> list[Feed]:
        return [self.data, *filter(None, [self.held_out])]

    def allocate(self, dtype: type[np.floating] = np.float32) -> dict[str, Array]:
        """Of a sharded table, just this member's rows."""
        parameters = self.model.parameters.items()
        return {name: aligned_empty(self.team.own_shape(x), dtype) for name, x in parameters}

    def load(self, folder: str, values: dict[str, Array]) -> None:
        if self.team.size > 1:  # A live run may move a link on between one rank and the next.
            folder = self.team.decide(model_folder.followed(folder))
        self.config.readers.require_same(folder)
        missing = self.options.load_missing_parameter_strategy
        wholes = {name: self.team.whole(name, own) for name, own in values.items()}
        model_folder.load_parameters(folder, self.model, wholes, missing, self.options.seed)
        self.team.require_same(values)

    def starting_values(self, dtype: type[np.floating] = np.float32) -> dict[str, Array]:
        values = self.allocate(dtype)
        if folder := self.start.folder:
            self.load(folder, values)
        else:
            for name, parameter in self.model.parameters.items():
                initialise(parameter, self.options.seed, self.team.whole(name, values[name]))
            self.team.require_same(values)
        return values
