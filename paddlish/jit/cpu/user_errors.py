"""Reports a user's formula or kernel that does not compile, at its own line.

Numba would nest the cause in a message for each of the kernels that call it.
"""

import linecache
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from traceback import FrameSummary
from typing import Any

from numba.core.errors import NumbaError

from paddlish.errors import ConfigError
from paddlish.jit.cpu.lowering import UndeclaredAccessError
from paddlish.user_code import format_location, is_user_defined

_failures: ContextVar[list[ConfigError]] = ContextVar("failures")


@contextmanager
def reporting_user_errors(kernel: Callable[..., Any]) -> Iterator[None]:
    """Around a whole kernel, since type inference may recover from the failure of a callee."""
    failures: list[ConfigError] = []
    token = _failures.set(failures)
    try:
        yield
    except NumbaError as error:
        if failures:
            raise failures[0] from error
        raise
    except UndeclaredAccessError as error:
        file, line = error.location.filename, error.location.line
        raise ConfigError(
            f"kernel {kernel.__name__} {error}\n    {linecache.getline(file, line).strip()}",
            format_location(FrameSummary(file, line, "")),
        ) from error
    finally:
        _failures.reset(token)


@contextmanager
def noting_failure(function: Callable[..., Any]) -> Iterator[None]:
    """Around the translation of one function."""
    try:
        yield
    except NumbaError as error:
        if is_user_defined(function):
            _failures.get([]).append(_describe(function, error))
        raise


def _describe(function: Callable[..., Any], error: NumbaError) -> ConfigError:
    text = re.sub(r"\x1b\[\d+m|Failed in .* pipeline .*\n", "", str(error))
    call = re.search(r">>> (.*)", text)
    reason = f"kernels have no {call[1]}" if call else text.strip().partition("\n")[0]
    file = function.__code__.co_filename
    line = getattr(error.loc, "line", None) or function.__code__.co_firstlineno
    return ConfigError(
        f"{function.__qualname__} cannot be compiled: {reason}\n"
        f"    {linecache.getline(file, line).strip()}\n"
        "Use the functions of paddlish.extend, and mark your own with @inline. A formula gets "
        "vectors, so it needs `where` and not `if`",
        format_location(FrameSummary(file, line, "")),
    )
