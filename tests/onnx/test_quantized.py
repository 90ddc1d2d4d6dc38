"""Each quantised form gives its answer, and does so on the integer kernels."""

import numpy as np
import pytest

from nnapi_shim.primitives.convolution import Convolution, MatMul
from tests.support.onnx_models import check, kinds, normal, parse, session_of, watch_nodes

STEP = np.float32(0.04)


def steps(*shape, dtype=np.int8):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min + 1, limits.max, shape, dtype)


def weight_elements(nodes):
    return [n.inputs[1].element.name for n in nodes if isinstance(n.op, Convolution | MatMul)]


def test_ties_go_to_the_even_number():
    model = parse(
        "g (float[6] x) => (int8[6] y) { y = QuantizeLinear(x, s, z) }",
        s=np.float32(2),
        z=np.int8(1),
    )
    assert session_of(model).run([[1, 3, 5, -1, -3, 900]])["y"].tolist() == [1, 3, 3, 1, -1, 127]


@pytest.mark.parametrize("zero", [np.uint8(131), np.int8(-4)])
@pytest.mark.parametrize(
    ("node", "x", "w", "axis"),
    [
        ("Conv<pads=[1, 1, 1, 1]>(a, w, b)", (1, 3, 5, 5), (4, 3, 3, 3), 0),
        ("Conv<group=4>(a, w, b)", (1, 4, 9), (4, 1, 3), 0),
        ("ConvTranspose(a, w, b)", (1, 3, 4, 4), (3, 4, 2, 2), 1),
        ("Gemm<transB=1>(a, w, b)", (2, 9), (4, 9), 0),
        ("MatMul(a, w)", (2, 3, 9), (9, 4), 1),
    ],
)
def test_qdq_products(node, x, w, axis, zero, monkeypatch):
    nodes, scales = watch_nodes(monkeypatch), np.float32([1, 2, 3, 4]) / 900
    text = f"""g (float[] x) => (float[] y) {{ q = QuantizeLinear(x, s, z)
        a = DequantizeLinear(q, s, z)
        w = DequantizeLinear<axis={axis}>(wq, ws) b = DequantizeLinear<axis=0>(bq, bs) p = {node}
        r = Relu(p) t = QuantizeLinear(r, s, z) y = DequantizeLinear(t, s, z) }}"""
    bias = {"bq": np.int32([900, -700, 50, 0]), "bs": scales * STEP}
    check(parse(text, s=STEP, z=zero, wq=steps(*w), ws=scales, **bias), [normal(*x)])
    assert weight_elements(nodes) == ["INT8"]


def test_operators_of_onnx_runtime(monkeypatch):
    nodes, zero = watch_nodes(monkeypatch), np.uint8(128)
    text = """g (uint8[2, 3, 2, 2] x) => (float[2, 5] y) {
        a = com.microsoft.QLinearAdd(x, s, z, x, s, z, wide, z)
        b = com.microsoft.QLinearConcat<axis=1>(wide, z, a, wide, z, a, wide, z)
        c = com.microsoft.QLinearGlobalAveragePool<channels_last=0>(b, wide, z, s, z) d = Flatten(c)
        e = com.microsoft.QGemm<transB=1>(d, s, z, w, s, wz, bias, one, z)
        y = DequantizeLinear(e, one, z) }"""
    x, w, bias = steps(2, 3, 2, 2, dtype=np.uint8), steps(5, 6), np.int32([0, 900, 0, -900, 5])
    model = parse(
        text, s=STEP, wide=2 * STEP, one=np.float32(1), z=zero, w=w, wz=np.int8(0), bias=bias
    )
    means = np.tile(2 * (x - 128.0).mean((2, 3)), 2).clip(-128, 127)
    expected = (means @ w.T + bias) * STEP**2
    np.testing.assert_allclose(session_of(model).run([x])["y"], expected, atol=0.8)
    assert weight_elements(nodes) == ["INT8"]
    assert kinds(nodes)["Convert"] == 2  # At the two ends.


@pytest.mark.parametrize("zero", [np.int8(0), np.uint8(100), np.uint8([100, 128, 140])])
def test_a_dynamically_quantised_product_is_no_further_from_the_truth(zero, monkeypatch):
    nodes = watch_nodes(monkeypatch)
    text = """g (float[4, 64] x) => (float[4, 3] y) { q, s, z = DynamicQuantizeLinear(x)
        unit = Mul(s, ws) sums = MatMulInteger(q, w, z, wz) f = Cast<to=1>(sums)
        y = Mul(f, unit) }"""
    x, w = normal(4, 64), steps(64, 3, dtype=zero.dtype)
    scale = np.full(zero.shape, 0.01, np.float32)
    found = session_of(parse(text, w=w, ws=scale, wz=zero)).run([x])["y"]
    assert weight_elements(nodes) == ["INT8"]
    as_written = text.replace("y = Mul(f, unit)", "g = Identity(f) y = Mul(g, unit)")
    theirs = check(parse(as_written, w=w, ws=scale, wz=zero), [x]).run([x])["y"]
    truth = x @ ((w - zero.astype(int)) * scale)
    assert np.linalg.norm(found - truth) <= 1.15 * np.linalg.norm(theirs - truth)


def test_a_dynamically_quantised_convolution_multiplies_the_real_numbers():
    text = """g (float[1, 2, 3, 3] x) => (float[1, 4, 1, 1] y) { q, s, z = DynamicQuantizeLinear(x)
        unit = Mul(s, ws) sums = ConvInteger(q, w, z, wz) f = Cast<to=1>(sums) y = Mul(f, unit) }"""
    x, w = normal(1, 2, 3, 3), steps(4, 2, 3, 3, dtype=np.uint8)
    found = session_of(parse(text, w=w, ws=STEP, wz=np.uint8(99))).run([x])["y"]
    np.testing.assert_allclose(found.ravel(), ((w - 99.0) * STEP * x).sum((1, 2, 3)), atol=1e-4)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(("depth", "level", "error"), [(96, 0, 0.01), (96, 1, 1e-6), (80, 4, 1e-6)])
def test_blocks_of_4_bits(depth, level, error, has_zeros, monkeypatch):
    nodes = watch_nodes(monkeypatch)
    packed, zeros = steps(5, 3, 16, dtype=np.uint8), steps(5, 2, dtype=np.uint8)
    x, scales = normal(2, depth), normal(5, 3) / 9
    node = f"com.microsoft.MatMulNBits<K={depth}, N=5, block_size=32, accuracy_level={level}>"
    text = f"g (float[] x) => (float[] y) {{ y = {node}(x, w, s{', z' * has_zeros}) }}"
    found = session_of(parse(text, w=packed, s=scales.ravel(), z=zeros.ravel())).run([x])["y"]

    def nibbles(array):
        return np.stack([array & 15, array >> 4], -1).reshape(*array.shape[:-1], -1).astype(float)

    middles = nibbles(zeros)[:, :3, None] if has_zeros else 8
    expected = x @ ((nibbles(packed) - middles) * scales[..., None]).reshape(5, -1)[:, :depth].T
    assert np.linalg.norm(found - expected) <= error * np.linalg.norm(expected)
    assert (error > 1e-6) == any(name != "FLOAT32" for name in weight_elements(nodes))


@pytest.mark.parametrize("scale_shape", [(3,), (3, 1), (3, 1, 1), (1, 3, 1, 1)])
@pytest.mark.parametrize(("product", "kernel"), [("ConvInteger", (1, 1)), ("MatMulInteger", ())])
def test_the_scale_of_a_dynamic_product_broadcasts_against_its_result(product, kernel, scale_shape):
    text = f"""g (float[] x) => (float[] y) {{ q, s, z = DynamicQuantizeLinear(x) unit = Mul(s, ws)
        sums = {product}(q, w, z) f = Cast<to=1>(sums) y = Mul(f, unit) }}"""
    scale = np.float32([0.001, 0.002, 0.004]).reshape(scale_shape)
    model = parse(text, w=steps(3, 3, *kernel, dtype=np.uint8), ws=scale)
    check(model, [normal(1, 3, 3, 3)], atol=0.03)
