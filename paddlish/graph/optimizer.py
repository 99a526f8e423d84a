"""The optimizer record: all that the rest of the package knows about an optimizer."""

import math
import numbers
from collections import namedtuple
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np

from paddlish.errors import ConfigError
from paddlish.jit.language import Formula, Real, inline
from paddlish.kernels.optim.catch_up import velocity_steps, velocity_transitions
from paddlish.kernels.optim.state import MAX_MOMENTS
from paddlish.kernels.optim.step import Hyperparameters, Method, Moments, Step, Update, current_step
from paddlish.user_code import describe_exception

_ALWAYS_SAVED = {"rho": 0.95, "epsilon": 1e-6, "beta1": 0.9, "beta2": 0.999}
"""Every checkpoint has these keys, with these values unless the optimizer has its own."""
_DEFINE_THE_UPDATE = {"update", "step_constants", "moment_count", "uses_momentum"}


@dataclass(frozen=True)
class CatchUp:
    """What steps with a gradient of zero do, so that a table's idle rows can skip them.

    The default formulas hold where a gradient of zero gives a direction of zero.
    """

    decays: tuple[float, ...]
    """What such a step multiplies each moment by."""
    handles_l2: bool = False
    """Whether the rule also holds under L2. With the default formulas, the scale must be 1."""
    transitions: Formula = velocity_transitions
    """`(self, step, hyper)` gives one such step, as a tuple of one or two `Transition`."""
    missed_steps: Formula = velocity_steps
    """`(self, w, v, moments, missed, hyper)` gives the `CaughtUp` of an element."""
    update: Formula | None = None
    """A form of the optimizer's `update` for lazy rows, which may differ only in rounding."""

    @property
    def leaves_state_unchanged(self) -> bool:
        """Whether, with no momentum and no L2, such a step does nothing at all."""
        is_default = (self.transitions, self.missed_steps) == (velocity_transitions, velocity_steps)
        return is_default and all(decay == 1 for decay in self.decays)


class Optimizer:
    """An update formula, its hyperparameters, and any rules for updating a table by rows.

    Formulas are compiled, and their `self` holds only the `hyperparameters`.
    """

    name: ClassVar[str] = ""
    """What checkpoints and messages call it. By default `AdamOptimizer` is `adam`."""
    moment_count = 0
    """How many numbers it keeps for each weight. They start at zero."""
    uses_momentum = True
    """Whether a parameter's `momentum` applies to its steps."""
    has_own_decay = False
    """Whether it sets the weight decay itself, and spares biases and the gains of norms."""
    sparse_momentum = False
    """Whether momentum keeps moving a `sparse_update` row in batches that do not read it."""

    def update(self, w: Real, g: Real, moments: Moments, step: Step) -> Update:
        """The direction, the scale and the new moments, for `w -= lr * scale * direction`."""
        raise NotImplementedError

    def step_constants(self, step: Step) -> Any:
        """Numbers that `update` would compute alike for all elements: its `step.constants`."""
        return 0.0

    def catch_up(self, hyper: Hyperparameters, is_constant_rate: bool) -> CatchUp | str:
        """The rule for lazy updates of a table, or else the end of "no closed form ..."."""
        return f"under {self.name}"

    def sparse_scale(self, moments: Moments) -> Real:
        """The scale that `update` gave with these moments. Define it to honour `sparse_update`."""
        raise NotImplementedError

    def parameter_defaults(self) -> dict[str, float]:
        """The fields of `Parameter` that it sets, wherever a `ParamAttr` does not."""
        return {}

    def __init_subclass__(cls) -> None:
        """A name or a rule describes one update, so a class with another does not inherit it."""
        defaults = {
            "name": cls.__name__.removesuffix("Optimizer").lower() or cls.__name__,
            "catch_up": Optimizer.catch_up,
            "sparse_scale": Optimizer.sparse_scale,
        }
        for key, default in defaults.items():
            nearest = next(
                x for x in map(vars, cls.__mro__) if x.keys() & {key, *_DEFINE_THE_UPDATE}
            )
            if key not in nearest:
                setattr(cls, key, default)

    def defines(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Optimizer, method)

    def hyperparameters(self) -> dict[str, Any]:
        """Its own public attributes that are numbers, or tuples of numbers."""
        names = (x for x in dir(self) if x[0] != "_" and not hasattr(Optimizer, x))
        return {x: value for x in names if (value := _numeric(getattr(self, x))) is not None}

    def for_kernels(self) -> Method:
        cls = type(self)
        return Method(
            inline(cls.update), inline(cls.step_constants), _named(self.hyperparameters())
        )

    def check(self) -> None:
        """Refuse a record that kernels would misread, by running its update once in Python."""
        title, count = type(self).__name__, self.moment_count
        if not self.defines("update"):
            raise ConfigError(f"{title} has no update method")
        if count not in range(MAX_MOMENTS + 1):
            raise ConfigError(f"{title}.moment_count must be from 0 to {MAX_MOMENTS}, got {count}")
        method, (w, g, *moments) = self.for_kernels(), np.ones((2 + count, 2))
        hyper = Hyperparameters(1.0, 0.0, 0.0, 0.0, math.inf)
        try:
            with np.errstate(all="ignore"):
                step = current_step(method, hyper, 1.0, np.float64(1))
                result = method.update(method.optimizer, w, g, tuple(moments), step)
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise ConfigError(
                f"{title}.update failed: {describe_exception(error)}\n"
                f"It gets vectors, so it needs `where` and not `if`; {count} moment(s), by its "
                "moment_count; and a `self` that holds only the numbers among its attributes"
            ) from error
        match result:
            case tuple([_, _, tuple(new_moments)]) if len(new_moments) == count:
                pass
            case _:
                raise ConfigError(
                    f"{title}.update must return a direction, a scale and a tuple of {count} "
                    f"moment(s), as its moment_count is {count}"
                )
        rule = self.catch_up(hyper, True)
        if isinstance(rule, CatchUp) and len(rule.decays) != count:
            raise ConfigError(f"{title}.catch_up must give a decay for each of {count} moment(s)")

    def saved(self) -> dict[str, Any]:
        """Its entry in `checkpoint.json`, which a resumed run must match."""
        per_parameter = self.parameter_defaults()
        own = {key: x for key, x in self.hyperparameters().items() if key not in per_parameter}
        return {"method": self.name, **_ALWAYS_SAVED, "sparse_momentum": self.sparse_momentum} | own

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.saved() == other.saved()

    def __hash__(self) -> int:
        return hash(self.name)


def _numeric(value: object) -> Any:
    """`value` in the types that kernels take, or else None."""
    if isinstance(value, tuple | list):
        items = {f"item{index}": _numeric(item) for index, item in enumerate(value)}
        return None if None in items.values() else _named(items)
    if isinstance(value, numbers.Integral):
        return value if isinstance(value, bool) else int(value)
    return float(value) if isinstance(value, numbers.Real) else None


def _named(values: dict[str, Any]) -> tuple[Any, ...]:
    return _tuple_type(tuple(values))(**values)  # type: ignore[no-any-return]


@cache
def _tuple_type(fields: tuple[str, ...]) -> Any:
    return namedtuple("Numbers", fields)
