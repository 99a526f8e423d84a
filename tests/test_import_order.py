"""Inside the package, a folder imports only from those before it."""

import ast
from pathlib import Path

import pytest

import paddlish

PACKAGE = Path(paddlish.__file__).parent
ORDER = [
    "jit",
    "kernels",
    "graph",
    "layers",
    "data",
    "providers",
    "config",
    "runtime",
    "engine",
    "checkpoint",
    "optim",
    "training",
    "distributed",
    "inference",
    "export",
    "report",
    "project",
    "cli",
]
FOUNDATIONS = ["errors", "extras", "messages", "outputs", "resources", "user_code", "__version__"]
# Folders that only gather public names for users, most under the paths that Paddle gave them.
FACADES = ["extend", "trainer", "py_paddle", "utils"]


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_folder_has_a_place():
    folders = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert folders - set(FACADES) == set(ORDER)


@pytest.mark.parametrize("folder", ORDER)
def test_folder_imports_only_from_earlier_ones(folder):
    allowed = FOUNDATIONS + ORDER[: ORDER.index(folder) + 1]
    offences = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path in (PACKAGE / folder).rglob("*.py")
        for name in imported_names(path)
        if name.startswith("paddlish.") and name.split(".")[1] not in allowed
    ]
    assert offences == []
