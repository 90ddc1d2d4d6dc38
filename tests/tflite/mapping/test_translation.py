"""How nodes become one model: its shapes, its messages, its weights, and life without a host."""

from types import SimpleNamespace

import numpy as np
import pytest

from nnapi_shim.client import Compilation
from nnapi_shim.tflite.library.target import own_target
from nnapi_shim.tflite.mapping import builder
from nnapi_shim.tflite.mapping.reasons import NodesDeclined
from nnapi_shim.tflite.mapping.translation import Translation
from nnapi_shim.tflite.model import constants, graph
from nnapi_shim.toolkit.interpreters import open_delegated, run
from nnapi_shim.toolkit.writer import TensorSpec, write_model
from tests.support.tflite import (
    HOSTS,
    GraphWriter,
    check_model,
    constant,
    given,
    result,
    tensor,
    weights,
)

SHAPE = (96, 192)


def test_one_model_serves_wrong_ranks_computed_shapes_and_shapes_that_depend_on_data(monkeypatch):
    made, real = [], builder.Model
    monkeypatch.setattr(builder, "Model", lambda *given: made.append(1) or real(*given))
    g = GraphWriter()
    x = g.input(tensor((2, 3)))
    shape = g.add("SHAPE", [x], TensorSpec((), "int32"), out_type="int32")
    half = g.add("FILL", [shape, constant(0.5)], TensorSpec((7,)))
    both = g.add("CONCATENATION", [half, x], TensorSpec(()), axis=-1)
    kept = g.add("GREATER", [both, constant(0.0)], result("bool"))
    check_model(g.returning(g.add("WHERE", [kept], result("int64"))))
    assert len(made) == len(HOSTS)


def floats(*shape):
    return graph.Tensor(np.dtype(np.float32), shape)


def test_one_pass_finds_every_node_that_fails():
    x, names = floats(2, 3), ["NEG", "MAXIMUM", "NEG", "MAXIMUM"]
    nodes = []
    for index, name in enumerate(names, start=10):
        nodes.append(graph.Node(index, name, [x, *[floats(4)] * (name != "NEG")], [floats(2, 3)]))
        (x,) = nodes[-1].outputs
    with pytest.raises(NodesDeclined) as raised:
        Translation(nodes, [x], own_target())
    reasons = [reason.partition(":")[0] for reason in raised.value.reasons.values()]
    assert reasons == ["MAXIMUM (node 11)", "MAXIMUM (node 13)"]


def test_an_error_of_a_run_names_the_node_of_the_file():
    g = GraphWriter([tensor([4], "int32")])
    table = g.add("DEQUANTIZE", [weights([8], "float16")], TensorSpec((8,)))
    interpreter, _ = open_delegated(
        write_model(g.returning(g.add("GATHER", [table, *g.inputs], TensorSpec((4,)))))
    )
    with pytest.raises(RuntimeError, match=r"GATHER \(node 1\)"):
        run(interpreter, [np.int32([0, 1, 8, 2])])


def test_without_a_host_only_what_we_cannot_run_is_refused():
    a, b = (graph.Tensor(np.dtype(np.int8), (3,), (scale,), (0,)) for scale in (2.0, 3.0))
    y = graph.Tensor(np.dtype(bool), (3,))
    less = graph.Node(0, "LESS", [a, b], [y])
    with pytest.raises(NodesDeclined, match="the host's comparison is undefined"):
        Translation([less], [y], own_target())
    model = Translation([less], [y], own_target(), has_host=False).model
    assert Compilation(model).run([4, 3, 100], [3, 2, 60])[0].tolist() == [True, False, False]

    params = SimpleNamespace(weights_format=1)
    shuffled = graph.Node(0, "FULLY_CONNECTED", [a, b], [y], params)
    with pytest.raises(NodesDeclined, match="shuffled"):
        Translation([shuffled], [y], own_target(), has_host=False)


@pytest.fixture
def no_unpacking(monkeypatch):
    for form in (constants.Packed, constants.Dequantized):
        monkeypatch.setattr(form, "__call__", None)


STORED = {
    "float16": weights(SHAPE, "float16"),
    "uint8": weights(SHAPE, "uint8", scale=0.1, zero_point=100),
    "int8 by row": weights(SHAPE, "int8", scale=np.linspace(0.1, 1, SHAPE[0]), axis=0),
    "int4": weights(SHAPE, "int4", scale=0.3),
    "int4 by row": weights(SHAPE, "int4", scale=np.linspace(0.1, 1, SHAPE[0]), axis=0),
}


@pytest.mark.usefixtures("no_unpacking")
@pytest.mark.parametrize("form", STORED)
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_dequantised_weights_cross_as_they_are_stored(form, is_dynamic):
    g = GraphWriter()
    matrix, x = g.add("DEQUANTIZE", [STORED[form]], result()), g.input(tensor((2, SHAPE[1])))
    first = g.add("FULLY_CONNECTED", [x, matrix, None], result())
    if is_dynamic:
        x = g.add("TILE", [x, g.add("ABS", [g.input(given([2, 1]))], result("int32"))], result())
    rows = g.add("GATHER", [matrix, g.input(given([5, 0]))], result())
    check_model(g.returning(first, g.add("FULLY_CONNECTED", [x, matrix, None], result()), rows))


@pytest.mark.usefixtures("no_unpacking")
@pytest.mark.parametrize("form", ["int4", "int4 by row", "int8 by row"])
def test_a_table_crosses_as_it_is_stored(form):
    g = GraphWriter([given([95, 0, 7])])
    check_model(g.returning(g.add("EMBEDDING_LOOKUP", [*g.inputs, STORED[form]], result())))
