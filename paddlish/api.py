"""`paddlish.train` and `paddlish.tune`: the commands as function calls."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, get_origin

import numpy as np

from paddlish.config.arguments import format_config_args
from paddlish.config.given_data import GivenData
from paddlish.config.loading import isolated_config
from paddlish.config.overrides import OverrideSpecs, format_overrides
from paddlish.data.global_state import with_private_rng
from paddlish.distributed.init import init_process_group
from paddlish.messages import nearest, show
from paddlish.search.options import TRAINING_FLAGS, SearchOptions, split_flags
from paddlish.search.results import SearchResult
from paddlish.training.logging.events import Event
from paddlish.training.logging.progress import Progress
from paddlish.training.options import FLAGS, JobOptions, OptionError
from paddlish.training.run import run_job

Callback = Callable[[Event], object]
"""Training saves and ends once it returns True."""

_FLAG_TYPES: dict[str, Any] = {
    x.name: x.type for x in (*fields(JobOptions), *fields(SearchOptions))
}
_ALSO_ACCEPTED: dict[type, type] = {int: Integral, float: Real, str: os.PathLike}


@dataclass(frozen=True)
class Result:
    events: list[Event]
    """Every line of metrics that the job logged, in order."""
    best: Path | None
    """The folder of the model with the best test, if training had test data."""
    latest: Path | None
    """The folder of the last model that training saved."""

    @property
    def passes(self) -> list[Event]:
        return [event for event in self.events if event.kind == "pass"]

    @property
    def tests(self) -> list[Event]:
        return [event for event in self.events if event.kind == "test"]

    def __repr__(self) -> str:
        lines = [f"Result of {len(self.passes)} pass(es)"]
        for event in (*self.passes[-1:], *self.tests[-1:]):
            figures = {"cost": event.cost} | event.figures
            lines.append(
                f"last {event.kind}: {', '.join(f'{x}={y:.4g}' for x, y in figures.items())}"
            )
        lines += [f"{x}: {path}" for x in ("best", "latest") if (path := getattr(self, x))]
        return "\n  ".join(lines)


def train(
    config: str | os.PathLike[str],
    *,
    train_data: Any = None,
    test_data: Any = None,
    config_args: str | Mapping[str, object] = "",
    set: OverrideSpecs = (),
    callback: Callback | None = None,
    **flags: Any,
) -> Result:
    """Do what `paddlish train --config=...` does. Each of its flags is a keyword.

    `train_data` and `test_data` replace the lists of a built-in provider. Each is a path, a list of
    paths, or a table in memory such as a DataFrame.

    `set` replaces values of the config, as in `{"layers.hidden.size": 128}`.

    `callback` gets an `Event` for each line of metrics, on the calling thread, and ends training
    by returning True. The log goes to the logger named `paddlish`.
    """
    options = JobOptions(
        config=os.fspath(config),
        config_args=format_config_args(config_args),
        set=format_overrides(set),
        **_checked_flags(flags, [x.name for x in fields(JobOptions)]),
    )
    for name in flags.keys() & FLAGS.keys():
        FLAGS[name].require_job(options.job)
    if train_data is not None and options.job == "test":
        raise OptionError("--job=test reads no train_data")
    if test_data is not None and options.job not in ("train", "test"):
        raise OptionError(f"--job={options.job} reads no test_data")
    data = GivenData.of(train_data, test_data)
    recorder = _EventRecorder(callback and with_private_rng(callback, options.seed))
    with isolated_config(options.config), closing(recorder):
        with init_process_group(options) as group:
            run_job(options, recorder, group, data)
        return Result(recorder.events, _saved(options, "best"), _saved(options, "latest"))


def tune(
    config: str | os.PathLike[str],
    *,
    search: OverrideSpecs = (),
    train_data: Any = None,
    test_data: Any = None,
    config_args: str | Mapping[str, object] = "",
    set: OverrideSpecs = (),
    **flags: Any,
) -> SearchResult:
    """Do what `paddlish tune --config=...` does. Each of its flags is a keyword.

    `search` has a range for each path, as in `{"settings.learning_rate": "1e-4..0.1"}`. The other
    arguments are those of `train`.
    """
    flags = _checked_flags(flags, [*(x.name for x in fields(SearchOptions)), *TRAINING_FLAGS])
    flags |= {"config_args": format_config_args(config_args), "set": format_overrides(set)}
    options, training = split_flags(flags | {"config": os.fspath(config)})
    from paddlish.search.run import run_search  # It needs Optuna.

    return run_search(options, training, search, GivenData.of(train_data, test_data))


def _checked_flags(flags: Mapping[str, Any], known: list[str]) -> dict[str, Any]:
    for name in flags.keys() - known:
        guess = nearest(name, known)
        raise OptionError(f"there is no flag '{name}'" + f"; did you mean '{guess}'?" * bool(guess))
    return {name: _checked(name, value) for name, value in flags.items()}


def _checked(name: str, value: Any) -> Any:
    flag_type = _FLAG_TYPES[name]
    if get_origin(flag_type) is Literal:
        return value  # `JobOptions` checks the choices.
    if isinstance(value, flag_type):
        return value
    if not isinstance(value, _ALSO_ACCEPTED.get(flag_type, flag_type)):
        raise OptionError(f"--{name} takes a value of type {flag_type.__name__}; got {show(value)}")
    return os.fspath(value) if flag_type is str else flag_type(value)


def _saved(options: JobOptions, link: str) -> Path | None:
    path = Path(options.save_dir, link)
    saves = options.job == "train" and options.trainer_id == 0
    return path.resolve() if saves and path.is_dir() else None


class _EventRecorder(Progress):
    """In a notebook, it also shows a bar for the passes."""

    def __init__(self, callback: Callback | None) -> None:
        self._callback = callback
        self.events: list[Event] = []
        self._bar: Any = None

    def on_start(self, first_pass: int, end: int) -> None:
        if "ipykernel" in sys.modules:
            from tqdm import tqdm

            self._bar = tqdm(initial=first_pass, total=end, unit="pass", file=sys.stdout)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def on_event(self, event: Event) -> None:
        self.events.append(event)
        if self._bar is not None:
            self._bar.set_postfix_str(f"{event.kind} cost={event.cost:.4g}", refresh=False)
            self._bar.update(event.kind == "pass")
        answer = self._callback(event) if self._callback else None
        if answer is True or answer is np.True_:
            self.stop_requested = True
