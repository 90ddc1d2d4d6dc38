"""Changes of element type are exact on every instruction set."""

import itertools

import numpy as np
import pytest

from nnapi_shim.devices.cpu.emit.elementwise import _linear_form
from nnapi_shim.ops.schema.slots import BOOL8, C64, F16, F32, I32, I64, S8, S8_CHANNEL, S16, U8, U16
from nnapi_shim.primitives.elementwise import Lut
from tests.support.graphs import ISAS, GraphBuilder, tensor_type

SIZES = [1, 3, 8, 15, 16, 17, 33, 71, 30011]
ZERO_POINTS = {S8: -9, U8: 200, S16: 0}


def check_exactly(g, *outputs):
    expected = g.run(*outputs)
    for isa, (threads, side) in itertools.product(ISAS, [(1, "end"), (3, "start")]):
        results = g.run_guarded(*outputs, isa=isa, threads=threads, side=side)
        for got, want in zip(results, expected, strict=True):
            np.testing.assert_array_equal(got, want, err_msg=isa.name, strict=True)
    return expected


@pytest.mark.parametrize("code", ZERO_POINTS)
def test_quantize_and_dequantize(code):
    g, to = GraphBuilder(), tensor_type(code, None, 0.007, ZERO_POINTS[code])
    stored = [g.op("QUANTIZE", g.input(F32, (size,)), out=to, extended=True) for size in SIZES]
    given = [g.input(code, (size,), to.scale, to.zero_point) for size in SIZES]
    check_exactly(
        g, *stored, *(g.op("DEQUANTIZE", x, out=tensor_type(F32), extended=True) for x in given)
    )


@pytest.mark.parametrize("code", ZERO_POINTS)
def test_quantize_rounds_halves_away_and_saturates(code):
    steps = [0.49999997, 0.5, -0.5, 1.5, 2.5, -2.5, np.nan, 1e12, -np.inf]
    g, to = GraphBuilder(), tensor_type(code, None, 0.25, ZERO_POINTS[code])
    x = g.input(F32, (9,), value=np.float32(steps) / 4)
    (stored,) = check_exactly(g, g.op("QUANTIZE", x, out=to, extended=True))
    assert (stored[:7].astype(int) - to.zero_point).tolist() == [0, 1, -1, 2, 3, -3, 0]
    assert stored[7:].tolist() == [np.iinfo(to.dtype).max, np.iinfo(to.dtype).min]
    (even,) = check_exactly(g, g.op("QUANTIZE", x, True, out=to, extended=True))
    assert (even[:7].astype(int) - to.zero_point).tolist() == [0, 0, 0, 2, 2, -2, 0]
    assert even[7:].tolist() == stored[7:].tolist()


@pytest.mark.parametrize("code", [S8, U8])
@pytest.mark.parametrize("scale", [0.0123, 0.25, 7.7, 1e-36, 1e30])
def test_quantize_is_exact_beside_every_tie(code, scale):
    """Each hard value is alone in its run of the vector loop, which it alone must send back."""
    g, to = GraphBuilder(), tensor_type(code, None, scale, ZERO_POINTS[code])
    ties = np.float32((np.arange(-260, 260) + 0.5) * to.scale)
    near = (ties.view(np.int32)[:, None] + np.int32([-9, -2, -1, 0, 1, 2, 9])).view(np.float32)
    hard = np.append(near, np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 4e4 * to.scale]))
    x = np.zeros((hard.size, 256), np.float32)
    x[np.arange(hard.size), g.rng.integers(256, size=hard.size)] = hard
    check_exactly(g, g.op("QUANTIZE", g.input(F32, x.shape, value=x), out=to, extended=True))


def test_requantizing_is_exact_and_mostly_needs_no_table():
    g, outputs, linear = GraphBuilder(), [], 0
    for ratio in [1e-3, 0.25, 0.5, 0.75, 1, 2, 300, *2 ** g.rng.uniform(-5, 5, 33)]:
        given, wanted = (int(n) for n in g.rng.integers(-128, 128, 2))
        x = g.input(S8, (1031,), 0.01 * ratio, given, value=np.arange(1031).astype(np.int8))
        outputs.append(g.op("QUANTIZE", x, out=tensor_type(S8, None, 0.01, wanted), extended=True))
    check_exactly(g, *outputs)
    for node in g.canonical(*outputs).nodes:
        linear += isinstance(node.op, Lut) and bool(
            _linear_form(node.inputs[0].type, node.inputs[1])
        )
    assert 35 <= linear < len(outputs)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_dequantize_per_channel(axis):
    g, shape = GraphBuilder(), (3, 5, 17)
    x = g.input(S8_CHANNEL, shape, channels=(axis, g.rng.uniform(0.1, 1, shape[axis])))
    check_exactly(g, g.op("DEQUANTIZE", x, out=tensor_type(F32)))


def test_every_float16_widens():
    g = GraphBuilder()
    x = g.input(F16, (2**16 - 1,), value=np.arange(1, 2**16, dtype=np.uint16).view(np.float16))
    check_exactly(g, g.op("CAST", x, out=tensor_type(F32)))


def test_float16_is_rounded_to_nearest_even():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(2**16))) / np.float32(2)
    near = [np.nextafter(ties, np.float32(towards)) for towards in (0, np.inf)]
    sizes = np.concatenate([halves, ties, *near, [1e30, np.inf, np.nan]])
    g = GraphBuilder()
    x = g.input(F32, (2, sizes.size), value=[sizes, -sizes])
    check_exactly(g, g.op("CAST", x, out=tensor_type(F16)))


def test_a_round_trip_through_float16_rounds():
    g = GraphBuilder()
    half = g.op("CAST", g.input(F32, (1,), value=1 + 2**-12), out=tensor_type(F16))
    assert check_exactly(g, g.op("CAST", half, out=tensor_type(F32)))[0].tolist() == [1]


CAST_TYPES = [BOOL8, S8, U8, S16, U16, I32, I64, F16, F32, C64]


def unit_scale(code):
    return (1.0,) if tensor_type(code).is_quantized else ()


@pytest.mark.parametrize("source", CAST_TYPES)
def test_cast(source):
    g = GraphBuilder()
    inputs = [g.input(source, (size,), *unit_scale(source)) for size in (1, 300)]
    if source in (F32, C64):
        values = [0.9, -1.9, 300.5, -7e4, 2**31, -(2**31), 1e15, 2**63, -1e30, np.inf, np.nan]
        inputs.append(g.input(source, (11,), value=values))
    if source == I64:
        inputs.append(g.input(source, (4,), value=[2**32, 2**40 + 5, -(2**63), 2**63 - 1]))
    targets = [tensor_type(code, None, *unit_scale(code)) for code in CAST_TYPES]
    check_exactly(g, *(g.op("CAST", x, out=to, extended=True) for x in inputs for to in targets))


def test_cast_to_uint8_saturates_on_android_and_wraps_in_tflite():
    g, to = GraphBuilder(), tensor_type(U8, None, 4.0, 100)
    x = g.input(I32, (3,), value=[-1, 7, 300])
    results = check_exactly(
        g, g.op("CAST", x, out=to), g.op("CAST", x, True, out=to, extended=True)
    )
    assert [result.tolist() for result in results] == [[0, 7, 255], [255, 7, 44]]
