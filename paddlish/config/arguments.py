"""The `--config_args` that a config reads with `get_config_arg`."""

from collections.abc import Iterator, Mapping, ValuesView

from paddlish.errors import ConfigError


def parse_config_args(text: str) -> dict[str, str]:
    """Read `key=value,key=value`. Nothing is quoted or trimmed, and the last of a key wins."""
    arguments = {}
    for item in filter(None, text.split(",")):
        key, equals, value = item.partition("=")
        if not key or not equals:
            raise ConfigError(f"config arguments are written key=value,key=value; got '{item}'")
        arguments[key] = value
    return arguments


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
