"""The errors that paddlish reports to its user. Each message names the cause and the place."""

_TAIL_CHARACTERS = 160


class PaddlishError(Exception):
    """A problem with the user's input. The command prints it without a traceback."""


class ConfigError(PaddlishError):
    """A mistake in a config. `place` is its `file:line`, once known."""

    def __init__(self, message: str, place: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.place = place

    def __str__(self) -> str:
        message = "\n".join(map(_truncated, self.message.split("\n")))
        return f"{self.place}: {message}" if self.place else message


def _truncated(line: str) -> str:
    """A message may quote a value of any length, such as an entire vocabulary."""
    return (
        line
        if len(line) <= 3 * _TAIL_CHARACTERS
        else f"{line[: 2 * _TAIL_CHARACTERS]} ... {line[-_TAIL_CHARACTERS:]}"
    )


class DataError(PaddlishError):
    """A mistake in a data provider, or in a sample that it yields."""


class ModelFileError(PaddlishError):
    """A saved model that cannot be read or written."""


class MissingPluginError(ModelFileError):
    """A saved model that needs a user's code, which nothing has supplied."""

    layer = ""
    """The place and the key of the layer, once known. The message continues it."""

    def __str__(self) -> str:
        return f"{self.layer or 'the model'} {super().__str__()}"


class ResourceError(PaddlishError):
    """A job that needs more memory or disk than there is."""


class DeviceError(PaddlishError):
    """A GPU that cannot be used, or that has failed."""


class OptionError(PaddlishError):
    """An option that is out of range, or at odds with another."""


def describe_error(error: BaseException) -> str:
    """The message to show the user for a `PaddlishError`, a `MemoryError` or an `OSError`."""
    if isinstance(error, MemoryError):
        return f"out of memory. {error}".strip()
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
