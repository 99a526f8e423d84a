"""The manual's links lead somewhere, and the messages that it quotes are real."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
DOCS = sorted((ROOT / "docs").glob("*.md"))


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))


def links(page):
    """The file and the anchor of each relative link."""
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", text):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [README, ROOT / "CHANGELOG.md", *DOCS], ids=lambda page: page.name)
def test_every_link_resolves(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in DOCS} <= {target for target, _ in links(README)}


def test_troubleshooting_quotes_the_source():
    nodes = (
        node
        for path in (ROOT / "paddlish").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
    )
    source = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    quoted = re.findall(r"(?m)^\| `(.*?)`", prose(ROOT / "docs" / "troubleshooting.md"))
    from_python = "No module named 'paddle'"
    assert [text for text in quoted if text not in source] == [from_python]
