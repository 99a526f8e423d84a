"""Feeds samples to onnxruntime as docs/export.md says to."""

import numpy as np
import onnx
import onnxruntime

from paddlish.export.onnx.model import to_onnx
from paddlish.graph.slots import DataType
from paddlish.inference.predictor import Predictor
from tests.harness import Trial


def session_of(model):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def arrays_of(name, input_type, items):
    arrays = {}
    for suffix in ["lengths", "lengths2", "lengths3"][: input_type.depth]:
        arrays[f"{name}.{suffix}"] = np.array([len(item) for item in items], np.int64)
        items = [inner for item in items for inner in item]
    if input_type.type == DataType.Dense:
        return arrays | {name: np.array(items, np.float32).reshape(-1, input_type.dim)}
    if input_type.type == DataType.SparseValue:
        arrays[f"{name}.weights"] = np.array([weight for _, weight in items], np.float32)
        items = [id_ for id_, _ in items]
    return arrays | {name: np.array(items, np.int64)}


def run(session, types, samples):
    """Each output by name."""
    arrays = {}
    for slot, (name, input_type) in enumerate(types.items()):
        arrays |= arrays_of(name, input_type, [sample[slot] for sample in samples])
    results = session.run(None, {x.name: arrays[x.name] for x in session.get_inputs()})
    return {x.name: result for x, result in zip(session.get_outputs(), results, strict=True)}


def assert_same(results, outputs):
    for output in outputs:
        expected = output.ids if output.values is None else output.values
        assert results[output.layer].shape == expected.shape
        np.testing.assert_allclose(results[output.layer], expected, rtol=0, atol=1e-4)
        for suffix, spans in zip(["lengths", "lengths2"], output.sequences, strict=False):
            assert results[f"{output.layer}.{suffix}"].tolist() == np.diff(spans)[:, 0].tolist()


class Exported:
    def __init__(self, build, **inputs):
        with Trial(build, inputs, dtype=np.float32) as self.trial:
            self.types = {name: x.type for name, x in self.trial.inputs.items()}
        model, values = self.trial.model, self.trial.values
        for name, parameter in model.parameters.items():
            if parameter.static:  # Such as a variance.
                values[name] = np.abs(values[name]) + np.float32(0.1)
        self.session = session_of(to_onnx(model, self.types, values, model.outputs))
        self.predictor = Predictor(model, values, self.types)

    def check(self, samples):
        assert_same(run(self.session, self.types, samples), self.predictor.predict(samples))
