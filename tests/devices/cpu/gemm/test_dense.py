"""Dense layers in each weight format, on either side of the row counts that change the kernel."""

from dataclasses import replace

import numpy as np
import pytest

from nnapi_shim._enums import Isa, OperandCode
from nnapi_shim.devices import CpuDevice
from nnapi_shim.graph.constant import Stored
from nnapi_shim.numerics.quantization import real
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.steps import kernel_calls
from tests.support.filters import F32, FAMILIES, I32, NONE, RELU, in_blocks, kernels_used, packed
from tests.support.graphs import ISAS, GraphBuilder, tensor_type

S8, BY_CHANNEL = FAMILIES["int8"], OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL
# K and N: every count of vectors in a panel, parts of words, and enough for threads.
SIZES = [(1, 1), (7, 70), (50, 12), (33, 24), (64, 27), (6, 40), (9, 47), (130, 55), (200, 640)]
# A small constant is widened at once, so these have more than 4096 weights.
INT4_SIZES = [(4099, 1), (61, 70), (350, 12), (129, 33), (260, 55), (7, 601), (1800, 200)]


def weights_of(g, k, n, bits=8):
    values = g.rng.integers(
        *((-127, 128) if bits == 8 else (-(2**bits) // 2, 2**bits // 2)), (n, k)
    )
    channels = 0, g.rng.uniform(0.5, 1.5, n) / 2 ** (bits - 1) / k**0.5
    weights = g.constant(BY_CHANNEL, (n, k), channels=channels, value=values)
    return weights if bits == 8 else packed(weights, bits)


def int8_dense(g, rows, weights):
    n, k = weights.shape
    operands = g.input(S8, (rows, k), 1.0, -9), weights, g.constant(I32, (n,))
    return g.op(
        "FULLY_CONNECTED", *operands, NONE, out=tensor_type(S8, None, 1.2, 5), extended=True
    )


def dynamic_dense(g, rows, weights, bias=None, clamp=RELU):
    n, k = weights.shape
    operands = g.input(F32, (rows, k)), weights, bias or g.constant(F32, (n,))
    return g.op("FULLY_CONNECTED", *operands, clamp, extended=True)


def products_used(g, *results, isa):
    return kernels_used(g, *results, isa=isa) - {"quantize_rows", "pack_a_i8"}


@pytest.mark.parametrize("rows", [1, 2, 8, 9, 35])
@pytest.mark.parametrize("dense", [int8_dense, dynamic_dense])
def test_int8_weights(dense, rows):
    g = GraphBuilder()
    results = [dense(g, rows, weights_of(g, *size)) for size in SIZES]
    g.check(*results)
    for isa in ISAS if rows <= 2 else []:
        assert products_used(g, *results, isa=isa) == {"gemv_i8"}


@pytest.mark.parametrize("rows", [1, 8, 9, 35])
@pytest.mark.parametrize("dense", [int8_dense, dynamic_dense])
@pytest.mark.parametrize("bits", [2, 4])
def test_narrow_weights(bits, dense, rows):
    g = GraphBuilder()
    results = [dense(g, rows, weights_of(g, *size, bits)) for size in INT4_SIZES]
    g.check(*results)
    for isa in ISAS:
        gemms = {f"unpack_i{bits}", "gemm_i8", *["gemm_i8_amx"] * (isa == Isa.AMX)}
        is_gemv = rows <= 8 or isa == Isa.AVX2
        assert products_used(g, *results, isa=isa) == ({f"gemv_i{bits}"} if is_gemv else gemms)


@pytest.mark.parametrize("isa", ISAS, ids=lambda isa: isa.name)
@pytest.mark.parametrize("bits", [4, 8])
def test_large_weights_keep_their_stored_size(bits, isa):
    g = GraphBuilder()
    weights, blobs = weights_of(g, 512, 320, bits), []
    for rows in (1, 128):
        graph = g.canonical(dynamic_dense(g, rows, weights))
        steps = CpuDevice(isa=isa).schedule(graph, 1, Algorithms()).steps
        refs = (ref for step in steps for call in kernel_calls(step.calls) for ref in call.args)
        constants = [ref.buffer for ref in refs if ref and ref.buffer.data is not None]
        blobs.append(max(constants, key=lambda buffer: buffer.size))
        assert weights.type.nbytes < blobs[-1].size < 1.05 * weights.type.nbytes
    assert blobs[0].data is blobs[1].data or (isa, bits) == (Isa.AMX, 8)


def test_int8_weights_are_not_taken_for_int4_by_their_values():
    g = GraphBuilder()
    y = dynamic_dense(g, 1, g.constant(S8, (70, 130), 0.01, value=np.ones((70, 130))))
    assert products_used(g, y, isa=ISAS[-1]) == {"gemv_i8"}


@pytest.mark.parametrize("weight", [-128, -127, 127])
def test_the_largest_products_do_not_saturate(weight):
    g = GraphBuilder()
    x = g.input(S8, (2, 8), 1.0, value=[[-128] * 8, [127] * 8])
    weights = g.constant(S8, (3, 8), 1.0, value=np.full((3, 8), weight))
    bias, output = g.constant(I32, (3,), 1.0), tensor_type(S8, None, 2048.0, 5)
    (result,) = g.check(g.op("FULLY_CONNECTED", x, weights, bias, NONE, out=output))
    assert result[0, 0] - 5 == pytest.approx(-128 * 8 * weight / 2048, abs=1)


@pytest.mark.parametrize("rows", [1, 3, 5, 40])
@pytest.mark.parametrize("dense", [int8_dense, dynamic_dense])
def test_large_weights(dense, rows):
    g = GraphBuilder()
    g.check(dense(g, rows, weights_of(g, 701, 203)))


def test_unpacking_in_several_bands():
    g = GraphBuilder()
    g.check(int8_dense(g, 600, weights_of(g, 1001, 70, bits=4)))


@pytest.mark.parametrize("rows", [1, 20, 110])
def test_dynamic_range_with_a_zero_point_and_a_computed_bias(rows):
    g = GraphBuilder()
    g.check(dynamic_dense(g, rows, g.constant(S8, (37, 70), 0.001, 11), g.input(F32, (37,))))


@pytest.mark.parametrize("rows", [1, 20, 110])
def test_dynamic_range_has_the_whole_epilogue(rows):
    g = GraphBuilder()
    y = dynamic_dense(g, rows, weights_of(g, 70, 83), clamp=NONE)
    y = g.op("HARD_SWISH", g.op("ADD", y, g.input(F32, (rows, 83)), NONE))
    g.check(y)
    assert len(products_used(g, y, isa=ISAS[-1])) == 1


@pytest.mark.parametrize("rows", [1, 20])
def test_prelu_after_dynamic_range(rows):
    g = GraphBuilder()
    y = dynamic_dense(g, rows, weights_of(g, 70, 83), clamp=NONE)
    g.check(g.op("PRELU", y, g.constant(F32, (83,))))


@pytest.mark.parametrize(("bits", "weight"), [(2, 1), (4, 7)])
def test_narrow_weights_do_not_overflow_short_sums(bits, weight):
    g = GraphBuilder()
    x = g.input(S8, (5, 300), 1.0, value=[[end] * 300 for end in (-128, 127, -128, 127, -128)])
    weights = packed(g.constant(S8, (64, 300), 1.0, value=np.full((64, 300), weight)), bits)
    out = tensor_type(S8, None, 320.0 * weight, 0)
    bias = g.constant(I32, (64,))
    g.check(g.op("FULLY_CONNECTED", x, weights, bias, NONE, out=out, extended=True))


@pytest.mark.parametrize("rows", [1, 3, 9, 70])
def test_int4_weights_in_blocks(rows):
    g = GraphBuilder()
    sizes = [(4128, 1, 32), (64, 70, 32), (144, 45, 16), (96, 119, 48), (384, 290, 128)]
    weights = [in_blocks(g, weights_of(g, k, n, bits=4), size) for k, n, size in sizes]
    results = [dynamic_dense(g, rows, each) for each in weights]
    results.append(g.op("HARD_SWISH", g.op("ADD", results.pop(), g.input(F32, (rows, 290)), NONE)))
    g.check(*results)
    for isa in ISAS:
        used = kernels_used(g, *results, isa=isa)
        assert {"quantize_rows_blockwise", "gemm_i4_blockwise"} <= used and "gemm_f32" not in used


@pytest.mark.parametrize("isa", ISAS, ids=lambda isa: isa.name)
@pytest.mark.parametrize("nibbles", [0x77, 0x88])
def test_blocks_neither_overflow_nor_disturb_a_row_of_zeros(nibbles, isa):
    g = GraphBuilder()
    weights = in_blocks(g, weights_of(g, 128, 40, bits=4), 32)
    weights = replace(weights, data=Stored(np.full(128 * 20, nibbles, np.uint8)))
    rows = np.float32([[0] * 128, [255] * 128, [-255] * 128, [0, 0, 255, 255] * 32])
    bias = g.constant(F32, (40,), value=np.zeros(40))
    y = g.op(
        "FULLY_CONNECTED", g.input(F32, rows.shape, value=rows), weights, bias, NONE, extended=True
    )
    (found,) = g.run_guarded(y, isa=isa)
    np.testing.assert_allclose(found, rows @ real(weights).T, atol=1e-3)
    assert not found[0].any()


def weight_only_dense(g, rows, stored):
    return dynamic_dense(
        g, rows, g.op("DEQUANTIZE", stored, out=tensor_type(F32, stored.shape), extended=True)
    )


@pytest.mark.parametrize("rows", [1, 5, 12, 13, 100])
@pytest.mark.parametrize("name", ["i8", "f16"])
def test_weight_only(name, rows):
    g = GraphBuilder()
    sizes = [(3001, 45), (1001, 133), (301, 2200)]
    if name == "i8":
        stored = [weights_of(g, *size) for size in sizes] + [g.constant(S8, (270, 500), 1e-3)]
    else:
        values = (g.rng.normal(size=(n, k)) / k**0.5 for k, n in sizes)
        stored = [g.constant(OperandCode.TENSOR_FLOAT16, x.shape, value=x) for x in values]
    results = [weight_only_dense(g, rows, each) for each in stored]
    g.check(*results)
    expected = {f"gemm_f32_{name}"} if rows <= 12 else {f"unpack_f32_{name}", "gemm_f32"}
    assert all(products_used(g, *results, isa=isa) == expected for isa in ISAS[1:])


def test_weight_only_with_a_zero_point_or_scales_along_k_is_widened():
    g = GraphBuilder()
    along_k = g.constant(BY_CHANNEL, (400, 400), channels=(1, g.rng.uniform(1e-4, 1e-3, 400)))
    results = [weight_only_dense(g, 1, x) for x in (along_k, g.constant(S8, (400, 400), 1e-3, 7))]
    g.check(*results)
    assert products_used(g, *results, isa=ISAS[-1]) == {"gemm_f32"}


def test_weights_that_no_format_takes_are_dequantized():
    g = GraphBuilder()
    weights = weights_of(g, 128, 40, bits=4)
    weights = in_blocks(g, weights, 8)
    y = dynamic_dense(g, 3, weights, g.constant(F32, (40,), value=np.zeros(40)), NONE)
    (x,), (found,) = g.feeds.values(), g.run_guarded(y, isa=ISAS[-1])
    np.testing.assert_allclose(found, x.array @ real(weights).T, atol=1e-5)


def test_layers_that_read_the_same_rows_quantize_them_once():
    g = GraphBuilder()
    x, other = g.input(F32, (20, 70)), g.input(F32, (20, 70))
    results = [
        g.op(
            "FULLY_CONNECTED",
            rows,
            weights_of(g, 70, n),
            g.constant(F32, (n,)),
            NONE,
            extended=True,
        )
        for rows, n in [(x, 64), (other, 64), (x, 80), (x, 96)]
    ]
    g.check(*results)
    steps = CpuDevice().schedule(g.canonical(*results), 1, Algorithms()).steps
    kernels = [call.kernel for step in steps for call in kernel_calls(step.calls)]
    assert kernels.count("quantize_rows") == 2
