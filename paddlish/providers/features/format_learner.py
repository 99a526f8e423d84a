"""Learning how a column is written, in the same single pass that gathers its statistics."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import fields
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from paddlish.messages import choices, show
from paddlish.providers.columns import AmbiguousValue, FieldError, Items, Key
from paddlish.providers.values.missing import MAX_MARKERS, is_missing, is_word

Format = TypeVar("Format")

_ENOUGH_ROWS = 10_000


class FormatLearner(Generic[Format]):
    """Counts a column's texts until they settle its format, and only then gives their values.

    A later text that the format cannot read makes it learn again, from that and the earlier ones.
    """

    def __init__(
        self,
        key: Key,
        infer: Callable[[Mapping[str, int]], Format | None],
        parse: Callable[[Items, Format], NDArray[Any]],
        default: Format,
    ) -> None:
        """`default` is the format of a column with nothing to learn from."""
        self._key, self._infer, self._parse, self._default = key, infer, parse, default
        self._format: Format | None = None
        self._waiting, self._evidence = Counter[str](), Counter[str]()
        self._rows, self._enough = 0, _ENOUGH_ROWS

    def try_parse(self, cells: Items) -> NDArray[Any] | None:
        """None if the cells must go to `add`."""
        try:
            return None if self._format is None else self._parse(cells, self._format)
        except FieldError:
            return None

    def add(self, texts: Sequence[str]) -> NDArray[Any] | None:
        """The values of all the texts that were waiting, in any order, once they can be read."""
        self._waiting.update(texts)
        self._rows += len(texts)
        if self._rows < self._enough:
            return None
        try:
            return self._settle()
        except (AmbiguousValue, FieldError):
            self._enough = 2 * self._rows
            return None

    def finish(self, examples: Collection[str] = ()) -> tuple[Format, NDArray[Any]]:
        """The format, and the values still waiting. `examples` are values that needed no format."""
        if self._format is None:
            self._evidence.update(examples)
        try:
            values = self._settle()
        except FieldError as error:
            raise ValueError(f"column {self._key!r}: {error.problem.rstrip('.')}") from None
        except AmbiguousValue as error:
            remedies = [
                f"Set the option {name} to {show(x) if name == 'missing' else _either(x)}"
                for name, x in error.options.items()
            ]
            remedy = remedies[0] if remedies else "Mend it, or give it another type"
            raise ValueError(f"column {self._key!r}: {error.problem}. {remedy}") from None
        return self._format or self._default, values

    def _settle(self) -> NDArray[Any]:
        evidence = self._evidence + self._waiting
        format = self._infer(evidence)
        values = self._parse(list(self._waiting), format or self._format or self._default)
        values = values.repeat(np.fromiter(self._waiting.values(), np.int64))
        if format is not None:
            self._format = format
            if len(self._evidence) < 5 * _ENOUGH_ROWS:
                self._evidence = evidence
        self._waiting, self._rows, self._enough = Counter(), 0, _ENOUGH_ROWS
        return values


def refuse_strays(
    cells: Sequence[Any], is_value: Callable[[str], Any], markers: Collection[str], kind: str
) -> None:
    """Raises for a text that no format could read, while its position is still known."""
    texts = [cell if isinstance(cell, str) else "" for cell in cells]
    distinct = dict.fromkeys(texts)
    others = [text for text in distinct if not is_missing(text, markers) and not is_value(text)]
    words = {text.strip().lower() for text in others if is_word(text)}
    for text in others:
        if not is_word(text) or len(words) > MAX_MARKERS:
            problem = (
                f"got {show(text)} in place of {kind}. If it stands for a missing value, list it "
                "in the option missing."
            )
            raise FieldError(texts.index(text), problem)


def _either(values: list[str]) -> str:
    return " or ".join(map(repr, values))


def check_by_column(name: str, option: Any, allowed: Collection[str]) -> None:
    """The option has one value, or one for each of some columns."""
    for value in option.values() if isinstance(option, dict) else [option]:
        if value is not None and value not in [*allowed]:
            raise ValueError(f"{name} is {_either([*allowed])}, got {show(value)}")


def by_column(name: str, option: Any, keys: list[Key]) -> list[Any]:
    if not isinstance(option, dict):
        return [option] * len(keys)
    given, names = {str(key): value for key, value in option.items()}, list(map(str, keys))
    for key in sorted(given.keys() - set(names)):
        raise ValueError(f"{name} names the column {key!r}, which it lacks; {choices(key, names)}")
    return list(map(given.get, names))


def format_to_json(format: Any) -> dict[str, Any]:
    """Its fields that differ from their defaults."""
    values = {x.name: getattr(format, x.name) for x in fields(format)}
    changed = {x.name: values[x.name] for x in fields(format) if values[x.name] != x.default}
    return {name: list(x) if isinstance(x, tuple) else x for name, x in changed.items()}


def format_from_json(cls: Callable[..., Format], state: Mapping[str, Any]) -> Format:
    return cls(**{name: tuple(x) if isinstance(x, list) else x for name, x in state.items()})
