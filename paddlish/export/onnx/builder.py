"""A thin builder of ONNX nodes: `g.Add(x, 1.0)` adds one, and returns the name of its output."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

Tensor = str
Operand = Tensor | ArrayLike
"""Numbers become constants: float32, or int64 if they are integers."""

FLOAT, INT = TensorProto.FLOAT, TensorProto.INT64


class GraphBuilder:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.arrays: dict[Tensor, Any] = {}
        self.prefix = ""
        """The prefix of each new node's name, so that viewers and errors show its layer."""
        self._counter = count()
        self._constants: dict[object, Tensor] = {}

    def __getattr__(self, op_type: str) -> Callable[..., Tensor]:
        return lambda *inputs, **attributes: self.node(op_type, inputs, 1, **attributes)[0]

    def name(self, stem: str) -> Tensor:
        return f"{self.prefix}/{stem}_{next(self._counter)}"

    def node(
        self, op_type: str, inputs: Iterable[Operand], outputs: int, **attributes: Any
    ) -> list[Tensor]:
        names = [self.name(op_type) for _ in range(outputs)]
        input_names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        attributes.setdefault("name", names[0])
        self.nodes.append(helper.make_node(op_type, input_names, names, **attributes))
        return names

    def define_slot(self, slot: str, parts: Mapping[str, Tensor]) -> None:
        """Give computed tensors the names of a slot's inputs. `parts` are by suffix."""
        self.nodes += [helper.make_node("Identity", [x], [slot + key]) for key, x in parts.items()]

    def constant(self, values: ArrayLike) -> Tensor:
        array = np.asarray(values)
        array = array.astype({"f": np.float32, "b": np.bool_}.get(array.dtype.kind, np.int64))
        return self._named(array)

    def double(self, values: ArrayLike) -> Tensor:
        return self._named(np.asarray(values, np.float64))

    def _named(self, array: Any) -> Tensor:
        key = array.dtype, array.shape, array.tobytes()
        name = self._constants.setdefault(key, f"/constant_{len(self._constants)}")
        self.arrays[name] = array
        return name

    def reshape(self, x: Tensor, *sizes: Tensor | int) -> Tensor:
        """A dynamic size is a tensor of one element."""
        return self.Reshape(x, self.shape(*sizes), allowzero=1)

    def shape(self, *sizes: Tensor | int) -> Tensor:
        if not any(isinstance(size, str) for size in sizes):
            return self.constant(sizes)
        return self.Concat(*(x if isinstance(x, str) else [x] for x in sizes), axis=0)

    def height(self, x: Tensor) -> Tensor:
        return self.Shape(x, end=1)

    def columns(self, x: Tensor, start: int, width: int = 1) -> Tensor:
        return self.Slice(x, [start], [start + width], [1])

    def split(self, x: Tensor, parts: int) -> list[Tensor]:
        return self.node("Split", [x], parts, axis=1, num_outputs=parts)

    def arange(self, stop: Tensor) -> Tensor:
        return self.Range(0, self.Squeeze(stop), 1)

    def to_float(self, x: Tensor) -> Tensor:
        return self.Cast(x, to=FLOAT)

    def assert_none(self, faults: Tensor, message: str) -> Tensor:
        """[0], or a run-time error if any of `faults` is true.

        ONNX has no assertion, so a fault indexes out of bounds, in a node that is named after the
        message. Runtimes quote that name.
        """
        fault_count = self.ReduceSum(self.Reshape(self.Cast(faults, to=INT), [-1]))
        return self.Gather([0], fault_count, name=f"{self.name('check')}: {message}")

    @contextmanager
    def subgraph(self) -> Iterator[list[NodeProto]]:
        """Collects the nodes of a subgraph."""
        outer, self.nodes = self.nodes, []
        try:
            yield self.nodes
        finally:
            self.nodes = outer

    def initializers(self, names: set[Tensor]) -> Iterator[TensorProto]:
        used = filter(names.__contains__, self.arrays)
        return (numpy_helper.from_array(self.arrays[name], name) for name in used)


matrix_info = partial(helper.make_tensor_value_info, shape=[None, None])


def live_nodes(nodes: Sequence[NodeProto], live: set[Tensor]) -> list[NodeProto]:
    """Dead code elimination: the nodes that `live` depends on. Adds their inputs to `live`."""
    kept = []
    for node in reversed(nodes):
        if not live.isdisjoint(node.output):
            kept.append(node)
            inner = [each for attribute in node.attribute for each in attribute.g.node]
            live.update(name for each in (node, *inner) for name in each.input)
    return kept[::-1]
