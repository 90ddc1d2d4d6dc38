import numpy as np
import pytest

from nnapi_shim.compiler.lowering.builder import Builder
from nnapi_shim.compiler.lowering.indexing import gather
from nnapi_shim.devices import CpuDevice
from nnapi_shim.graph import Element, Graph, PerAxis, PerTensor, Tensor, TensorType
from nnapi_shim.graph.constant import Stored
from nnapi_shim.numerics.quantization import real
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.encoding import encode
from nnapi_shim.runtime import Plan
from tests.support.graphs import run_between_guards

ROWS, WIDTH = 300, 50
BY_ROW = PerAxis(0, tuple(np.linspace(0.5, 2, ROWS, dtype=np.float32).tolist()))


@pytest.mark.parametrize(
    ("element", "quantization"),
    [
        (Element.FLOAT32, None),
        (Element.FLOAT16, None),
        (Element.UINT8, PerTensor(0.25, 100)),
        (Element.INT8, BY_ROW),
        (Element.INT4, BY_ROW),
        (Element.UINT4, PerTensor(0.5, 8)),
    ],
)
def test_a_table_is_read_where_it_lies_in_any_format(element, quantization):
    type = TensorType(element, (ROWS, WIDTH), quantization)
    stored = np.random.default_rng(0).integers(0, 120 if type.is_float else 256, type.nbytes, "u1")
    table, indices = Tensor(type, Stored(stored)), Tensor(TensorType(Element.INT32, (3,)))
    b = Builder(None)
    rows = gather(b, b.convert(table, TensorType(Element.FLOAT32)), indices, 0)
    graph = Graph(tuple(b.nodes), (indices,), (rows,))
    steps = CpuDevice().schedule(graph, 1, Algorithms())
    plan = Plan(*encode(steps, flushes_denormals=False), [rows.type])

    picked = np.int32([299, 0, 17])
    (found,) = run_between_guards(plan, [picked], "end")
    np.testing.assert_array_equal(found, real(table)[picked].astype(np.float32))
    large = [np.asarray(blob) for blob in plan.constants if len(memoryview(blob)) > 4 * ROWS]
    assert [np.shares_memory(each, stored) for each in large] == [True]
