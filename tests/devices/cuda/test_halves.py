from nnapi_shim.devices.cuda.halves import narrow_operands
from nnapi_shim.devices.cuda.target import GpuTarget
from nnapi_shim.ops.schema.slots import F16, F32, S16
from tests.support.cuda import GPUS, check, launches
from tests.support.filters import NONE, Network
from tests.support.graphs import GraphBuilder, tensor_type


def result_types(g, *outputs, relaxed):
    graph = narrow_operands(g.canonical(*outputs), GpuTarget(GPUS[90], relaxed))
    return [node.output.dtype.name for node in graph.nodes]


def test_only_a_relaxed_network_keeps_halves_between_its_layers():
    g = Network("float32")
    x = g.conv(g.image(1, 9, 9, 3), 3, 16, 3)
    y = g.add(g.conv(g.depthwise(x, 16), 16, 16), x)
    assert result_types(g, y, relaxed=False) == ["float32"] * 4
    assert result_types(g, y, relaxed=True) == ["float16", "float16", "float32", "float32"]
    check(g, y, relaxed=True, atol=4e-3)


def test_an_output_stays_float32_though_a_product_reads_it():
    g = Network("float32")
    x = g.conv(g.image(1, 4, 4, 8), 8, 8)
    assert result_types(g, x, g.conv(x, 8, 8), relaxed=True) == ["float32"] * 2


def test_float16_operands_are_multiplied_where_they_lie():
    g = GraphBuilder()
    tensors = g.input(F16, (3, 24)), g.constant(F16, (10, 24)), g.constant(F16, (10,))
    y = g.op("FULLY_CONNECTED", *tensors, NONE)
    assert launches(g, y) == ["dense"]
    check(g, y)


def test_int16_that_becomes_float32_keeps_its_precision_in_a_relaxed_model():
    g = Network("float32")
    x = g.op("DEQUANTIZE", g.input(S16, (1, 4, 4, 8), 2**-15), out=tensor_type(F32), extended=True)
    check(g, g.conv(x, 8, 6, 3), relaxed=True)
