"""Ops declare their inputs, and nodes give them by name."""

import pytest

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.ir import Node, Op

A, B, C = (fn.constant(number) for number in range(3))


def test_optional_and_variadic_inputs_may_be_left_off():
    product = Node(ops.MatMul(), [A, B])
    assert [product[spec] for spec in (ops.MatMul.x, ops.MatMul.w, ops.MatMul.base)] == [A, B, None]
    assert Node(ops.Reshape(), [A])[ops.Reshape.checks] == []
    assert Node(ops.Reshape(), [A, B, C])[ops.Reshape.checks] == [B, C]


def test_a_subclass_redeclares_an_input_in_its_place():
    plain, invariant = Node(ops.Gather(), [A, B]), Node(ops.LoopInvariantGather(), [A, B])
    assert invariant[ops.Gather.x] is invariant[ops.LoopInvariantGather.x] is A
    assert (list(plain.scattered_inputs()), list(invariant.scattered_inputs())) == ([A], [])


def test_with_inputs_leaves_the_node_as_it_was():
    y = fn.matmul(A, B)
    (z,) = y.node.with_inputs({ops.MatMul.base: C})
    assert (y.node.inputs, z.node.inputs) == ([A, B, None], [A, B, C])


def test_the_input_of_another_op_is_refused():
    with pytest.raises(LookupError, match=r"has no input Gather\.index"):
        Node(ops.MatMul(), [A, B])[ops.Gather.index]


@pytest.mark.parametrize(
    ("op", "inputs", "declared"),
    [
        (ops.MatMul(), [A], "x, w, base"),
        (ops.Softmax(), [A, B], "x"),
        (ops.Reshape(), [], "x, checks"),
        (Op(), [A], "none"),
    ],
)
def test_the_wrong_number_of_inputs_is_refused(op, inputs, declared):
    with pytest.raises(ConfigError, match=f"gives {len(inputs)} input.* declares {declared}"):
        Node(op, inputs)
