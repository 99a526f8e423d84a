#!/bin/sh
# Runs lint, types and tests in .venv, which it makes if needed. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."

scripts/install.sh test

.venv/bin/ruff check
.venv/bin/ruff format --check
.venv/bin/mypy
# Many tests start Python, which would compile the package each time under PYTHONDONTWRITEBYTECODE.
.venv/bin/python -m compileall -q paddlish
# Files go to the workers in the order of tests/conftest.py.
.venv/bin/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder "$@"
