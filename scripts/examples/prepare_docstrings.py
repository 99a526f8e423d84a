"""Writes docstrings of Python's standard library, each labelled with its package."""

import ast
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from preparing import command_line, write_labelled

PACKAGES = ["asyncio", "email", "importlib", "logging", "unittest", "urllib", "xml"]
DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
MIN_WORDS = 5


def docstrings(package: Path) -> Iterator[str]:
    for path in sorted(package.rglob("*.py")):
        if "test" in path.relative_to(package).parts:  # Only some installations have the tests.
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            words = (ast.get_docstring(node) or "").split() if isinstance(node, DOCUMENTED) else []
            if len(words) >= MIN_WORDS:
                yield " ".join(words)


def main() -> None:
    folder = command_line(__doc__, "docstrings").parse_args().out
    library = Path(sysconfig.get_path("stdlib"))
    # Keyed by text, so that a repeated docstring cannot be in both the training and the test data.
    labels = {text: package for package in PACKAGES for text in docstrings(library / package)}
    write_labelled(folder, [(label, text) for text, label in labels.items()])


if __name__ == "__main__":
    main()
