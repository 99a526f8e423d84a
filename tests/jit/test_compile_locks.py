"""Processes that use one cache do not compile the same kernel at once."""

import subprocess
import sys
from contextlib import closing

from paddlish.jit.compile_locks import CompileLocks

HOLDER = """\
import sys
from pathlib import Path
from paddlish.jit.compile_locks import CompileLocks
for _ in CompileLocks(Path(sys.argv[1])).acquire_each({0: "first"}):
    input("holding\\n")
"""
FIRST_FREE = """\
import sys
from pathlib import Path
from paddlish.jit.compile_locks import CompileLocks
print(next(CompileLocks(Path(sys.argv[1])).acquire_each({"first": "first", "second": "second"})))
"""
NAMES = {1: "first", 2: "second"}


def test_a_name_that_another_process_holds_comes_last(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with closing(CompileLocks(tmp_path)) as locks:
        with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], **pipes) as holder:
            holder.stdout.readline()
            acquired = locks.acquire_each(NAMES)
            assert next(acquired) == 2
            holder.communicate(b"\n")
        assert list(acquired) == [1]


def test_a_name_is_held_until_it_is_released(tmp_path):
    other = [sys.executable, "-c", FIRST_FREE, tmp_path]
    with closing(CompileLocks(tmp_path)) as locks:
        assert list(locks.acquire_each(NAMES)) == [1, 2]
        locks.release("second")
        assert subprocess.check_output(other, text=True) == "second\n"


def test_a_folder_that_cannot_be_made_blocks_nothing(tmp_path):
    (tmp_path / "file").touch()
    assert list(CompileLocks(tmp_path / "file/cache").acquire_each(NAMES)) == [1, 2]
