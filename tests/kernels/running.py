"""Calls single kernels on NumPy arrays."""

from paddlish.runtime.executor import Executor
from paddlish.runtime.options import EngineOptions, Tuning
from paddlish.runtime.tape import Tape


def run(kernel, *arguments, threads=1):
    tape = Tape()
    tape.call(kernel, *arguments, work=1000)
    run_tape(tape, threads)


def run_tape(tape, threads):
    with Executor(EngineOptions(threads, tuning=Tuning(always_split=True))) as executor:
        executor.link(tape).run()
