"""Substitutes `--config_args` into YAML after parsing, so that they are values and never syntax."""

import re
from typing import Any

from paddlish.config.yaml_text import Node, scalar
from paddlish.errors import ConfigError
from paddlish.layers.settings.prelude import get_config_arg

SECTION = "config_args"
MAX_LENGTH = 10_000

_REFERENCE = re.compile(r"\$(?:\$|([A-Za-z_]\w*)|\{(\w+)\})")


def escape_dollars(text: str) -> str:
    return text.replace("$", "$$")


def substitute_arguments(root: Node) -> dict[Any, Node]:
    """The config's sections, with every `$name` replaced and every `if` decided."""
    sections = dict(root.mapping("a YAML config"))
    arguments = _Arguments()
    for name, default in sections.pop(SECTION, Node({}, "")).mapping(SECTION).items():
        arguments.declare(str(name), default)
    return arguments.substitute_mapping(sections)


class _Arguments:
    def __init__(self) -> None:
        self._known: dict[str, Node] = {}

    def declare(self, name: str, written: Node) -> None:
        default = self._substitute(written) or Node(None, written.place)
        if isinstance(default.value, list | dict):
            raise written.error(f"the default of {name} must be a number, true, false or text")
        if not (text := get_config_arg(name, str)):
            self._known[name] = default
            return
        convert = scalar if default.value is None else type(default.value)
        try:
            self._known[name] = Node(get_config_arg(name, convert), "", text, is_given=True)
        except ConfigError as error:
            raise written.error(error.message) from None

    def substitute_mapping(self, entries: dict[Any, Node]) -> dict[Any, Node]:
        return {key: new for key, node in entries.items() if (new := self._substitute(node))}

    def _substitute(self, node: Node) -> Node | None:
        """None where an `if` has no branch for the case."""
        value = node.value
        if isinstance(value, list):
            return node._replace(value=list(filter(None, map(self._substitute, value))))
        if isinstance(value, dict):
            if "if" in value and re.match(r"\$[^$]", value["if"].text):
                return self._choose_branch(node)
            return node._replace(value=self.substitute_mapping(value))
        if "$" not in node.text:
            return node
        if (reference := _REFERENCE.fullmatch(value)) and value != "$$":
            return self._find(reference, node)._replace(place=node.place)
        text = _REFERENCE.sub(lambda x: "$" if x[0] == "$$" else self._as_text(x, node), value)
        if len(text) > len(value) + MAX_LENGTH:
            raise node.error(f"config arguments add more than {MAX_LENGTH} characters here")
        return Node(text, node.place, text, is_given=self._starts_with_given_folder(node))

    def _starts_with_given_folder(self, node: Node) -> bool:
        """As `$folder/train.csv` does, and `${name}.csv` does not."""
        if not (first := _REFERENCE.match(node.value)) or first[0] == "$$":
            return False
        found = self._find(first, node)
        return found.is_given and "/" in found.text + node.value[first.end() :][:1]

    def _choose_branch(self, node: Node) -> Node | None:
        if others := node.value.keys() - {"if", "then", "else"}:
            raise node.error(f"an if takes only then and else, not '{others.pop()}'")
        condition = self._substitute(node.value["if"])
        branch = node.value.get("then" if condition and condition.value else "else")
        return self._substitute(branch) if branch else None

    def _as_text(self, reference: re.Match[str], node: Node) -> str:
        found = self._find(reference, node)
        if found.value is None:
            raise node.error(f"{reference[0]} is part of a text, so it needs a value")
        return found.text

    def _find(self, reference: re.Match[str], node: Node) -> Node:
        name = reference[1] or reference[2]
        if name in self._known:
            return self._known[name]
        if (text := get_config_arg(name, str)) is None:
            raise node.error(
                f"${name} has no value; pass --config_args={name}=..., give it a default under "
                f"{SECTION}, or write $$ for a dollar sign"
            )
        return Node(scalar(text), "", text, is_given=True)
