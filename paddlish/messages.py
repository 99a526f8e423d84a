"""Building blocks of error messages: short reprs, spelling hints, failures in user code."""

import reprlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from paddlish.errors import DataError
from paddlish.spelling import nearest as nearest
from paddlish.user_code import describe_exception

USER_ERRORS = (Exception, SystemExit)


class LocatedError(DataError):
    """Its message already names the file and position, so `user_error` adds nothing to it."""


def show(value: object) -> str:
    """A short, one-line repr of a user's value."""
    if isinstance(value, np.ndarray) and value.ndim:
        return f"an array of shape {value.shape}"
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    try:
        return reprlib.repr(value)
    except ValueError:  # Python refuses to print an int of thousands of digits
        return "a huge number"


def choices(wrong: object, known: Iterable[str]) -> str:
    """A hint for an unknown name: the closest known one, or else all of them."""
    names = list(known)
    guess = nearest(str(wrong), names)
    return f"did you mean {guess!r}?" if guess else f"there are {', '.join(map(repr, names))}"


def user_error(activity: str, error: BaseException) -> DataError:
    """Wrap an exception from the user's code as the failure of `activity`."""
    if isinstance(error, LocatedError):
        return LocatedError(*error.args)
    return DataError(f"{activity} failed:\n{describe_exception(error)}")


@contextmanager
def user_code(activity: str) -> Iterator[None]:
    """Report an exception from the block as the failure of `activity`."""
    try:
        yield
    except USER_ERRORS as error:
        raise user_error(activity, error) from error
