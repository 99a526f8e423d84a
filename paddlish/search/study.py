"""The Optuna study: its storage, the loop of one worker, and the record of its trials."""

import json
import logging
import math
import os
import socket
import time
import warnings
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial, TrialState

from paddlish.errors import ConfigError, OptionError, PaddlishError, ResourceError
from paddlish.search.options import DEFAULT_TRIALS, SearchOptions
from paddlish.search.results import Trial
from paddlish.search.space import Space
from paddlish.search.trial import Objective
from paddlish.training.best_model import MonitoredMetric
from paddlish.training.nan_check import DivergenceError

logger = logging.getLogger("paddlish")

JOURNAL = "journal.log"
_RANDOM_TRIALS = 8
"""Before the sampler follows its model."""
_TRIALS_BEFORE_PRUNING = 4
_COUNTED = TrialState.COMPLETE, TrialState.PRUNED, TrialState.RUNNING
"""A trial that was interrupted has the state FAIL, and is run again."""


@dataclass(frozen=True)
class Search:
    options: SearchOptions
    objective: Objective
    space: Space
    metric: MonitoredMetric

    def start(self, facts: Mapping[str, Any]) -> None:
        """Creates the study, or takes it up again. `facts` are what makes scores comparable."""
        Path(self.options.save_dir, f"{JOURNAL}.lock").unlink(missing_ok=True)  # After a kill.
        study = self._study()
        earlier = study.user_attrs.get("facts", facts)
        if changed := [name for name in facts if earlier.get(name) != facts[name]]:
            flag = "--storage" if self.options.storage else "--save_dir"
            raise OptionError(
                f"{self.options.storage or self.options.save_dir} holds a search that differs in "
                f"its {' and '.join(changed)}; give another {flag}"
            )
        study.set_user_attr("facts", facts)
        for trial in study.get_trials(states=[TrialState.RUNNING]):
            if trial.user_attrs.get("owner", self._owner) == self._owner:
                study.tell(trial.number, state=TrialState.FAIL)
                study.enqueue_trial(trial.params, {"is_own": trial.user_attrs.get("is_own")})
        if not study.trials:
            study.enqueue_trial({}, {"is_own": True})

    def work(self, worker: int, deadline: float) -> None:
        study, parent = self._study(worker), os.getppid()
        limit = self.options.trials or (math.inf if self.options.seconds else DEFAULT_TRIALS)
        while os.getppid() == parent and len(begun := study.get_trials(False, _COUNTED)) < limit:
            if begun and time.monotonic() > deadline:
                break
            logger.info("%s", self._run(study))

    def trials(self) -> list[Trial]:
        return list(map(self._result, self._study().get_trials(False, _COUNTED[:2])))

    def _run(self, study: optuna.Study) -> Trial:
        trial, is_pruned = study.ask(), False
        trial.set_user_attr("owner", self._owner)
        space = {} if trial.user_attrs.get("is_own") else self.space
        values = {path: x.suggest(trial, path) for path, x in space.items()}
        overrides = [f"{path}={value}" for path, value in values.items()]

        def report(stage: int, score: float) -> bool:
            nonlocal is_pruned
            trial.report(score, stage)
            is_pruned = trial.should_prune()
            return is_pruned

        score, error = self._earlier_score(study, values), ""
        try:
            score = self.objective.score(overrides, self.metric, report) if score is None else score
            error = "" if math.isfinite(score) else f"no test had a finite {self.metric.name}"
        except (ConfigError, DivergenceError, ResourceError) as problem:
            error = str(problem).partition("\n")[0]
        trial.set_user_attr("result", {"values": values, "error": error})
        # The sampler ignores a failed trial, but keeps away from a pruned one.
        if error or is_pruned:
            return self._result(study.tell(trial, state=TrialState.PRUNED))
        return self._result(study.tell(trial, score))

    def _earlier_score(self, study: optuna.Study, values: dict[str, str]) -> float | None:
        """Training is deterministic, and a small space of choices is soon drawn twice."""
        done = study.get_trials(False, [TrialState.COMPLETE])
        return next((x.value for x in done if x.user_attrs["result"]["values"] == values), None)

    def _result(self, trial: FrozenTrial) -> Trial:
        values, error = (trial.user_attrs["result"][key] for key in ("values", "error"))
        state = "failed" if error else trial.state.name.lower()
        seconds = round(trial.duration.total_seconds(), 3) if trial.duration else 0
        score = None if error else trial.value
        return Trial(trial.number, state, self.metric.name, score, seconds, values, error)

    @property
    def _owner(self) -> str:
        """One process at a time holds the folder, so its running trials are those of a dead one."""
        return json.dumps([socket.gethostname(), os.path.realpath(self.options.save_dir)])

    def _study(self, worker: int = 0) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        place = self.options.storage or os.path.join(self.options.save_dir, JOURNAL)
        is_database = "://" in self.options.storage
        try:
            study = optuna.create_study(
                storage=place if is_database else JournalStorage(JournalFileBackend(place)),
                study_name="paddlish",
                direction="minimize" if self.metric.direction == "min" else "maximize",
                pruner=optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING)
                if self.options.prune
                else optuna.pruners.NopPruner(),
                load_if_exists=True,
            )
        except Exception as error:  # Each database's driver has errors of its own.
            cause = str(error.__cause__ or error).partition("\n")[0]
            raise PaddlishError(f"cannot open the search's storage: {cause}") from None
        # Workers, machines and reruns must not draw the same values.
        salt = f"{self._owner * bool(self.options.storage)} {worker} {len(study.trials)}"
        with warnings.catch_warnings(action="ignore"):  # Optuna 4 calls these experimental.
            study.sampler = optuna.samplers.TPESampler(
                n_startup_trials=_RANDOM_TRIALS,
                seed=zlib.crc32(f"{self.objective.options.seed} {salt}".encode()),
                multivariate=True,
                constant_liar=True,
            )
        return study
