"""Overrides of attention, whose CPU kernels are built on the GEMM microkernel."""

from paddlish.kernels.cpu.sequence.attention import (
    AttentionSpec,
    Operands,
    attention,
    attention_gradient,
)
from paddlish.kernels.cuda import attention as kernels
from paddlish.runtime.buffers import View
from paddlish.runtime.cuda.overrides.registry import override
from paddlish.runtime.cuda.recorder import LaunchConfig, Recorder


@override(attention)
def attention_override(
    recorder: Recorder, y: View, log_totals: View, x: Operands, spec: AttentionSpec
) -> None:
    recorder.launch(LaunchConfig(y.window, spec.heads), kernels.attention, y, log_totals, x, spec)


@override(attention_gradient)
def attention_gradient_override(
    recorder: Recorder,
    dq: View,
    dk: View,
    dv: View,
    dy: View,
    y: View,
    log_totals: View,
    x: Operands,
    spec: AttentionSpec,
) -> None:
    inputs = dy, y, log_totals, x, spec
    recorder.launch(LaunchConfig(dq.window, spec.heads), kernels.query_gradient, dq, *inputs)
    recorder.launch(LaunchConfig(dk.window, spec.heads), kernels.key_gradient, dk, dv, *inputs)
