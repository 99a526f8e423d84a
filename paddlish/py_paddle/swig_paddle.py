"""`py_paddle.swig_paddle`: the part of it that predicts, as a thin layer over `Predictor`."""

import os
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

import click
import numpy as np
from numpy.typing import NDArray

from paddlish.checkpoint import model_folder
from paddlish.checkpoint.initial_values import initialise
from paddlish.cli.flags import REFUSED_FLAGS
from paddlish.cli.train import train
from paddlish.errors import ConfigError, DataError, ModelFileError, PaddlishError
from paddlish.graph.model import Model
from paddlish.graph.slots import InputType
from paddlish.inference.predictor import Predictor
from paddlish.messages import show
from paddlish.py_paddle.dataprovider_converter import Arguments
from paddlish.py_paddle.parameters import PARAMETER_VALUE, Parameter
from paddlish.runtime.buffers import aligned_empty
from paddlish.trainer.config_parser import ModelConfig
from paddlish.training.device import find_gpu, log_precision
from paddlish.training.forward import Output
from paddlish.training.options import FLAGS, MAX_SEED, JobOptions, OptionError

__all__ = [
    "CREATE_MODE_NORMAL",
    "CREATE_MODE_TESTING",
    "PARAMETER_VALUE",
    "Arguments",
    "GradientMachine",
    "Parameter",
    "initPaddle",
]

CREATE_MODE_NORMAL, CREATE_MODE_TESTING = 0, 4

Result = dict[str, NDArray[Any] | None]

_REFUSED = REFUSED_FLAGS | {
    "prev_batch_state": (False, "--prev_batch_state needs `paddlish train --job=test`")
}


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(
        f"paddlish has no {name}: its swig_paddle only predicts, with forwardTest and "
        "getLayerOutputs; train with `paddlish train` or paddlish.train"
    )


def initPaddle(*flags: str) -> None:
    """Takes the flags of `paddlish train`, one per argument. They apply to the whole process."""
    try:
        given = train.make_context("initPaddle", list(flags)).params
    except click.UsageError as error:
        raise OptionError(error.format_message()) from None
    given = {name: value for name, value in given.items() if value is not None}
    for name, (accepted, reason) in _REFUSED.items():
        if given.get(name, accepted) != accepted:
            raise OptionError(reason)
    given["seed"] = given["seed"] or 1 + time.time_ns() % MAX_SEED
    options = JobOptions(**{name: given[name] for name in FLAGS if name in given})
    log_precision(options.precision)
    GradientMachine.flags = replace(options, use_gpu=bool(find_gpu(options, options.trainer_count)))


class GradientMachine:
    flags = JobOptions()
    """What `initPaddle` was last given. Paddle's interface makes them global."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._parameters = [Parameter(*x) for x in enumerate(model.parameters.values())]
        self._versions: list[object] = []
        self._predictors: dict[tuple[tuple[InputType, ...], JobOptions], Predictor] = {}
        self._latest = threading.local()

    def __getattr__(self, name: str) -> NoReturn:
        __getattr__(name)

    @staticmethod
    def createFromConfigProto(
        model_config: ModelConfig, mode: int = CREATE_MODE_NORMAL
    ) -> "GradientMachine":
        """`mode` only chose which buffers Paddle made."""
        if not isinstance(model_config, ModelConfig):
            raise ConfigError(
                "createFromConfigProto needs parse_config(...).model_config, "
                f"got a {type(model_config).__name__}"
            )
        return GradientMachine(model_config.model)

    def loadParameters(self, path: str | os.PathLike[str]) -> None:
        """Load a saved model. If that fails, the machine keeps the values that it had."""
        model, flags = self._model, self.flags
        model_folder.check_parameter_names(model)
        values = {name: aligned_empty(x.shape, np.float32) for name, x in model.parameters.items()}
        missing = flags.load_missing_parameter_strategy
        model_folder.load_parameters(os.fspath(path), model, values, missing, flags.seed)
        for parameter in self._parameters:
            parameter.copyFromNumpyArray(values.pop(parameter.getName()))

    def randParameters(self) -> None:
        for parameter in self._parameters:
            initialise(parameter.spec, self.flags.seed, parameter.values)
            parameter.setValueUpdated()

    def getParameters(self) -> list[Parameter]:
        return list(self._parameters)

    def getParameterSize(self) -> int:
        return len(self._parameters)

    def getParameter(self, index: int) -> Parameter:
        return self._parameters[index]

    def forwardTest(self, inArgs: Arguments) -> list[Result]:
        """For each output, its "value", "id" and "prob", each None if it has none."""
        if not isinstance(inArgs, Arguments):
            raise DataError(
                f"forwardTest needs what a DataProviderConverter returns, got {show(inArgs)}"
            )
        predictor = self._predictor(inArgs.types)
        request = predictor.request(inArgs.samples)
        outputs = predictor.run(request)
        self._latest.call = predictor, request
        return list(map(self._result, outputs))

    def getLayerOutputs(self, layerNames: str | Sequence[str]) -> dict[str, Result]:
        """The same for any layers, by name, on this thread's latest batch."""
        if not hasattr(self._latest, "call"):
            raise PaddlishError("getLayerOutputs needs a batch; call forwardTest first")
        predictor, request = self._latest.call
        return {x.layer: self._result(x) for x in predictor.run(request, layerNames)}

    def _predictor(self, types: tuple[InputType, ...]) -> Predictor:
        # A predictor packs its weights once.
        if (versions := [x.version for x in self._parameters]) != self._versions:
            self._predictors, self._versions = {}, list(versions)
        model, flags, predictors = self._model, self.flags, self._predictors
        if predictor := predictors.get((types, flags)):
            return predictor
        if unset := [x.getName() for x in self._parameters if not x.is_set]:
            raise ModelFileError(
                f"the machine has no values for {show(unset)}; call loadParameters first"
            )
        if len(types) != len(model.inputs):
            raise DataError(
                f"the converter has {len(types)} type(s), but the config's inputs are "
                f"{model.inputs}; give it a type for each, in that order"
            )
        predictor = Predictor(
            model,
            {x.getName(): x.values for x in self._parameters},
            dict(zip(model.inputs, types, strict=True)),
            threads=flags.trainer_count,
            gpu=flags.gpu(),
            precision=flags.precision,
            beam_size=flags.beam_size,
            seed=flags.seed,
        )
        return predictors.setdefault((types, flags), predictor)

    def _result(self, output: Output) -> Result:
        values, ids, spans = output.values, output.ids, output.spans
        if spans is not None and values is not None and ids is not None:
            width = next(x.size for x in self._model.layers if x.name == output.layer)
            values, ids = _as_dense(values[:, 0], ids[:, 0], spans, width), None
        return {"value": values, "id": None if ids is None else ids.ravel(), "prob": output.scores}


def _as_dense(
    weights: NDArray[Any], ids: NDArray[Any], spans: NDArray[Any], width: int
) -> NDArray[np.float32]:
    matrix = np.zeros((len(spans), max(width, ids.max(initial=0) + 1)), np.float32)
    rows = np.arange(len(spans)).repeat(spans[:, 1] - spans[:, 0])
    np.add.at(matrix, (rows, ids), weights * (ids >= 0))
    return matrix
