"""YAML text to and from plain values. Nothing in the text can make an object or run code.

Scalars follow YAML 1.2, so `2e-3` is a number, and `no` and `2:1` are text.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from paddlish.errors import ConfigError

MAX_DEPTH = 60
MAX_REPEATED = 100_000
"""How many values aliases may stand for in all, beyond one for each byte of the text.

It stops exponential expansion (the billion laughs attack).
"""

_KEYWORDS = {
    spelling: value
    for keyword, value in {"": None, "~": None, "null": None, "true": True, "false": False}.items()
    for spelling in (keyword, keyword.title(), keyword.upper())
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}(_[0-9]{3}){0,30}\Z")
_FLOAT = re.compile(r"([-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.inf|\.nan)\Z")


class Node(NamedTuple):
    value: Any
    """A scalar, a list of nodes, or a dict of them."""
    place: str
    text: str = ""
    """A scalar as it was written."""
    is_quoted: bool = False
    is_given: bool = False
    """Whether `--config_args` gave it or, if it is a path, its first folder."""

    def error(self, message: str) -> ConfigError:
        return ConfigError(message, self.place)

    def mapping(self, what: str) -> dict[Any, "Node"]:
        if not isinstance(self.value, dict):
            raise self.error(f"{what} must be a mapping of keys to values")
        return self.value

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        return [x.plain() for x in self.value] if isinstance(self.value, list) else self.value


def scalar(text: str) -> Any:
    """What `text` means without quotes."""
    if _INTEGER.match(text):
        return int(text)
    if _FLOAT.match(text):
        return float(text.replace(".inf", "inf").replace(".nan", "nan"))
    return _KEYWORDS.get(text, text)


def parse(text: bytes | str, path: str) -> Node:
    try:
        return _Parser(text, path).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        start = error.context_mark
        context = f", {error.context} from line {start.line + 1}" if start else ""
        raise ConfigError(f"invalid YAML: {error.problem}{context}", f"{path}:{line}") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"not UTF-8 text, at byte {error.position}", path) from None


class _Parser:
    def __init__(self, text: bytes | str, path: str) -> None:
        self._events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)
        self._path = path
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._count = 0
        """The values so far, with those that aliases repeat."""
        self._alias_budget = MAX_REPEATED + len(text)

    def document(self) -> Node:
        next(self._events)
        if isinstance(next(self._events), yaml.StreamEndEvent):
            raise ConfigError("the file is empty", self._path)
        root = self._node(next(self._events), 0)
        next(self._events)
        if not isinstance(event := next(self._events), yaml.StreamEndEvent):
            raise ConfigError("a second YAML document starts here", self._place(event))
        return root

    def _place(self, event: Any) -> str:
        return f"{self._path}:{event.start_mark.line + 1}"

    def _node(self, event: Any, depth: int) -> Node:
        place, before = self._place(event), self._count
        if isinstance(event, yaml.AliasEvent):
            return self._expand_alias(event.anchor or "", place)
        if event.tag:
            raise ConfigError(f"YAML tags are not read, and this has the tag {event.tag}", place)
        if depth > MAX_DEPTH:
            raise ConfigError(f"values are nested more than {MAX_DEPTH} deep", place)
        self._count += 1
        if isinstance(event, yaml.ScalarEvent):
            self._count += len(event.value) // 100
            text, is_quoted = event.value, bool(event.style)
            node = Node(text if is_quoted else scalar(text), place, text, is_quoted)
        else:
            items = []
            while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
                items.append(self._node(inner, depth + 1))
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = Node(items if is_list else _to_mapping(items), place)
        if event.anchor:
            self._anchors[event.anchor] = node, self._count - before
        return node

    def _expand_alias(self, anchor: str, place: str) -> Node:
        if anchor not in self._anchors:
            raise ConfigError(f"no value before this has the anchor &{anchor}", place)
        node, size = self._anchors[anchor]
        self._count += size
        self._alias_budget -= size
        if self._alias_budget < 0:
            raise ConfigError(f"aliases repeat more than {MAX_REPEATED} values", place)
        return node


def _to_mapping(items: list[Node]) -> dict[Any, Node]:
    entries: dict[Any, Node] = {}
    places: dict[Any, str] = {}
    for key, node in zip(items[::2], items[1::2], strict=True):
        if isinstance(key.value, list | dict):
            raise key.error("a key must be a word or a number")
        if key.value in places:
            raise key.error(f"the key '{key.text}' is already given at {places[key.value]}")
        places[key.value] = key.place
        if key.value == "<<" and not key.is_quoted:
            for merged in node.value if isinstance(node.value, list) else [node]:
                entries |= {k: x for k, x in merged.mapping("<<").items() if k not in entries}
        else:
            entries[key.value] = node._replace(place=key.place)
    return entries


class FlowMapping(dict[Any, Any]):
    """A mapping that is written in flow style, on one line."""


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def text(self, value: str) -> yaml.Node:
        style = None if scalar(value) is value else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", value, style)

    def inline(self, value: FlowMapping) -> yaml.Node:
        return self.represent_mapping("tag:yaml.org,2002:map", value, flow_style=True)

    def items(self, value: list[Any]) -> yaml.Node:
        is_flat = not any(type(item) is dict for item in value)
        return self.represent_sequence("tag:yaml.org,2002:seq", value, flow_style=is_flat)


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(FlowMapping, _Dumper.inline)
_Dumper.add_representer(list, _Dumper.items)


def unparse(document: dict[str, Any]) -> str:
    try:
        return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
    except UnicodeEncodeError as error:
        raise ConfigError(f"YAML cannot hold {error.object!r}: it is not valid Unicode") from None
