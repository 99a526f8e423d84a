"""Users' code under the defaults of Python 3.14: lazy annotations, and no `fork`."""

import sys

import pytest

from tests.scratch_project import PROVIDER

POOL = """\
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

def parse(count):
    return int(count)

def parse_in_child(count):
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(parse, count).result()
"""
ANNOTATED = """\
from paddlish.extend import *

class HalfActivation(BaseActivation):
    slope: Unimported = 0.5

    def value(self, x: Unimported) -> Unimported:
        return self.slope * x

    def backward(self, dy: Unimported, x: Unimported) -> Unimported:
        return self.slope * dy

@layer
def twice_layer(input: Unimported, times: float | Unimported = 2.0, name=None) -> Unimported:
    builder = LayerBuilder("twice_layer", name, input)
    return builder.finish(input.size, lambda x: fn.affine(x, times), act=HalfActivation())
"""


def test_a_process_that_is_not_forked_can_import_a_providers_module(project):
    project.write("reader.py", PROVIDER.replace("int(count)", "parse_in_child(count)") + POOL)
    with project.start("--config_args=test=1") as process:
        log = process.communicate()[1]
    assert process.returncode == 0, log
    assert "samples=22" in log


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_annotations_may_name_what_only_a_type_checker_imports(project):
    project.write("mine.py", ANNOTATED)
    project.edit("config.py", 'data_layer("x", 3)', 'twice_layer(data_layer("x", 3), times=3)')
    project.edit("config.py", "\ndefine_py", "from mine import twice_layer\ndefine_py")
    hook = "def hook(settings: Unimported, file_list: list[Unimported]): pass\n"
    project.edit("reader.py", "@provider(", f"{hook}@provider(init_hook=hook, ")
    project.run()
    assert project.models() == ["pass-00000"]
