"""A program that uses Numba and LLVM itself finds them as it left them."""

import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from paddlish.jit.call import BoundKernel
from paddlish.jit.language import kernel

UNSWITCHING = r"""
import llvmlite.binding as llvm
from paddlish.jit import target
from paddlish.jit.cpu.backend import CompilationUnit, optimised

def loop(stores):
    body = "".join(f"store volatile i64 {n}, ptr %p\n" for n in range(stores))
    return (
        "define void @f(ptr %p, i64 %n, i1 %flag) {\nentry:\nbr label %top\ntop:\n"
        f"%i = phi i64 [0, %entry], [%j, %end]\n{body}br i1 %flag, label %then, label %end\n"
        "then:\nstore volatile i64 -1, ptr %p\nbr label %end\nend:\n%j = add i64 %i, 1\n"
        "%more = icmp slt i64 %j, %n\nbr i1 %more, label %top, label %out\nout:\nret void\n}"
    )

def hosts(text):
    module, tuning = llvm.parse_assembly(text), llvm.create_pipeline_tuning_options(3)
    builder = llvm.create_pass_builder(target.target_machine(), tuning)
    builder.getModulePassManager().run(module, builder)
    return module

def longest_unswitched(optimise):
    copies = {n: str(optimise(loop(n))).count("store volatile i64 0,") for n in range(40, 90)}
    return max(n for n in copies if copies[n] > 1)

print(*map(longest_unswitched, [hosts, lambda x: optimised(CompilationUnit("f", (x,))), hosts]))
"""


def test_only_our_loops_are_unswitched_more_eagerly():
    root = Path(__file__).parents[2]
    printed = subprocess.check_output([sys.executable, "-c", UNSWITCHING], cwd=root)
    before, ours, after = map(int, printed.split())
    assert before == after < ours


def compile_new_kernel(tmp_path, monkeypatch):
    unique = hash(tmp_path)

    @kernel
    def power(x):
        x[0], x[1] = x[0] ** x[1], unique

    monkeypatch.setenv("PADDLISH_CACHE_DIR", str(tmp_path))
    x = np.array([2, 3])
    BoundKernel(power, x)()
    assert x[0] == 8


def test_numbas_lock_is_held_throughout_a_translation(tmp_path, monkeypatch):
    depths = [0]

    class Depths(event.Listener):
        def on_start(self, _):
            depths.append(depths[-1] + 1)

        def on_end(self, _):
            depths.append(depths[-1] - 1)

    with event.install_listener("numba:compiler_lock", Depths()):
        compile_new_kernel(tmp_path, monkeypatch)
    assert max(depths) > 1
    assert 0 not in depths[1:-1]


def test_kernels_that_are_loaded_do_not_wait_for_a_compile(tmp_path, monkeypatch):
    @kernel
    def seven():
        return 7

    BoundKernel(seven)
    compiling = threading.Thread(target=compile_new_kernel, args=(tmp_path, monkeypatch))
    with global_compiler_lock:
        compiling.start()
        compiling.join(0.1)
        assert BoundKernel(seven)() == 7
    compiling.join()


def test_the_host_does_not_reuse_what_was_compiled_with_our_flags(tmp_path, monkeypatch):
    from paddlish.jit.cpu.frontend import target

    compile_new_kernel(tmp_path, monkeypatch)
    ours, hosts = (x.cached_internal_func.values() for x in (target(), cpu_target.target_context))
    assert ours
    assert not set(map(id, ours)) & set(map(id, hosts))
