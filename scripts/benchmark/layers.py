"""Times each family of layers, forward and backward, against PyTorch, and prints a Markdown table.

    pip install '.[bench]'
    python scripts/benchmark/layers.py [ROW...] [--sizes=rows=17,n=100]

A cell is PyTorch's time over that of paddlish, and then the microseconds of each: the fastest run
at the better thread count. Both compute the gradients of the inputs and of the parameters.
"""

import inspect
from functools import partial
from math import prod

import microbench
import numpy as np
import timing
from catalogue import parse_sizes
from layer_rows import FORWARD_ROWS, ROWS, SIZES, Input, inputs_at

from paddlish.data.chunks import BatchGroup
from paddlish.data.collate.collator import collate
from paddlish.engine.program import Program
from paddlish.engine.rewrites.sparse_gradients import table_lookups
from paddlish.graph import functional as fn
from paddlish.graph.functional import image as images
from paddlish.graph.lowering import COST, lower
from paddlish.layers.activations import SquareActivation
from paddlish.layers.core.layer_builder import LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput, building
from paddlish.optim.dense import FrozenParameter
from paddlish.runtime.buffers import aligned_empty
from paddlish.runtime.executor import Executor
from paddlish.runtime.options import EngineOptions
from paddlish.trainer import PyDataProvider2 as types
from paddlish.trainer_config_helpers import data_layer, maxid_layer, outputs, settings, sum_cost

SCAFFOLD = "scaffold_"
"""Begins the name of a layer that is there only to feed the timed one, or to give it a gradient."""


def input_type(x: Input):
    if x.kind == "set":
        return types.sparse_binary_vector(x.limit)
    if x.kind == "ids":
        return (types.integer_value_sequence if x.shape[1:] else types.integer_value)(x.limit)
    if len(x.shape) == 3:
        return types.dense_vector_sequence(x.shape[2])
    return types.dense_vector(prod(x.shape[1:]))


def input_layer(name: str, x: Input) -> LayerOutput:
    """Adds a trainable bias to a real input. An image gets a convolution's output layout."""
    data = data_layer(SCAFFOLD + name, input_type(x).dim, *x.shape[2:4] if x.shape[3:] else ())
    if x.kind != "real":
        return data
    layer_builder = LayerBuilder("shift", f"{SCAFFOLD}{name}_trained", data)
    bias = layer_builder.create_bias(True, data.size, default=True)
    trained = layer_builder.finish(data.size, lambda rows: fn.add(rows, fn.weight(bias)))
    if not x.shape[3:]:
        return trained
    image = LayerBuilder("layout", None, trained).finish(
        data.size, lambda rows: images.to_channels_first(rows, x.shape[1])
    )
    image.num_filters = x.shape[1]
    return image


def to_channels_last(layer: LayerOutput) -> LayerOutput:
    """Lays an image out as a convolution's input (NHWC)."""
    if not layer.height:
        return layer
    channels = layer.size // (layer.height * layer.width)
    layer_builder = LayerBuilder("layout", None, layer)
    return layer_builder.finish(layer.size, lambda rows: images.to_channels_last(rows, channels))


def cost_of(layer: LayerOutput) -> LayerOutput:
    if layer.is_cost:
        return layer
    if layer.function == "selective_fc_layer":
        return sum_cost(layer, SCAFFOLD + "cost")
    layer_builder = LayerBuilder("squares", SCAFFOLD + "cost", to_channels_last(layer))
    return layer_builder.finish_cost(lambda rows: fn.row_sum(SquareActivation().apply(rows)))


def network_of(row: str, sizes, inputs: dict[str, Input]):
    with building({}, __file__) as builder:
        settings(batch_size=next(iter(inputs.values())).shape[0])
        layers = [input_layer(name, x) for name, x in inputs.items()]
        builder.inputs = [(SCAFFOLD + name, "") for name in inputs]
        result = (ROWS | FORWARD_ROWS)[row](sizes, *layers)
        if row in ROWS:
            outputs(cost_of(result))
        else:
            is_layer = isinstance(result, LayerOutput)
            outputs(
                to_channels_last(result)
                if is_layer
                else maxid_layer(layers[0], SCAFFOLD + "output")
            )
        model = builder.finish()
    return lower(model, {SCAFFOLD + name: input_type(x) for name, x in inputs.items()})


def batch_of(network, inputs: list[Input]) -> BatchGroup:
    random = np.random.default_rng(0)

    def draw(x: Input):
        if x.limit:
            return random.integers(x.limit, size=x.shape).tolist()
        numbers = random.uniform(0.05, 0.95, x.shape).astype(np.float32)
        return numbers.round() if x.kind == "bits" else numbers

    rows = list(zip(*map(draw, inputs), strict=True))
    samples = collate(rows, list(network.slots.values()), "the benchmark")
    bounds = np.array([0, samples.count])
    return BatchGroup(samples, np.arange(samples.count), bounds, bounds[1:])


def random_values(model) -> dict[str, np.ndarray]:
    random, values = np.random.default_rng(0), {}
    for name, parameter in model.parameters.items():
        values[name] = aligned_empty(parameter.shape, np.float32)
        random.standard_normal(dtype=np.float32, out=values[name])
        values[name] *= parameter.spread
        values[name] += parameter.mean
    return values


def program_of(row: str, network, values: dict[str, np.ndarray], executor: Executor) -> Program:
    graph = network.graph()
    tables = table_lookups(graph)
    stores = {
        name: FrozenParameter(array, is_row_wise=name in tables) for name, array in values.items()
    }
    if row in ROWS:
        return Program(graph, stores, executor, update=lambda *_: None)
    graph.roots = [x for x in graph.roots if getattr(x.op, "key", None) != COST]
    for layer in network.model.outputs:
        if not layer.name.startswith(SCAFFOLD):
            graph.add_output(layer, [graph.values[layer]])
    return Program(graph, stores, executor)


def seconds_of(
    program: Program, batch: BatchGroup, seconds: float, *, has_host_callback: bool
) -> float:
    """The layer's own time in a profile, or the time of the whole program if that is less.

    A profile gives a recurrence one thread, and leaves out what an evaluator does in Python.
    """

    def own_seconds() -> float:
        return sum(x.seconds for x in program.profile(batch) if not x.name.startswith(SCAFFOLD))

    total = timing.fastest(partial(program.run, batch), seconds / 2)
    return total if has_host_callback else min(total, timing.best_of(own_seconds, seconds / 2))


def inputs_of(row: str, sizes) -> dict[str, Input]:
    _, *names = inspect.signature((ROWS | FORWARD_ROWS)[row]).parameters
    return {name: inputs_at(sizes)[name.rstrip("23")] for name in names}


def compare(row: str, sizes, baseline: microbench.Peer, options) -> tuple[float, float]:
    inputs = inputs_of(row, sizes)
    network, ours = network_of(row, sizes, inputs), []
    batch, values = batch_of(network, list(inputs.values())), random_values(network.model)
    has_host_callback = any(measure.callback for measure in network.graph().metrics)
    for threads in options.threads:
        with Executor(EngineOptions(threads)) as executor:
            program = program_of(row, network, values, executor)
            ours.append(
                seconds_of(program, batch, options.seconds, has_host_callback=has_host_callback)
            )
    theirs = baseline(row, vars(sizes), list(inputs.values()), options.threads, options.seconds)
    return min(ours), theirs


def main() -> None:
    options = microbench.read_options(__doc__, ROWS | FORWARD_ROWS, seconds=0.03, sizes="")
    for sizes in SIZES.values():
        vars(sizes).update(parse_sizes(options.sizes))
    with microbench.peer(options.peer_python, "baselines.torch.layers") as baseline:
        microbench.print_header("Layer", list(SIZES))
        for row in options.rows:
            microbench.print_row(
                row, (compare(row, sizes, baseline, options) for sizes in SIZES.values())
            )


if __name__ == "__main__":
    main()
