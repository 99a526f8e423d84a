"""How a flag is declared: as a field of a dataclass, with its help, bounds and jobs.

The command line, its help and completion, and the keywords of `paddlish.train` are all made from
these declarations. `options.py` has them.
"""

import math
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Literal, get_args, get_origin

from paddlish.errors import OptionError

JobName = Literal["train", "test", "time", "checkgrad"]


@dataclass(frozen=True)
class Flag:
    name: str
    type: Any
    default: Any
    """None if it is computed when the job starts."""
    help: str
    jobs: tuple[JobName, ...] = get_args(JobName)
    """The jobs that it has an effect on."""
    strict: bool = False
    """Whether the command refuses it for another job. Paddle's scripts pass most flags to all."""
    only_with: tuple[str, bool] | None = None
    """Another flag, and the value without which this one has no effect."""
    min: float = -math.inf
    max: float = math.inf
    rule: tuple[Callable[[Any], bool], str] | None = None
    """Any other test of its value, and what the error says after the flag's name."""
    per_host: bool = False
    """Whether the hosts of a cluster may differ in it, as it changes no result."""
    metavar: str | None = None

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.type) if get_origin(self.type) is Literal else ()

    @property
    def is_repeated(self) -> bool:
        return get_origin(self.type) is tuple

    def check(self, value: Any) -> None:
        got = f"; got '{value}'" if isinstance(value, str) else f"; got {value}"
        if self.choices and value not in self.choices:
            raise OptionError(f"--{self.name} is one of {', '.join(self.choices)}{got}")
        if self.rule and not self.rule[0](value):
            raise OptionError(f"--{self.name} {self.rule[1]}{got if value != '' else ''}")
        if self.type in (int, float) and not self.min <= value <= self.max:
            limit = f"at most {self.max}" if value > self.max else f"at least {self.min}"
            raise OptionError(f"--{self.name} must be {limit}{got}")

    def require_job(self, job: JobName) -> None:
        if job not in self.jobs:
            raise OptionError(f"--{self.name} needs --job={' or --job='.join(self.jobs)}")


def flag(default: Any, help: str, **properties: Any) -> Any:
    """A dataclass field that is a flag. `properties` are the optional fields of `Flag`.

    `default` may be a function that computes it.
    """
    metadata = {"help": help, **properties}
    if callable(default):
        return field(default_factory=default, metadata=metadata)
    return field(default=default, metadata=metadata)


def flags_of(options: type) -> dict[str, Flag]:
    """The flags that a dataclass declares, by name: its own, and then those that it inherits."""
    return {
        x.name: Flag(x.name, x.type, None if x.default is MISSING else x.default, **x.metadata)
        for x in sorted(fields(options), key=lambda x: x.name not in options.__annotations__)
        if x.metadata
    }


def check_flags(options: object) -> None:
    for name, declared in flags_of(type(options)).items():
        declared.check(getattr(options, name))
