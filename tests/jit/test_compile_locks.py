"""Processes that share a cache do not compile the same kernel at once."""

import subprocess
import sys
from contextlib import closing

from paddlish.jit.compile_locks import Turns

HOLDER = """\
import sys
from pathlib import Path
from paddlish.jit.compile_locks import Turns
for _ in Turns(Path(sys.argv[1])).take({0: "first"}):
    input("holding\\n")
"""
FIRST_FREE = """\
import sys
from pathlib import Path
from paddlish.jit.compile_locks import Turns
print(next(Turns(Path(sys.argv[1])).take({"first": "first", "second": "second"})))
"""
NAMES = {1: "first", 2: "second"}


def test_what_another_process_works_on_comes_last(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with closing(Turns(tmp_path)) as turns:
        with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], **pipes) as holder:
            holder.stdout.readline()
            taken = turns.take(NAMES)
            assert next(taken) == 2
            holder.communicate(b"\n")
        assert list(taken) == [1]


def test_a_name_is_held_until_it_is_released(tmp_path):
    other = [sys.executable, "-c", FIRST_FREE, tmp_path]
    with closing(Turns(tmp_path)) as turns:
        assert list(turns.take(NAMES)) == [1, 2]
        turns.release("second")
        assert subprocess.check_output(other, text=True) == "second\n"


def test_a_folder_that_cannot_be_made_holds_nothing_up(tmp_path):
    (tmp_path / "file").touch()
    assert list(Turns(tmp_path / "file/cache").take(NAMES)) == [1, 2]
