"""What every job works with: its options, its config and its data."""

import logging
from dataclasses import dataclass, field, replace

import numpy as np

from paddlish.caching import cached_property
from paddlish.checkpoint import model_folder
from paddlish.checkpoint.initial_values import initialise, prune
from paddlish.checkpoint.parameter_file import Array
from paddlish.checkpoint.save_dir import SaveDir
from paddlish.config.loading import Config
from paddlish.graph.lr_schedule import Schedule
from paddlish.graph.model import Model
from paddlish.optim import update_modes
from paddlish.runtime.buffers import aligned_empty
from paddlish.runtime.executor import Executor
from paddlish.runtime.options import EngineOptions
from paddlish.training.dataset import Dataset
from paddlish.training.device import new_executor
from paddlish.training.find_model import Start
from paddlish.training.logging.progress import Progress
from paddlish.training.options import JobOptions
from paddlish.training.process_group import ProcessGroup

logger = logging.getLogger("paddlish")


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

    @cached_property
    def schedule(self) -> Schedule:
        """The config's, with the length of this run and of a pass if it depends on them."""
        schedule, end = (
            self.model.settings.schedule,
            self.options.start_pass + self.options.num_passes,
        )
        if schedule.needs_run_passes:
            schedule = replace(schedule, run_passes=end)
        if schedule.needs_pass_size:
            logger.info("Counting the samples of a pass, for the learning rate schedule")
            # Always the first pass, so that a resumed run finds the same number.
            schedule = replace(schedule, pass_size=self.data.count(0)[1])
        if schedule.decay_end + 1 <= end and not schedule.min_learning_rate:
            logger.warning(
                "The learning rate is 0 after %g of the %d passes", schedule.decay_end, end
            )
        return schedule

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

    def new_executor(self, dtype: type[np.floating] = np.float32) -> Executor:
        options = self.options
        return new_executor(
            EngineOptions(
                threads=options.trainer_count,
                seed=options.seed,
                carry_state=options.prev_batch_state,
                beam_size=options.beam_size,
                dtype=dtype,
                precision=options.precision,
                tuning=options.tuning,
                gpu=options.gpu(),
            )
        )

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
                array = self.group.as_global(name, values[name])
                initialise(parameter, self.options.seed, array, self.options.trainer_count)
            self.group.require_same(values)
        for name, parameter in self.model.parameters.items():
            if parameter.sparsity:
                prune(parameter, values[name])
        return values
