import numpy as np
import pytest

from nnapi_shim import _native
from nnapi_shim.graph import Element, PerTensor, Tensor, TensorType, derive
from nnapi_shim.graph.constant import Stored


def stored(array):
    return Tensor(TensorType.of(array.dtype, array.shape), Stored(array))


def doubled(x):
    doubled.calls += 1
    return 2 * x.array


@pytest.fixture(autouse=True)
def _count_calls():
    doubled.calls = 0


def test_a_constant_is_hashed_once_whatever_shape_it_is_given(monkeypatch):
    hashed, digest = [], _native.digest
    monkeypatch.setattr(_native, "digest", lambda data: hashed.append(len(data)) or digest(data))
    x = stored(np.arange(4096, dtype=np.float32))
    matrix = x.with_type(x.type.with_shape((64, 64)))
    assert x.data_key == matrix.data_key
    assert x.key != matrix.key
    assert hashed == [16384]
    assert np.shares_memory(x.array, matrix.array)


def test_a_large_derived_constant_is_known_without_being_computed():
    first, equal, other = (stored(np.full(4096, n, np.float32)) for n in (1, 1, 3))
    keys = [derive(x.type, doubled, x).key for x in (first, equal, other)]
    assert keys[0] == keys[1] != keys[2]
    assert doubled.calls == 0
    assert derive(other.type, doubled, other).array.tolist() == [6] * 4096


def test_a_summary_outlives_the_derived_constant_that_it_is_of():
    x = stored(np.arange(4096, dtype=np.float32))
    assert [derive(x.type, doubled, x).summary(np.max) for _ in range(3)] == [8190] * 3
    assert doubled.calls == 1


def test_a_long_chain_is_not_computed_by_recursion():
    x = stored(np.zeros(4096, np.float32))
    for _ in range(2000):
        x = derive(x.type, doubled, x)
    assert not x.array.any()


@pytest.mark.parametrize(("element", "values"), [("INT4", [-1, 7, -8]), ("UINT4", [15, 7, 8])])
def test_four_bits_are_unpacked_low_half_first(element, values):
    x = Tensor(TensorType(Element[element], (3,), PerTensor(1.0)), Stored(np.uint8([0x7F, 0x08])))
    assert x.array.tolist() == values


def test_a_source_is_not_computed_anew_for_each_of_its_slices():
    x = stored(np.arange(50, dtype=np.float32).repeat(2048).reshape(50, -1))
    whole, row = derive(x.type, doubled, x), x.type.with_shape((2048,))
    rows = [derive(row, lambda y, k: y.array[k], whole, k) for k in range(50)]
    assert [each.array[-1] for each in rows] == list(range(0, 100, 2))
    assert doubled.calls < 10
