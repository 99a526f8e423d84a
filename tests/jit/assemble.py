"""Cross-compiles the microkernels and the tape interpreter, and prints their assembly.

python -m tests.jit.assemble TRIPLE CPU FEATURES [PRECISION]
"""

import sys

import llvmlite.binding as llvm
import numpy as np

from paddlish.jit import target


def main(triple, cpu, features, precision="float32"):
    target.IS_X86, target.HAS_FAST_MASKS = triple.startswith("x86_64"), "+avx512f" in features
    target.LANES = target.lanes_of(features)

    from paddlish.engine.ops.conv.indirection import panels_of, plan_of
    from paddlish.graph.ops import Conv2d, ConvAxis
    from paddlish.jit.cpu.backend import optimised
    from paddlish.jit.cpu.build import translate
    from paddlish.jit.language import Bfloat16
    from paddlish.kernels.cpu import matmul
    from paddlish.kernels.cpu.conv import direct
    from paddlish.runtime import interpreter
    from paddlish.runtime.buffers import View
    from paddlish.runtime.tape import Call

    matrix, words = View.of(np.zeros((1, 1), np.float32)), View.of(np.zeros((1, 1), np.int64))
    axis = ConvAxis(input_size=8, kernel_size=3, stride=1, padding=1, output_size=8)
    op, flat = Conv2d(axis, axis, channels=2, filters=2, groups=1), matrix.flat()
    rounding = Bfloat16(native="+avx512bf16" in features) if precision == "bfloat16" else None
    calls = {
        "gemm": (
            matmul.gemm,
            [*[matrix] * 4, matmul.GemmSpec(False, matmul.PLAIN, False, rounding)],
        ),
        "conv2d": (
            direct.convolve,
            [flat, False, flat, matrix, matrix, panels_of(op), plan_of(op), rounding],
        ),
    }
    if not rounding:
        calls["run_tape"] = interpreter.run_tape, [words.flat(), words]
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target_machine = llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=3)
    for symbol, (kernel, arguments) in calls.items():
        units = translate(Call(kernel, arguments, "").signature(), symbol)
        module, *subroutines = map(optimised, units)
        for subroutine in subroutines:
            module.link_in(subroutine)
        module.triple, module.data_layout = triple, str(target_machine.target_data)
        print(target_machine.emit_assembly(module))


if __name__ == "__main__":
    main(*sys.argv[1:])
