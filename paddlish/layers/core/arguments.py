"""Validation of the plain (non-layer) arguments that configs pass. `what` names one in errors."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeVar, cast

from paddlish.errors import ConfigError

_T = TypeVar("_T")

MAX_SIZE = 2**31 - 2
MAX_FLOAT32 = 3.4e38
"""About the largest float32."""


def int_arg(value: Any, what: str, minimum: int = 1) -> int:
    """An integer of at least `minimum`.

    An integral float is accepted, since Python 2 configs compute sizes as `size / 2`.
    """
    if isinstance(value, Real) and not isinstance(value, bool):
        numeric: Any = value
        if minimum <= numeric <= MAX_SIZE and numeric % 1 == 0:
            return int(numeric)
        if numeric > MAX_SIZE:
            raise ConfigError(f"{what} can be at most {MAX_SIZE}, got {value!r}")
    bound = "" if minimum == -MAX_SIZE else f" of at least {minimum}"
    is_quotient = isinstance(value, float) and value > minimum
    hint = "; Python 3 divides whole numbers with //" if is_quotient else ""
    raise ConfigError(f"{what} must be a whole number{bound}, got {value!r}{hint}")


def is_finite_float32(value: Any) -> bool:
    """Whether it is a number that stays finite as a float32."""
    return isinstance(value, Real) and bool(-MAX_FLOAT32 < cast(float, value) < MAX_FLOAT32)


def float_arg(value: Any, what: str, minimum: float = -math.inf, below: float = math.inf) -> float:
    """A finite number in [`minimum`, `below`)."""
    if is_finite_float32(value) and minimum <= value < below:
        return float(value)
    if isinstance(value, Real) and not is_finite_float32(value) and not isinstance(value, bool):
        raise ConfigError(f"{what} must be a finite number that fits in float32, got {value!r}")
    bounds = [f"of at least {minimum:g}"] * (minimum > -math.inf) + [f"below {below:g}"] * (
        below < math.inf
    )
    raise ConfigError(
        f"{what} must be a number{' ' * bool(bounds)}{' and '.join(bounds)}, got {value!r}"
    )


def optional_float_arg(
    value: Any, what: str, minimum: float = -math.inf, below: float = math.inf
) -> float | None:
    return None if value is None else float_arg(value, what, minimum, below)


def optional_seed_arg(value: Any) -> int | None:
    return None if value is None else int_arg(value, "seed", minimum=0)


def choice_arg(value: Any, what: str, options: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in options:
        raise ConfigError(f"{what} must be one of {', '.join(map(repr, options))}; got {value!r}")


def instance_arg(value: Any, cls: type[_T], what: str, example: str) -> _T:
    """An instance of `cls`. `example` describes one in the error."""
    if isinstance(value, cls):
        return value
    forgot_call = isinstance(value, type) and issubclass(value, cls)
    got = f"the class itself; write {value.__name__}()" if forgot_call else repr(value)
    raise ConfigError(f"{what} must be {example}, got {got}")


def as_list(value: Any) -> list[Any]:
    """One item, or a list or tuple of them, as a list."""
    return list(value) if isinstance(value, list | tuple) else [value]


def either(function: str, **spellings: Any) -> Any:
    """The value of an argument that Paddle renamed."""
    given = [value for value in spellings.values() if value is not None]
    if len(given) > 1:
        raise ConfigError(f"{function} takes {' or '.join(spellings)}, but not both")
    return given[0] if given else None
