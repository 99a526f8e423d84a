"""The text of `--config_args`, which a config reads with `get_config_arg`, and of `--set`."""

from collections.abc import Iterable, Iterator, Mapping, ValuesView

from paddlish.errors import ConfigError, OptionError


def parse_config_args(text: str) -> dict[str, str]:
    """Read `key=value,key=value`. Nothing is quoted or trimmed, and the last of a key wins."""
    arguments = {}
    for item in filter(None, text.split(",")):
        key, equals, value = item.partition("=")
        if not key or not equals:
            raise ConfigError(f"config arguments are written key=value,key=value; got '{item}'")
        arguments[key] = value
    return arguments


def parse_overrides(items: Iterable[str], flag: str = "--set") -> dict[str, str]:
    """Read each `PATH=VALUE`. A later one replaces those at its path, and below it."""
    overrides: dict[str, str] = {}
    for item in items:
        path, equals, value = item.partition("=")
        if not (equals and all(path.split("."))):
            raise OptionError(
                f"{flag} takes PATH=VALUE, as in settings.learning_rate=0.01; got '{item}'"
            )
        overrides = {x: y for x, y in overrides.items() if not f"{x}.".startswith(f"{path}.")}
        overrides[path] = value
    return overrides


class TrackedArguments(Mapping[str, str]):
    """Tracks which keys a config reads, so that a misspelt one can be reported."""

    def __init__(self, arguments: Mapping[str, str]) -> None:
        self._arguments = arguments
        self.accessed: set[str] = set()

    def __getitem__(self, key: str) -> str:
        self.accessed.add(key)
        return self._arguments[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arguments)

    def values(self) -> ValuesView[str]:
        """This counts as reading no key."""
        return self._arguments.values()

    def __len__(self) -> int:
        return len(self._arguments)


def format_config_args(args: str | Mapping[str, object]) -> str:
    """The text that `parse_config_args` reads as `args`."""
    if isinstance(args, str):
        return args
    for key, value in args.items():
        if "," in f"{key}{value}":
            raise ConfigError(f"the config argument {key!r} cannot hold a comma, got {value!r}")
    return ",".join(f"{key}={value}" for key, value in args.items())
