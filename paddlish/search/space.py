"""The search space: a range for each path of `--set`."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from paddlish.config.arguments import parse_overrides
from paddlish.config.loading import Config
from paddlish.config.overrides import OverrideSpecs, format_overrides
from paddlish.config.yaml_text import parse
from paddlish.errors import ConfigError, OptionError
from paddlish.messages import show

if TYPE_CHECKING:
    from optuna import Trial

_INTERVAL = re.compile(r"\s*(\S+?)\s*\.\.\s*(\S+)(?:\s+(log|linear))?\s*")
_LOG_RATIO = 8
"""An interval whose ends differ by this factor is searched on a log scale."""
_HIDDEN = ("ReluActivation", "GeluActivation", "SiluActivation")
_RATE_DIGITS = 3


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    is_log: bool

    @property
    def first(self) -> str:
        return str(self.low)

    def suggest(self, trial: "Trial", path: str) -> str:
        if isinstance(self.low, int) and isinstance(self.high, int):
            return str(trial.suggest_int(path, self.low, self.high, log=self.is_log))
        value = trial.suggest_float(path, self.low, self.high, log=self.is_log)
        # A short number is easier to copy, unless the interval is narrow.
        spread = max(abs(self.low), abs(self.high)) / (self.high - self.low)
        short = float(f"{value:.{_RATE_DIGITS + int(math.log10(max(spread, 1)))}g}")
        return str(min(max(short, float(self.low)), float(self.high)))

    def __str__(self) -> str:
        return f"{self.low}..{self.high} {'log' if self.is_log else 'linear'}"


@dataclass(frozen=True)
class Choices:
    values: tuple[str, ...]
    """As `--set` spells them."""

    @property
    def first(self) -> str:
        return self.values[0]

    def suggest(self, trial: "Trial", path: str) -> str:
        return str(trial.suggest_categorical(path, self.values))

    def __str__(self) -> str:
        return f"[{', '.join(self.values)}]"


Space = dict[str, Interval | Choices]


def given_space(search: OverrideSpecs) -> Space:
    """From `--search PATH=RANGE`, or a mapping of paths to ranges."""
    ranges = search if isinstance(search, Mapping) else _parsed(search)
    return {path: _range(path, x, f"--search {path}") for path, x in ranges.items()}


def _parsed(search: OverrideSpecs) -> dict[str, Any]:
    texts = parse_overrides(format_overrides(search), "--search")
    return {
        path: parse(text.encode(), f"--search {path}").plain() if text.startswith("[") else text
        for path, text in texts.items()
    }


def space_of(config: Config, fixed: Mapping[str, str]) -> Space:
    """The config's `search_space`, or else ranges around its own values, but for `fixed` paths."""
    ranges = config.search_space or {x: (y, "") for x, y in _default_ranges(config).items()}
    space = {path: _range(path, *x) for path, x in ranges.items() if path not in fixed}
    if not space:
        raise OptionError("there is nothing to search; give --search PATH=RANGE")
    return space


def _range(path: str, given: Any, place: str) -> Interval | Choices:
    if isinstance(given, list | tuple | range) and len(given):
        texts = (format_overrides({path: x})[0].removeprefix(f"{path}=") for x in given)
        return Choices(tuple(dict.fromkeys(texts)))
    try:
        if not (match := _INTERVAL.fullmatch(str(given))):
            raise ValueError
        low, high = (int(x) if x.lstrip("-").isdecimal() else float(x) for x in match.group(1, 2))
    except ValueError:
        raise ConfigError(
            f"a range is like 1e-4..0.1, 16..64 or [relu, gelu]; got {show(given)}", place
        ) from None
    if not -math.inf < low < high < math.inf:
        raise ConfigError(f"the range {given} must go from a lower number to a higher", place)
    if match[3] == "log" and low <= 0:
        raise ConfigError(f"the range {given} must start above 0 for a log scale", place)
    return Interval(low, high, match[3] == "log" if match[3] else 0 < low <= high / _LOG_RATIO)


def _default_ranges(config: Config) -> dict[str, Any]:
    """None of these changes the data, so it is read once."""

    def around(value: float, factor: float) -> str:
        return f"{value / factor:.2e}..{value * factor:.2e} log"

    def doubled(value: int, *factors: float) -> list[int]:
        return [max(round(value * factor), 1) for factor in factors]

    calls, settings = config.overrides.calls, config.model.settings
    given = calls["settings"].arguments if "settings" in calls else {}
    ranges: dict[str, Any] = {"settings.batch_size": doubled(settings.batch_size, 0.5, 1, 2, 4)}
    if rate := given.get("learning_rate"):
        ranges["settings.learning_rate"] = around(rate, 5)
    if decay := getattr(given.get("learning_method"), "weight_decay", 0):
        ranges["settings.learning_method.weight_decay"] = around(decay, 10)
    for path, (function, arguments) in calls.items():
        is_hidden = type(arguments.get("act")).__name__ in _HIDDEN
        if function.__name__ == "fc_layer" and is_hidden and type(arguments["size"]) is int:
            ranges[f"{path}.size"] = doubled(arguments["size"], 0.5, 1, 2)
        elif function.__name__ == "dropout_layer":
            ranges[f"{path}.dropout_rate"] = "0.0..0.6"
    return ranges
