"""The forward pass on samples in memory, with no provider and no labels."""

import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import BatchGroup, Samples
from paddlish.data.collate.collator import collate
from paddlish.engine.int8 import Int8Matrix
from paddlish.errors import ConfigError, ModelFileError
from paddlish.graph import Precision
from paddlish.graph.lowering import lower
from paddlish.graph.model import Layer, Model
from paddlish.graph.slots import InputType
from paddlish.inference.quantization import Stored, as_stored
from paddlish.messages import nearest
from paddlish.runtime.executor import Executor
from paddlish.runtime.options import EngineOptions, GpuOptions
from paddlish.training.device import new_executor
from paddlish.training.forward import ForwardPass, Output

_LayerNames = tuple[str, ...] | None
"""The layers that a call asks for. None is the model's outputs."""


class Request(NamedTuple):
    """A collated and validated batch. Running it again gives the same results."""

    batch: BatchGroup
    number: int
    """Seeds the random numbers of any layer that samples."""


@dataclass
class _Worker:
    """The state of one concurrent call. Only the parameters, prepacked or not, are shared."""

    executor: Executor
    passes: dict[_LayerNames, ForwardPass] = field(default_factory=dict)


class Predictor:
    """A model's forward pass. Thread-safe: concurrent calls run in parallel.

    `types` names the data layers that a sample feeds, in the order of its values. Any other, such
    as a label, can be left out. Only what the requested layers depend on runs, and no evaluator
    does. `threads` is how many threads each call may use.
    """

    def __init__(
        self,
        model: Model,
        values: Mapping[str, NDArray[Any]],
        types: Mapping[str, InputType],
        *,
        threads: int = 1,
        beam_size: int = 1,
        seed: int = 1,
        gpu: GpuOptions | None = None,
        precision: Precision = "float32",
    ) -> None:
        self._model = model
        self._outputs = model.outputs
        for name in types:
            if find_layer(model, name).expand:
                raise ConfigError(
                    f"{find_layer(model, name)} is not a data layer, so it cannot be fed"
                )
        stored = as_stored(values)
        self._values = {
            name: _checked(name, stored, x.shape) for name, x in model.parameters.items()
        }
        self._network = lower(replace(model, inputs=list(types), outputs=[], evaluators=[]), types)
        self._unfed = self._network.graph().unfed
        self.slots = list(self._network.slots.values())
        self._options = EngineOptions(
            threads=threads, seed=seed, beam_size=beam_size, precision=precision, gpu=gpu
        )
        self._shared_executor = self._new_executor() if gpu else None
        """On a GPU, calls are serialised on one executor, so that it holds the parameters once."""
        self._numbers = count()
        self._idle: list[_Worker] = []
        self._first_run: dict[_LayerNames, ForwardPass] = {}

    def predict(self, samples: Iterable[Any], layers: Sequence[str] | None = None) -> list[Output]:
        """The model's outputs, or else the named `layers`, for `samples` as one batch.

        A sample is a list with a value for each of the types, or a dict by name.
        """
        return self.run(self.request(samples), layers)

    def request(self, samples: Iterable[Any]) -> Request:
        collated = collate(samples, self.slots, "the input")
        return self.request_for(collated, 0, collated.count)

    def request_for(self, collated: Samples, start: int, stop: int) -> Request:
        """A batch of samples that were collated for `slots`."""
        return Request(BatchGroup(collated, *_one_batch(start, stop)), next(self._numbers))

    def run_all(self, collated: Samples) -> list[Output]:
        return self.run(self.request_for(collated, 0, collated.count))

    def run(self, request: Request, layers: Sequence[str] | None = None) -> list[Output]:
        names = None if layers is None else (layers,) if isinstance(layers, str) else tuple(layers)
        worker = self._take_worker()
        try:
            forward = worker.passes.get(names) or self._add_pass(worker, names)
            forward.program.inputs.step[0] = request.number
            forward.program.run(request.batch)
            self._first_run.setdefault(names, forward)
            return forward.outputs(copy=True)
        finally:
            self._idle.append(worker)

    def _add_pass(self, worker: _Worker, names: _LayerNames) -> ForwardPass:
        forward = ForwardPass(
            self._network, self._values, worker.executor, self._output_layers(names)
        )
        if replica := self._first_run.get(names):
            forward.program.constants.share_from(replica.program.constants)
        worker.passes[names] = forward
        return forward

    def _take_worker(self) -> _Worker:
        try:
            return self._idle.pop()
        except IndexError:
            return _Worker(self._shared_executor or self._new_executor())

    def _new_executor(self) -> Executor:
        executor = new_executor(self._options)
        weakref.finalize(self, executor.close)
        return executor

    def _output_layers(self, names: Sequence[str] | None) -> list[Layer]:
        layers = self._outputs if names is None else [find_layer(self._model, x) for x in names]
        for layer in layers:
            if layer in self._unfed:
                raise ConfigError(
                    f"{layer} needs {self._unfed[layer]}, but the samples feed only "
                    f"{[slot.name for slot in self.slots]}",
                    layer.place,
                )
        return layers


@lru_cache(maxsize=8)
def _one_batch(start: int, stop: int) -> tuple[NDArray[np.int64], ...]:
    """The batch's order, bounds and sizes. Cached, so that a program need not rebind them."""
    bounds = np.array([0, stop - start], np.int64)
    return np.arange(start, stop, dtype=np.int64), bounds, bounds[1:]


def find_layer(model: Model, name: str) -> Layer:
    # Neither the layers inside a recurrent group nor its bookkeeping have rows in sample order.
    layers = {x.name: x for x in model.layers if x.size and not x.scope}
    if name not in layers:
        guess = nearest(str(name), layers)
        hint = f"; did you mean '{guess}'?" if guess else " outside recurrent groups"
        raise ConfigError(f"the model has no layer called {name!r}{hint}")
    return layers[name]


def _checked(name: str, values: Mapping[str, Stored], shape: tuple[int, int]) -> Stored:
    """Kernels check no bounds, so a parameter must have the config's shape."""
    given: Any = values.get(name)
    if np.shape(given) != shape:
        got = "none" if given is None else f"the shape {np.shape(given)}"
        raise ModelFileError(f"parameter '{name}' needs values of the shape {shape}, got {got}")
    return given if isinstance(given, Int8Matrix) else np.ascontiguousarray(given, np.float32)
