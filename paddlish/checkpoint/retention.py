"""Which of a run's checkpoints may go. It follows from their times alone, so restarts agree."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from paddlish.checkpoint.manifest import Origin

WITH_STATE = 2
"""How many of the newest checkpoints keep their training state."""


@dataclass(frozen=True)
class Retention:
    max_to_keep: int = 0
    """0 keeps them all."""
    every_n_hours: float = 0.0

    def surplus(self, run: Mapping[str, Origin], best: int | None) -> Iterator[str]:
        """The folders to delete among those of `run`, which has the oldest first."""
        if not self.max_to_keep:
            return
        last_spared = None
        for folder, origin in list(run.items())[: -self.max_to_keep]:
            since = origin.run_began if last_spared is None else last_spared
            if self.every_n_hours and origin.saved_at - since >= 3600 * self.every_n_hours:
                last_spared = origin.saved_at
            elif origin.serial != best:
                yield folder
