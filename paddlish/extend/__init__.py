"""All that a user's layer, cost, activation or optimizer is made of. These names are stable.

docs/adding-a-layer.md explains them. `paddlish.extend.testing` has a gradient check.
"""

from paddlish.engine.ops.registry import backward, forward
from paddlish.errors import ConfigError
from paddlish.graph.ir import Kind, Op, OptionalInput, RequiredInput, Value, VariadicInput, apply
from paddlish.graph.optimizer import CatchUp
from paddlish.jit.language import (
    Array,
    Out,
    inline,
    kernel,
    lane_sum,
    lanes,
    splat,
    sqrt,
    thread_range,
    where,
)
from paddlish.kernels.formulas import BinaryFormula, UnaryFormula
from paddlish.kernels.libm import clamp, exp, log, log1p, sign, tanh
from paddlish.layers import functional as fn
from paddlish.layers.activations import BaseActivation
from paddlish.layers.core.layer_builder import LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.core.tracing import layer
from paddlish.layers.settings.optimizers import BaseSGDOptimizer

__all__ = [
    "Array",
    "BaseActivation",
    "BaseSGDOptimizer",
    "BinaryFormula",
    "CatchUp",
    "ConfigError",
    "Kind",
    "LayerBuilder",
    "LayerOutput",
    "Op",
    "OptionalInput",
    "Out",
    "RequiredInput",
    "UnaryFormula",
    "Value",
    "VariadicInput",
    "apply",
    "backward",
    "clamp",
    "exp",
    "fn",
    "forward",
    "inline",
    "kernel",
    "lane_sum",
    "lanes",
    "layer",
    "log",
    "log1p",
    "sign",
    "splat",
    "sqrt",
    "tanh",
    "thread_range",
    "where",
]
