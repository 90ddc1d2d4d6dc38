"""Every primitive keeps its contract. `GraphBuilder.check` tests the references themselves."""

import numpy as np
import pytest

from nnapi_shim._enums import BinaryFunction, UnaryFunction
from nnapi_shim._families import import_all
from nnapi_shim.graph import ABSENT, Element, Graph, Node, PerTensor, Tensor, TensorType
from nnapi_shim.graph.rewrite import run_passes
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives import Primitive, Window, Work
from nnapi_shim.primitives.convolution import Conv
from nnapi_shim.primitives.elementwise import Binary, Lut, Select, Unary
from nnapi_shim.primitives.interpreter import interpret
from nnapi_shim.primitives.movement import Concat, Pad
from nnapi_shim.primitives.reduction import Norm
from nnapi_shim.primitives.region import Region
from nnapi_shim.primitives.storage import Broadcast, Reshape, Slice, StridedCopy, Transpose
from nnapi_shim.primitives.type_rules import TypeRuleError

import_all("nnapi_shim.primitives")


def concrete(base):
    """The shared primitives that are no other's base."""
    own = [c for c in base.__subclasses__() if c.__module__.startswith("nnapi_shim.primitives.")]
    return [leaf for each in own for leaf in concrete(each)] or [base]


def floats(*shape):
    return Tensor(TensorType(Element.FLOAT32, shape))


def int8(*shape, scale=1.0):
    return Tensor(TensorType(Element.INT8, shape, PerTensor(scale)))


def node_of(op, *inputs):
    return Node(op, inputs, tuple(map(Tensor, op.output_types(inputs))))


@pytest.mark.parametrize("primitive", concrete(Primitive), ids=lambda c: c.__name__)
def test_no_part_of_a_contract_is_missing(primitive):
    def has_own(name):
        return getattr(primitive, name) is not getattr(Primitive, name)

    assert primitive.__doc__
    assert has_own("infer")
    assert has_own("reference")
    attributes = [
        name for base in primitive.__mro__ for name in vars(base).get("__annotations__", ())
    ]
    assert has_own("final_clamp") == ("clamp" in attributes)


@pytest.mark.parametrize(
    ("op", "inputs", "output"),
    [
        (Binary(BinaryFunction.ADD), [floats(2), floats(3)], floats(3)),
        (Binary(BinaryFunction.ADD), [floats(2, 1), floats(3)], floats(2, 1)),
        (Binary(BinaryFunction.ADD), [floats(2), int8(2)], floats(2)),
        (Binary(BinaryFunction.LESS), [floats(2), floats(2)], floats(2)),
        (Unary(UnaryFunction.EXP), [int8(2)], int8(2)),
        (Unary(UnaryFunction.EXP), [floats(2), floats(2)], floats(2)),
        (Lut(), [int8(2), floats(255)], floats(2)),
        (Select(), [floats(2), floats(2), floats(2)], floats(2)),
        (Concat(0), [int8(2), int8(2, scale=0.5)], int8(4)),
        (Concat(0), [floats(2, 2), floats(2, 3)], floats(4, 2)),
        (Pad((1,), (1,)), [floats(2), ABSENT], floats(3)),
        (Reshape(), [floats(2, 3)], floats(5)),
        (Transpose((0, 0)), [floats(2, 2)], floats(2, 2)),
        (Slice((range(1, 3),)), [floats(2)], floats(2)),
        (Broadcast((4,)), [floats(2)], floats(4)),
        (StridedCopy((-1,), 2), [floats(4)], floats(4)),
        (Norm(0.1, True), [floats(2, 5), floats(4), floats(4)], floats(2, 5)),
        (Conv(), [floats(1, 3, 3, 2), floats(4, 1, 1, 3), floats(4)], floats(1, 3, 3, 4)),
        (Conv(Window(2)), [floats(1, 3, 3, 2), floats(4, 2, 1, 2), floats(4)], floats(1, 3, 3, 4)),
    ],
)
def test_a_type_rule_refuses(op, inputs, output):
    with pytest.raises(TypeRuleError, match=type(op).__name__):
        op.output_types(inputs, [output.type])


def test_the_suite_verifies_what_a_pass_gives(graph_faults):
    def faulty(graph):
        return Graph((Node(Reshape(), graph.inputs, (y := floats(5),)),), graph.inputs, (y,))

    x = floats(4)
    with pytest.raises(TypeRuleError):
        run_passes(Graph((), (x,), (x,)), [faulty])
    assert "faulty" in graph_faults.pop()


@pytest.mark.parametrize("function", [*UnaryFunction, *BinaryFunction], ids=repr)
def test_every_function_has_a_reference(function):
    inputs = [floats(1)] if isinstance(function, UnaryFunction) else [floats(1), floats(1)]
    node = node_of((Unary if len(inputs) == 1 else Binary)(function), *inputs)
    feeds = [Tensor.of(np.float32([2]))] * len(inputs)
    (y,) = interpret(Graph((node,), node.inputs, node.outputs), feeds)
    assert np.isfinite(y.array).all()


def test_a_region_computes_what_its_nodes_do():
    x = floats(2)
    negated = node_of(Unary(UnaryFunction.NEG), x)
    node = Region(
        (), None, (negated, node_of(Binary(BinaryFunction.MUL), negated.output, x))
    ).as_node()
    (y,) = interpret(Graph((node,), (x,), node.outputs), [Tensor.of(np.float32([2, 3]))])
    assert y.array.tolist() == [-4, -9]
    with pytest.raises(TypeRuleError):
        node.op.output_types([x, floats(3)])


def test_traits_and_work():
    add = node_of(Binary(BinaryFunction.ADD, Clamp(0, 6)), floats(3), floats(2, 3))
    assert list(add.op.aligned_inputs(add)) == [1]
    assert add.op.then_clamp(Clamp(-1, 1)).clamp == Clamp(0, 1)
    assert Binary(BinaryFunction.LESS).then_clamp(Clamp(-1, 1)) is None

    conv = node_of(Conv(Window(2)), floats(1, 3, 3, 2), floats(4, 2, 1, 2), floats(4))
    assert conv.op.work(conv) == Work(float_macs=6 * 16, bytes=4 * (18 + 16 + 4 + 24))


def test_attributes_are_given_by_position_or_by_name():
    by_name = Binary(clamp=Clamp(), function=BinaryFunction.ADD)
    assert len({by_name, Binary(BinaryFunction.ADD), Binary(BinaryFunction.ADD, Clamp())}) == 1
    for values, named in (((), {}), ((0, 0, 0), {}), ((0,), {"beta": 1})):
        with pytest.raises(TypeError, match="Binary"):
            Binary(*values, **named)
