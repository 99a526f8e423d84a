"""HTML and SVG elements. Text and attributes are escaped, unless they are elements themselves."""

from collections.abc import Iterable
from html import escape


class Markup(str):
    __slots__ = ()


def tag(name: str, /, *children: str, **attributes: str | float) -> Markup:
    """`tag("text.tick", "0", x=1)` is a `text` of the class `tick`. `_` in a key stands for `-`."""
    element, *classes = name.split(".")
    pairs = ({"class": " ".join(classes)} if classes else {}) | attributes
    formatted = "".join(
        f' {key.replace("_", "-")}="{_text(value)}"' for key, value in pairs.items()
    )
    inner = "".join(x if isinstance(x, Markup) else _text(x) for x in children)
    return Markup(f"<{element}{formatted}>{inner}</{element}>")


def _text(value: str | float) -> str:
    return escape(value) if isinstance(value, str) else f"{round(value, 1):g}"


def svg(css_class: str, label: str, width: float, height: float, *children: str) -> Markup:
    box = f"0 0 {width:.0f} {height:.0f}"
    return tag(
        f"svg.{css_class}", *children, role="img", aria_label=label, viewBox=box, width=width
    )


def table(css_class: str, headings: Iterable[str], rows: Iterable[Markup]) -> Markup:
    head = tag("thead", tag("tr", *(tag("th", heading) for heading in headings)))
    return tag("div.scrolls", tag(f"table.{css_class}", head, tag("tbody", *rows)))


def row(css_class: str, *children: str) -> Markup:
    return tag(f"tr.{css_class}", *(tag("td", child) for child in children))


def shortened(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"
