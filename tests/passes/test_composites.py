"""`check` compares with `nnapi-reference`, which runs the body: that is the oracle."""

import numpy as np
import pytest

from nnapi_shim.client import Compilation, Model, OperandType, OperationCode
from nnapi_shim.compiler.specialize import specialize
from nnapi_shim.devices import CpuDevice
from nnapi_shim.graph import OperandError
from nnapi_shim.ops.schema.slots import F16, F32, I32, U8
from tests.support.control import composite, function, text
from tests.support.graphs import GraphBuilder, omitted, tensor_type
from tests.support.models import doubler, floats

NONE, EPSILON = 0, 1e-3
SHAPE, ROW = (2, 3, 20), (20,)


def kinds(g, *outputs):
    names = (type(node.op).__name__ for node in g.canonical(*outputs).nodes)
    return [name for name in names if name != "Reshape"]


def rms_norm(g, x, gain, axes=(-1,), factor=None):
    mean = g.op("MEAN", g.op("MUL", x, x, NONE), list(axes), 1)
    y = g.op("MUL", x, g.op("RSQRT", g.op("ADD", mean, np.float32([EPSILON]), NONE)), NONE)
    y = y if factor is None else g.op("MUL", y, np.float32([factor]), NONE)
    return [g.op("MUL", y, gain, NONE)]


def layer_norm(g, x, gain, shift, axes=(-1,)):
    (y,) = rms_norm(g, g.op("SUB", x, g.op("MEAN", x, list(axes), 1), NONE), gain, axes)
    return [g.op("ADD", y, shift, NONE)]


@pytest.mark.parametrize("row", ["constant", "input"])
@pytest.mark.parametrize(
    ("name", "body", "rows"),
    [
        ("odml.rms_norm", rms_norm, 1),
        ("odml.layer_norm", layer_norm, 2),
        ("odml.group_norm", layer_norm, 2),
    ],
)
def test_a_known_composite_becomes_a_norm(name, body, rows, row):
    g = GraphBuilder()
    operands = g.input(F32, SHAPE), *(getattr(g, row)(F32, ROW) for _ in range(rows))
    y = composite(g, name, {"epsilon": EPSILON, "num_groups": 1}, body, *operands)
    assert kinds(g, y) == ["Norm"]
    g.check(y)


@pytest.mark.parametrize(
    ("attributes", "body", "gain"),
    [
        ({"epsilon": 0.5}, rms_norm, ROW),
        ({"epsilon": "small"}, rms_norm, ROW),
        ([EPSILON], rms_norm, ROW),
        (b"\xff{", rms_norm, ROW),
        (b"[" * 4000, rms_norm, ROW),
        (b"", rms_norm, ROW),
        ({"epsilon": EPSILON}, rms_norm, (3, 1)),
        ({"epsilon": EPSILON}, lambda *operands: rms_norm(*operands, factor=0.25), ROW),
        ({"epsilon": EPSILON}, lambda *operands: rms_norm(*operands, axes=(1, 2)), ROW),
        ({"epsilon": EPSILON}, lambda g, x, gain: [g.op("ADD", x, gain, NONE)], ROW),
    ],
    ids=range(10),
)
def test_a_composite_that_is_not_as_we_know_it_is_inlined(attributes, body, gain):
    g = GraphBuilder()
    y = composite(g, "odml.rms_norm", attributes, body, g.input(F32, SHAPE), g.input(F32, gain))
    assert "Binary" in kinds(g, y)
    g.check(y)


def test_an_inlined_body_merges_with_its_surroundings_and_has_the_composites_origin():
    def inner(g, x):
        return [g.op("TRANSPOSE", g.op("ADD", x, x, NONE), [1, 0])]

    def outer(g, x):
        return [composite(g, "", b"", inner, g.op("TRANSPOSE", x, [1, 0]))]

    g = GraphBuilder()
    x = g.op("TRANSPOSE", g.input(F32, (4, 5)), [1, 0])
    y = g.op("TRANSPOSE", composite(g, "mine", {}, outer, x), [1, 0])
    (node,) = g.canonical(y).nodes
    assert (type(node.op).__name__, node.origin.numbers) == ("Binary", [1])
    g.check(y)


@pytest.mark.parametrize("type", [(F16, (3,)), (U8, (3,), 0.5, 7)])
def test_a_body_may_give_a_constant_and_its_arguments(type):
    def body(g, x, known):
        return [g.op("RESHAPE", x, [3]), g.op("ADD", known, known, NONE), g.op("ADD", x, x, NONE)]

    g = GraphBuilder()
    x = g.input(*type)
    g.check(*composite(g, "mine", {}, body, x, g.constant(*type), out=[x.type] * 3))


def call_twice(g, name, body):
    """Two layers call one model, each with a constant row of its own."""
    y, model = g.input(F32, SHAPE), function(body, tensor_type(F32, SHAPE), tensor_type(F32, ROW))
    hints = text(g, name), text(g, f'{{"epsilon": {EPSILON}}}')
    for _ in range(2):
        y = g.op("COMPOSITE", model, *hints, y, g.constant(F32, ROW), out=y.type, extended=True)
    return y


@pytest.mark.parametrize(
    ("body", "bodies"),
    [
        (rms_norm, 1),
        (lambda *operands: rms_norm(*operands, factor=0.25), 1),
        (lambda g, x, gain: rms_norm(g, x, g.op("ADD", gain, np.float32([1]), NONE)), 2),
    ],
    ids=["known", "inlined", "folded"],
)
def test_layers_share_a_body_unless_their_constants_fold_into_it(body, bodies):
    g = GraphBuilder()
    y = call_twice(g, "odml.rms_norm", body)
    source = g.graph(y)
    assert len({n.inputs[0].subgraph for n in specialize(source, source.inputs).nodes}) == bodies
    assert kinds(g, y) == ["Norm", "Norm"]
    g.check(y)


def test_a_body_whose_shapes_depend_on_data_is_run_part_by_part():
    def body(g, x, shape):
        return [g.op("RESHAPE", x, g.op("ABS", shape))]

    g = GraphBuilder()
    y = composite(g, "mine", {}, body, g.input(F32, (6,)), g.input(I32, (2,), value=[-2, 3]))
    assert g.run(y, device=CpuDevice())[0].shape == (2, 3)


def test_arguments_must_fit_the_body():
    g = GraphBuilder()
    body = function(lambda g, x: [g.op("ABS", x)], tensor_type(F32, (2,)))
    with pytest.raises(OperandError, match=r"body .* does not fit"):
        g.op("COMPOSITE", body, omitted(U8), omitted(U8), g.input(F32, (3,)), out=tensor_type(F32))


@pytest.mark.parametrize("device", ["shim-cpu", "nnapi-reference"])
def test_through_the_c_api(device):
    model = Model()
    x, words = model.add_operand(floats(2)), OperandType(U8, (2,), 1.0)
    name, attributes = (
        model.add_constant(np.frombuffer(t, np.uint8), words) for t in (b"my", b"{}")
    )
    operands = [doubler(2), name, attributes, x]
    model.finish([x], [model.add_operation(OperationCode.COMPOSITE, operands, x.type)])
    (y,) = Compilation(model, [device]).run(np.float32([1, 2]))
    assert y.tolist() == [2, 4]
