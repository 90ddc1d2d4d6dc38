import math

import numpy as np

from nnapi_shim.graph import Element, PerBlock, Tensor, TensorType
from nnapi_shim.numerics import quantization
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.dynamic_range import quantize_rows
from nnapi_shim.numerics.quantization import real
from nnapi_shim.ops.schema.slots import S8, S8_CHANNEL
from tests.support.graphs import tensor_type


def test_store_rounds_half_away_and_saturates():
    values = np.float32([0.25, -0.25, 0.75, 0.24999999, 1e30, -math.inf, math.nan])
    stored = quantization.store(values, tensor_type(S8, (7,), 0.5, 10))
    assert stored.tolist() == [11, 9, 12, 10, 127, -128, 10]


def test_requantize_rounds_half_to_even():
    output = tensor_type(S8, (4,), 1.0, -3)
    stored = quantization.requantize(np.array([1, 3, 5, 99]), np.float32(0.5), output, Clamp(0, 6))
    assert stored.tolist() == [-3, -1, -1, 3]


def test_channel_scales_follow_their_axis():
    of = tensor_type(S8_CHANNEL, (2, 2), channels=(0, [1, 10]))
    assert quantization.real(Tensor(of, np.int8([[1, 2], [3, 4]]))).tolist() == [[1, 2], [30, 40]]


def test_each_row_gets_its_own_range():
    rows = np.float32([[0, 0, 0], [-51, 0, 204], [-254, 1, 127]])
    stored, scales, zero_points = quantize_rows(rows)
    assert stored[:2].tolist() == [[-128] * 3, [-128, -77, 127]]
    assert (scales[:2, 0].tolist(), zero_points[:2, 0].tolist()) == ([1, 1], [-128, -77])
    stored, scales, _ = quantize_rows(rows, asymmetric=False)
    assert (stored[2].tolist(), scales[2, 0]) == ([-127, 0, 64], 2)


def test_each_block_has_its_own_scale():
    blocks = PerBlock(2, np.float16([[1, 10], [0.5, 2]]))
    weights = Tensor(TensorType(Element.INT8, (2, 3), blocks), np.int8([[1, 2, 3], [4, 5, -6]]))
    assert real(weights).tolist() == [[1, 2, 30], [2, 2.5, -12]]
