"""An executor inside other programs: on their threads, and in the children that they fork."""

import os
import subprocess
import sys
from pathlib import Path

PRELUDE = """
import os, signal, sys, threading
import numpy as np
from paddlish.jit.call import BoundKernel
from paddlish.jit.language import kernel
from paddlish.kernels.cpu import matmul
from paddlish.runtime.executor import Executor
from paddlish.runtime.options import EngineOptions, Tuning
from paddlish.runtime.tape import Tape

signal.alarm(120)  # A hang must fail the test.
executor = Executor(EngineOptions(threads=3, tuning=Tuning(always_split=True)))

def linked(*call):
    tape = Tape()
    tape.call(*call)
    return executor.link(tape)

def multiply():
    c, a = np.zeros((2, 300, 300), np.float32)
    a += 1
    linked(matmul.gemm, c, c, a, a, matmul.GemmSpec(True, matmul.PLAIN, False)).run()
    assert (c == 300).all()
    return c[0, 0]

def compile_constant(value):
    os.environ["PADDLISH_CACHE_DIR"] = sys.argv[1]
    return BoundKernel(kernel(lambda: value))()

def in_a_child(function):
    if not os.fork():
        signal.alarm(25)
        print(function(), flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
"""


def printed_by(script, tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + script, tmp_path],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_kernels_compile_and_run_on_small_stacks(tmp_path):
    script = """
threading.stack_size(64 << 10)
thread = threading.Thread(target=lambda: print(multiply(), compile_constant(7)))
thread.start()
thread.join()
print(threading.stack_size() >> 10)
"""
    assert printed_by(script, tmp_path) == ["300.0", "7", "64"]


def test_a_child_forked_during_a_run_starts_its_own_workers(tmp_path):
    script = """
from paddlish.jit.intrinsics import fetch_add, load_acquire, yield_core

@kernel
def wait_for_release(part, flags):
    fetch_add(flags, 0, 1)
    while not load_acquire(flags, 1):
        yield_core()

multiply()
flags = np.zeros(2, np.int64)
threading.Thread(target=linked(wait_for_release, flags).run, daemon=True).start()
while flags[0] < 3:
    os.sched_yield()
in_a_child(lambda: f"{multiply()} {threading.active_count()} {executor.close()}")
flags[1] = 1
print(multiply())
"""
    assert printed_by(script, tmp_path) == ["300.0", "3", "None", "300.0"]


def test_a_child_forked_during_a_compile_can_compile(tmp_path):
    script = """
import gc
from paddlish.jit.gil import limit_switch_interval

def compile_and_wait():
    with limit_switch_interval(1e-3):
        compile_constant(1)
        threading.Event().wait()

threading.Thread(target=compile_and_wait, daemon=True).start()
while gc.isenabled():
    os.sched_yield()
in_a_child(lambda: f"{compile_constant(2)} {gc.isenabled()} {sys.getswitchinterval():.3f}")
"""
    assert printed_by(script, tmp_path) == ["2", "True", "0.005"]
