"""A folder imports only from those before it, and no module imports itself through others.

Imports inside functions and under `TYPE_CHECKING` count like any other.
"""

import ast
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import paddlish

PACKAGE = Path(paddlish.__file__).parent
FOUNDATIONS = [
    "caching",
    "errors",
    "extras",
    "messages",
    "outputs",
    "paths",
    "resources",
    "spelling",
    "user_code",
]
FOLDERS = [
    "jit",
    "kernels",
    "graph",
    "pretrained",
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
    "search",
    "inference",
    "export",
    "report",
    "project",
    "cli",
]
# These gather public names for users, most under the paths that Paddle gave them.
FACADES = [
    "__main__",
    "api",
    "estimators",
    "extend",
    "py_paddle",
    "trainer",
    "trainer_config_helpers",
    "utils",
]
LEVELS = {
    name: level
    for level, names in enumerate([FOUNDATIONS, *([x] for x in FOLDERS), FACADES])
    for name in names
}
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
}


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@cache
def imports_of(module):
    """The modules of the package that `module` imports, or takes a name from."""
    names = {x for x in imported_names(MODULES[module]) if x.partition(".")[0] == "paddlish"}
    return {x if x in MODULES else x.rpartition(".")[0] for x in names - {"paddlish.__version__"}}


def part_of(module):
    return module.split(".")[1]


def test_every_part_of_the_package_has_a_place():
    assert set(map(part_of, MODULES)) == set(LEVELS)


def test_the_package_takes_only_its_version_from_its_own_public_api():
    assert [module for module in MODULES if not imports_of(module) <= MODULES.keys()] == []


def test_a_folder_imports_only_from_earlier_ones():
    offences = [
        f"{module} imports {imported}"
        for module in MODULES
        for imported in imports_of(module) & MODULES.keys()
        if LEVELS[part_of(imported)] > LEVELS[part_of(module)]
    ]
    assert offences == []


def test_no_modules_form_a_cycle():
    TopologicalSorter({module: imports_of(module) for module in MODULES}).prepare()
