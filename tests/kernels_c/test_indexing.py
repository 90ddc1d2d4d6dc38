"""Gathering, scattering and selecting, and what an index out of range does to them."""

import numpy as np
import pytest

from nnapi_shim.compiler import Options
from nnapi_shim.compiler.specialize import key_inputs
from nnapi_shim.devices import REFERENCE, CpuDevice
from nnapi_shim.graph import ExecutionError, Tensor
from nnapi_shim.ops.schema.slots import BOOL8, F16, F32, I32, I64, S8, S16, U8
from nnapi_shim.runtime import Compilation, Limits
from tests.support.graphs import GraphBuilder, tensor_type

KINDS = [(F32,), (F16,), (I32,), (I64,), (U8, 0.5, 7), (S8, 0.5, 7), (S16, 0.5)]
each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind[0].name)
each_index_type = pytest.mark.parametrize("index_type", [I32, I64])


def source(g, kind, shape):
    return g.input(kind[0], shape, *kind[1:])


def indices(g, code, shape, limit):
    return g.input(code, shape, value=g.rng.integers(0, limit, shape))


@each_kind
@each_index_type
def test_gathering(kind, index_type):
    g = GraphBuilder()
    cases = [((2, 3, 5, inner), 4) for inner in (1, 2, 3, 8, 9, 33)]
    cases += [((2, 7, 5, 3), 1500), ((1, 1, 5, 90_001), 2)]
    outputs = []
    for shape, count in cases:
        picked = indices(g, index_type, (shape[0], count), 5)
        outputs.append(g.op("GATHER", source(g, kind, shape), 2, picked, 1, extended=True))
    g.check(*outputs, atol=0, rtol=0)


@pytest.mark.parametrize("kind", [(F32,), (I32,), (I64,), (U8, 1.0), (S8, 1.0), (BOOL8,)])
@pytest.mark.parametrize("inner", [1, 9001])
def test_scattered_updates_add_up(kind, inner):
    g = GraphBuilder()
    updates = source(g, kind, (12, inner))
    places = indices(g, I32, (12, 2), 2)
    g.check(g.op("SCATTER_ND", places, updates, [3, 2, inner], out=updates.type.with_shape(None)))


@each_kind
@each_index_type
def test_scattered_updates_replace_or_are_dropped(kind, index_type):
    g, far = GraphBuilder(), np.iinfo("i4" if index_type == I32 else "i8")
    x, outputs = source(g, kind, (3, 4, 5, 70)), []
    for axes, box in [([2], (3, 4, 70)), ([3], (3, 4, 5)), ([2, 0], (4, 70)), ([0], (4, 2, 9))]:
        drawn = g.rng.integers(-1, 6, (2, 6, len(axes)))
        drawn[0, :2, 0] = far.min, far.max
        places = g.input(index_type, drawn.shape, value=drawn)
        outputs.append(g.op("SCATTER", x, places, source(g, kind, (2, 6, *box)), axes))
    g.check(*outputs, atol=0, rtol=0)


@each_kind
def test_top_k(kind):
    g = GraphBuilder()
    outputs = []
    for shape, k in [((1, 1), 1), ((3, 17), 17), ((40, 1001), 5), ((2, 900), 400)]:
        x = source(g, kind, shape)
        outputs += g.op(
            "TOPK_V2", x, k, True, out=[x.type.with_shape(None), tensor_type(I32)], extended=True
        )
    g.check(*outputs, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("earlier_first", "expected"), [(False, [[4, 1, 3], [4, 3, 2]]), (True, [[1, 4, 0], [0, 1, 2]])]
)
@pytest.mark.parametrize("kind", [(F32,), (U8, 0.5, 7), (I32,)])
def test_top_k_breaks_ties_either_way(kind, earlier_first, expected):
    g = GraphBuilder()
    x = g.input(kind[0], (2, 5), *kind[1:], value=[[5, 9, 2, 5, 9], [1, 1, 1, 1, 1]])
    types = [x.type.with_shape(None), tensor_type(I32)]
    values, order = g.check(*g.op("TOPK_V2", x, 3, earlier_first, out=types, extended=True))
    assert (values.tolist(), order.tolist()) == ([[9, 9, 5], [1, 1, 1]], expected)


def test_top_k_orders_special_floats():
    g = GraphBuilder()
    x = g.input(F32, (8,), value=[-0.0, -np.inf, 0.0, np.inf, -np.nan, 1e-42, np.nan, -1])
    _, order = g.check(*g.op("TOPK_V2", x, 8, out=[tensor_type(F32), tensor_type(I32)]))
    assert order.tolist() == [3, 5, 2, 0, 7, 1, 6, 4]


@pytest.mark.parametrize("kind", [(F32,), (U8, 0.5, 7)])
def test_hashtable_lookup_finds_extreme_keys_and_zeroes_the_rest(kind):
    g = GraphBuilder()
    low, high = -(2**31), 2**31 - 1
    lookups, keys = g.input(I32, (5,), value=[high, 1, low, 0, -1]), [low, 0, high]
    table = source(g, kind, (3, 2))
    types = [table.type.with_shape(None), tensor_type(U8, None, 1.0)]
    found, hits = g.check(*g.op("HASHTABLE_LOOKUP", lookups, keys, table, out=types))
    assert hits.tolist() == [1, 0, 1, 1, 0]
    assert not found[hits == 0].any()


def test_hashtable_lookup_bisects_keys_that_are_out_of_order():
    g = GraphBuilder()
    keys = [0, 1, 2, 9, 4, 5, 3, 7, 8, 6]
    lookups, table = g.input(I32, (10,), value=range(10)), source(g, (F32,), (10, 2))
    types = [table.type.with_shape(None), tensor_type(U8, None, 1.0)]
    _, hits = g.check(*g.op("HASHTABLE_LOOKUP", lookups, keys, table, out=types))
    assert hits.nonzero()[0].tolist() == [0, 1, 2, 5, 7, 8]


@each_kind
@each_index_type
def test_one_plan_serves_every_beginning_of_a_dynamic_slice(kind, index_type):
    g = GraphBuilder()
    x, begin = source(g, kind, (9, 40, 70, 31)), g.input(index_type, (3,), value=[-4, 99, 3])
    y = g.op("DYNAMIC_SLICE", x, begin, [4, -1, 34], [1, 1, 1], True)
    box, _ = g.check(y, g.op("DYNAMIC_SLICE", x, begin, [2, -1, 23], [3, 1, 3], True))
    assert np.array_equal(box, g.feeds[x].array[5:, :, 3:37])
    assert key_inputs(g.graph(y)) == ()


@pytest.mark.parametrize("begin", [2, -6, -1, 2**31 - 1])
@pytest.mark.parametrize("device", [REFERENCE, CpuDevice()], ids=lambda device: device.name)
def test_a_dynamic_slice_may_not_reach_outside(begin, device):
    g = GraphBuilder()
    y = g.op("DYNAMIC_SLICE", g.input(F32, (5,)), g.input(I32, (1,), value=begin), [2], [3])
    with pytest.raises(ExecutionError, match="out of range"):
        g.run(y, device=device)


def test_where():
    g = GraphBuilder()
    x = g.input(BOOL8, (2, 3), value=[0, 1, 0, 1, 0, 1])
    padded, extent = g.check(*g.op("WHERE", x, out=[tensor_type(I64), tensor_type(I32)]))
    assert padded.tolist() == [[0, 1], [1, 0], [1, 2], [0, 0], [0, 0], [0, 0]]
    assert extent.tolist() == [3, 2]


_OUT = tensor_type(F32)
# Each takes a float32 vector of 4 elements and one index, [1].
_INDEXED = {
    "GATHER": lambda g, x, i: g.op("GATHER", x, 0, i, extended=True),
    "GATHER_ND": lambda g, x, i: g.op("GATHER_ND", x, i),
    "SCATTER_ND": lambda g, x, i: g.op("SCATTER_ND", i, x, [4, 4], out=_OUT),
    "SPARSE_TO_DENSE": lambda g, x, i: g.op(
        "SPARSE_TO_DENSE", i, [4], *[g.op("SLICE", x, [0], [1])] * 2, out=_OUT
    ),
    "REVERSE_SEQUENCE": lambda g, x, i: g.op(
        "REVERSE_SEQUENCE", g.op("SLICE", g.op("RESHAPE", x, [1, 4]), [0, 0], [1, 3]), i, 1, 0
    ),
}


@pytest.mark.parametrize("name", _INDEXED)
@pytest.mark.parametrize(("code", "index"), [(I32, -1), (I32, 4), (I64, 2**32), (I64, -(2**63))])
@pytest.mark.parametrize("device", [REFERENCE, CpuDevice()], ids=lambda device: device.name)
def test_an_index_out_of_range_is_an_error(name, code, index, device):
    g = GraphBuilder()
    y = _INDEXED[name](g, g.input(F32, (4,)), g.input(code, (1,), value=index))
    with pytest.raises(ExecutionError, match=f"{name}.*out of range"):
        g.run(y, device=device)


def test_one_plan_slices_at_any_beginning():
    g = GraphBuilder()
    x, begin = g.input(I32, (3, 4), value=np.arange(12)), g.input(I32, (2,), value=[0, 0])
    compilation = Compilation(g.graph(g.op("SLICE", x, begin, [2, 2])), [CpuDevice()], Options())
    assert compilation.key_inputs == ()

    def slice_at(*corner):
        return compilation.run([g.feeds[x], Tensor.of(np.int32(corner))], Limits())[0].tolist()

    assert (slice_at(0, 1), slice_at(1, 2)) == ([[1, 2], [5, 6]], [[6, 7], [10, 11]])
    for corner in [(2, 0), (0, 3), (0, -1)]:
        with pytest.raises(ExecutionError, match=r"SLICE.*out of range"):
            slice_at(*corner)
