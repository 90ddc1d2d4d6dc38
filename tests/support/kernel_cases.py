"""How to reach each CPU kernel with given sizes, for `tests/kernels_c/test_registry.py`.

A builder takes a `Network` and three sizes: M for the kernel's rows, N for its channels or
whatever else it vectorises over, and K for a reduced axis. It returns the outputs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nnapi_shim._enums import AttentionSize, MapOpcode
from nnapi_shim.devices.cpu.gemm.machine import AMX_PIXELS, AMX_STEP
from nnapi_shim.numerics.rounding import round_up
from nnapi_shim.ops.schema.slots import BOOL8, C64, F16, F32, I32, I64, S8, S8_CHANNEL, S16, U8
from tests.support import recurrent
from tests.support.attention import attend
from tests.support.chains import VALID
from tests.support.filters import NONE, RELU, SAME, in_blocks, packed
from tests.support.graphs import tensor_type

QUANTIZATIONS = {S8: (0.03, -7), U8: (0.03, 121), S16: (2e-4, 0)}
# A constant of no more elements is widened to int8 at once.
MAX_WIDENED_INT4 = 4096


class Case(NamedTuple):
    name: str
    kernels: list[str]  # All must run at every size. Their tiles decide the sizes.
    opcodes: list[MapOpcode]  # Likewise, for the loops within `map`.
    build: Callable
    family: str
    atol: float
    units: int  # The error that a quantised result may have.
    backward: bool  # The kernels compute the gradients of the one output's inputs.


def case(names, build, family="float32", *, atol=1e-5, units=0, backward=False):
    """`names` are kernels, and in capitals, opcodes."""
    words = names.split()
    kernels, opcodes = filter(str.islower, words), filter(str.isupper, words)
    codes = [MapOpcode[name] for name in opcodes]
    return Case("+".join(words), [*kernels], codes, build, family, atol, units, backward)


def of(code, *quantization):
    return tensor_type(code, None, *(quantization or QUANTIZATIONS.get(code, ())))


def fed(g, code, *shape, **keywords):
    return g.input(code, shape, *QUANTIZATIONS.get(code, ()), **keywords)


def indices(g, limit, *shape):
    return fed(g, I32, *shape, value=g.rng.integers(0, limit, shape))


def op(name, code, shapes, *parameters, out=None):
    """Each word of `shapes` is an input, whose sizes are the letters m, n and k, or digits."""

    def build(g, m, n, k):
        sizes = {"m": m, "n": n, "k": k}
        inputs = [fed(g, code, *(int(sizes.get(c, c)) for c in word)) for word in shapes.split()]
        return g.op(name, *inputs, *parameters, out=out, extended=True)

    return build


def for_each_size(name, shapes, *parameters):
    """For kernels that only move elements, and have a loop for each size of them."""
    builders = [op(name, code, shapes, *parameters) for code in (S8, S16, F32, I64)]
    return lambda g, *sizes: [build(g, *sizes) for build in builders]


# Products


def pointwise(g, m, n, k):
    return g.conv(g.image(1, m, 1, k), k, n)


def padded(g, m, n, k):
    """N is the channels of the input, which is what gets packed."""
    return g.conv(g.image(1, m, 3, n), n, 5, 3)


def dynamic_range(g, m, n, k):
    return g.dynamic_conv(g.image_on_steps(2, m, 3, n), n, MAX_WIDENED_INT4 // 32 // n + 1, 3)


def thin(g, m, n, k):
    return [pointwise(g, m, outputs, n) for outputs in (1, 2)]


def thin_dense(g, m, n, k):
    """N adds to the inputs, along which the lanes go."""
    return [dense(code=code)(g, m, outputs, 64 + 7 * n) for code, outputs in ((S8, 1), (F32, 2))]


def winograd(g, m, n, k):
    """A float image of few tiles takes F(2x2), and a larger one F(4x4)."""
    return [g.conv(g.image(1, m, width, k), k, n, 3) for width in (3, 45 + m)]


def lone_pixel(g, m, n, k):
    return g.depthwise(g.image(m, k, 1, n), n, (k, 1), padding=VALID)


def depthwise(g, m, n, k):
    n = max(n, 2)  # One channel is an ordinary convolution.
    return g.depthwise(g.image(1, m, k % 13 + 1, n), n)


def trained_conv(g, m, n, k):
    """M is the outputs, N the length of a window, and K decides the pixels."""
    g.parameter = g.input
    return g.conv(g.image(2, k, 5, n), n, m, (1 + k % 2, 1))


def trained_depthwise(g, m, n, k):
    g.parameter = g.input
    return g.depthwise(g.image(2, 2 * m, k, n), n)


def dense(bits=8, code=S8, block=0):
    def build(g, m, n, k):
        k += MAX_WIDENED_INT4 // n if bits < 8 else 0
        k = round_up(k, block or 1)
        values = g.rng.integers(
            *((-127, 128) if bits == 8 else (-(2**bits) // 2, 2**bits // 2)), (n, k)
        )
        scales = g.rng.uniform(0.5, 1.5, n) / 2 ** (bits - 1) / k**0.5
        weights = g.constant(S8_CHANNEL, (n, k), channels=(0, scales), value=values)
        if bits < 8:
            weights = packed(weights, bits)
        if block:
            weights = in_blocks(g, weights, block)
        bias = g.constant(F32 if code == F32 else I32, (n,))
        return g.op("FULLY_CONNECTED", fed(g, code, m, k), weights, bias, NONE, extended=True)

    return build


def weight_only(code):
    def build(g, m, n, k):
        k += MAX_WIDENED_INT4 // 4 // n  # As many bytes, in float32.
        if code == F16:
            stored = g.constant(F16, (n, k), value=g.rng.normal(size=(n, k)) / k**0.5)
        else:
            stored = g.constant(code, (n, k), channels=(0, g.rng.uniform(1, 2, n) / 256 / k**0.5))
        weights = g.op("DEQUANTIZE", stored, out=of(F32), extended=True)
        return g.op("FULLY_CONNECTED", fed(g, F32, m, k), weights, g.constant(F32, (n,)), NONE)

    return build


def for_amx(build):
    """`amx.suits` never gives the kernel a K far below its step, or half a tile of rows."""
    return lambda g, m, n, k: build(g, max(m, AMX_PIXELS // 2 + 1), n, k + AMX_STEP - 16)


def int16_product(g, m, n, k):
    a, b = fed(g, S16, 1, m, k), fed(g, S16, 1, k, n)
    return g.op("BATCH_MATMUL", a, b, False, False, out=of(S16, 5e-3), extended=True)


# Recurrent layers


def lstm(arithmetic):
    def build(g, m, n, k):
        # Over several dynamic steps, a value near a tie is bound to be quantised the other way.
        sizes = {"steps": 1 if arithmetic == "dynamic" else 2, "batch": m, "depth": k, "units": n}
        operands = recurrent.one_direction("peephole", arithmetic=arithmetic, **sizes)
        name = "QUANTIZED_LSTM" if arithmetic == "integer" else "UNIDIRECTIONAL_SEQUENCE_LSTM"
        options = {"extended": True, "time_major": True, **recurrent.quantized_scales("")}
        return list(recurrent.add_layer(g, name, operands, **options).values())

    return build


def svdf(arithmetic):
    def build(g, m, n, k):
        sizes = {"batch": m, "depth": 3, "units": n, "rank": 2, "memory": k}
        operands = recurrent.svdf(arithmetic=arithmetic, **sizes)
        options = {"extended": True, "rank": 2, "activation": 0}
        return list(recurrent.add_layer(g, "SVDF", operands, **options).values())

    return build


# Indexing and detection


def gather(g, m, n, k):
    return g.op("GATHER", fed(g, S8, k, n), 0, indices(g, k, m), extended=True)


def scatter(g, m, n, k):
    places = indices(g, 3, m, 2)
    return [
        g.op("SCATTER_ND", places, fed(g, code, m, n), [3, 3, n], out=of(code))
        for code in (F32, I32, BOOL8)
    ]


def search(g, m, n, k):
    keys, out = np.arange(0, 2 * n, 2, np.int32), [of(F32), of(U8, 1.0)]
    return g.op("HASHTABLE_LOOKUP", indices(g, 2 * n, m), keys, fed(g, F32, n, 2), out=out)


def reversed_prefixes(g, m, n, k):
    return g.op("REVERSE_SEQUENCE", fed(g, F32, m, n), indices(g, n + 1, m), 1, 0)


def top_k(code):
    def build(g, m, n, k):
        x = fed(g, code, m, n)
        return g.op("TOPK_V2", x, min(k, n), out=[of(code), of(I32)], extended=True)

    return build


def suppress(g, m, n, k):
    thresholds = (fed(g, F32, 1, value=value) for value in (0.4, 0.1, 0))
    operands = fed(g, F32, n, 4), fed(g, F32, n), [k], *thresholds
    return g.op("NON_MAX_SUPPRESSION", *operands, out=[of(I32), of(F32), of(I32)])


def detect(g, m, n, k):
    anchors = g.constant(F32, (n, 4), value=g.rng.uniform(0.2, 1, (n, 4)))
    operands = fed(g, F32, m, n, 3), fed(g, F32, m, n, 4), anchors
    options = 10.0, 10.0, 5.0, 5.0, bool(n % 2), k, 1, 5, 0.1, 0.3, False
    out = [of(F32), of(F32), of(I32), of(I32)]
    return g.op("DETECTION_POSTPROCESSING", *operands, *options, out=out)


# Others


def fourier(g, m, n, k):
    return g.op("RFFT2D", fed(g, F32, n, 1, k), [1, 1 << k.bit_length()], out=of(C64))


def layer_norm(g, m, n, k):
    x = fed(g, F32, m, max(n, 2))
    centred = g.op("SUB", x, g.op("MEAN", x, [1], 1), NONE)
    variance = g.op("MEAN", g.op("MUL", centred, centred, NONE), [1], 1)
    y = g.op("MUL", centred, g.op("RSQRT", g.op("ADD", variance, np.float32([0.1]), NONE)), NONE)
    return g.op("MUL", y, g.constant(F32, x.shape[1:]), NONE)


def reduce(name, code, *parameters, out=None):
    """Along a middle axis, whose vectors hold channels, and along the last."""
    builders = [op(name, code, shape, *parameters, out=out) for shape in ("mkn", "mn")]
    return lambda g, m, n, k: [build(g, m, max(n, 2), max(k, 2)) for build in builders]


def pool(name, code):
    """The border cuts windows of 3 x 3 down to 2 x 3 and 2 x 2. Each size has a loop."""
    return op(name, code, "m34n", SAME, 1, 1, 3, 3, RELU)


def transpose(g, m, n, k):
    return for_each_size("TRANSPOSE", "nm", [1, 0])(g, max(m, 2), max(n, 2), k)


def attention(few, transposed):
    """M counts the queries beyond the most that are few, or else the heads. K is the depth."""

    def build(g, m, n, k):
        heads, queries = (
            (m, m % AttentionSize.FEW_ROWS + 1) if few else (2, AttentionSize.FEW_ROWS + m)
        )
        keys = n + AttentionSize.BLOCK if few else 2 * n + 1
        mask = fed(g, F32, queries, keys)
        caches = (
            fed(g, F32, heads, *(keys, depth)[:: -1 if transposed else 1]) for depth in (k, n)
        )
        q = fed(g, F32, heads, queries, k)
        return attend(g, q, *caches, lambda scores: g.op("ADD", scores, mask, NONE), transposed)

    return build


def select(g, m, n, k):
    operands = fed(g, BOOL8, m, n), fed(g, F32, m, n), fed(g, F32, n)
    return g.op("SELECT", *operands, out=of(F32), extended=True)


def multiply_add(g, m, n, k):
    return g.op(
        "ADD", g.op("MUL", fed(g, F32, m, n), fed(g, F32, n), NONE), fed(g, F32, m, n), NONE
    )


def expanded_broadcast(g, m, n, k):
    """Where rows are many and short, a row and a column are each copied out to a whole block."""
    m, n = m + 16, min(n + 1, 127)
    return g.op("MAXIMUM", fed(g, F32, m, 1), fed(g, F32, n))


CASES = [
    case("gemm_f32 pack_gemm_f32", pointwise),
    case("gemm_f32_thin pack_gemm_f32_thin", thin),
    case("gemm_f32_i8 pack_gemm_f32_i8", weight_only(S8_CHANNEL)),
    case("gemm_f32_f16 pack_gemm_f32_f16", weight_only(F16)),
    case("unpack_f32_i8 gemm_f32", weight_only(S8_CHANNEL)),
    case("unpack_f32_f16 gemm_f32", weight_only(F16)),
    case("gemm_i8 pack_gemm_i8", pointwise, "int8"),
    case("gemm_i8 pack_gemm_i8", pointwise, "uint8"),
    case("gemm_i8_bytes pack_gemm_i8_bytes", pointwise, "uint8"),
    case("gemm_i8_amx pack_gemm_i8_amx", for_amx(pointwise), "uint8"),
    case("gemm_i8_amx pack_gemv_i4 unpack_i4", for_amx(dense(4))),
    case("gemv_i8", dense()),
    case("gemv_i8_thin pack_gemv_i8_thin", thin_dense),
    case("gemv_i4 pack_gemv_i4", dense(4)),
    case("gemv_i2 pack_gemv_i2", dense(2)),
    case("unpack_i2 pack_gemv_i2 gemm_i8", dense(2)),
    case("gemm_i8_amx pack_gemv_i2 unpack_i2", for_amx(dense(2))),
    case("gemv_i8 pack_gemv_i8", dense()),
    case("unpack_i4 pack_gemv_i4 gemm_i8", dense(4)),
    case("quantize_rows gemm_i8 pack_gemm_i8", dense(code=F32)),
    case("quantize_rows gemv_i8", dense(code=F32)),
    *(
        case(
            "quantize_rows_blockwise pack_gemm_i4_blockwise gemm_i4_blockwise", dense(4, F32, size)
        )
        for size in (16, 32)
    ),
    case("pack_a_f32", padded),
    case("pack_a_i8", padded, "int8"),
    case("find_extremes pack_a_dynamic", dynamic_range),
    case("winograd_input winograd_output", winograd),
    case("pack_gemm_i16 winograd_input winograd_output", winograd, "int8"),
    case("depthwise pack_depthwise_f32", depthwise),
    case("depthwise pack_depthwise_i8", depthwise, "int8"),
    case("depthwise_pixel_i8", lone_pixel, "int8"),
    case("matmul_f32", op("BATCH_MATMUL", F32, "m3k mkn", False, False)),
    case("matmul_f32", op("BATCH_MATMUL", F32, "m5k mnk", False, True)),
    case("matmul_i8", op("BATCH_MATMUL", S8, "m1k mkn", False, False, out=of(S8, 0.3, 2)), units=1),
    case("matmul_i8", op("BATCH_MATMUL", S8, "m3k mnk", False, True, out=of(S8, 0.3, 2)), units=1),
    case("matmul_i32", op("BATCH_MATMUL", I32, "1mk 1kn", False, False)),
    case("split_bytes rescale_sums", int16_product, units=1),
    case("gates_f32 pack_gates_f32 lstm_cell_f32", lstm("float")),
    case("gates_dynamic pack_gates_i8 pack_a_gates_f32", lstm("dynamic")),
    case("gates_fixed pack_gates_i8 pack_a_gates_i8 lstm_cell_fixed", lstm("integer")),
    case("svdf_f32", svdf("float")),
    case("svdf_fixed", svdf("integer")),
    case("average_pool_f32", pool("AVERAGE_POOL_2D", F32)),
    case("average_pool_i8", pool("AVERAGE_POOL_2D", S8)),
    case("max_pool_f32", pool("MAX_POOL_2D", F32)),
    case("max_pool_i8", pool("MAX_POOL_2D", S8)),
    case("l2_pool_f32", pool("L2_POOL_2D", F32)),
    case("resize_bilinear_f32", op("RESIZE_BILINEAR", F32, "m23n", 5, 4)),
    case("resize_bilinear_i8", op("RESIZE_BILINEAR", S8, "m23n", 5, 4), units=1),
    case("copy_rows", op("RESHAPE", S8, "mn", [-1])),
    case("copy_strided fill_strided", for_each_size("PAD", "mn", [[1, 1], [2, 0]])),
    case("transpose_strided", transpose),
    case("gather", gather),
    case("scatter locate", scatter),
    case("search", search),
    case("reversed_prefixes", reversed_prefixes),
    case("non_zero", op("WHERE", BOOL8, "mn", out=[of(I64), of(I32)])),
    case("top_k_f32", top_k(F32)),
    case("top_k_integer", top_k(S8)),
    case("suppress", suppress),
    case("detect", detect),
    case("fourier_f32", fourier, atol=2e-5),
    case("reduce_f32", reduce("REDUCE_SUM", F32, [1], True)),
    case("reduce_i8", reduce("REDUCE_MAX", S8, [1], True)),
    case("reduce_i32", reduce("REDUCE_SUM", I32, [1], True)),
    case("reduce_i64", reduce("REDUCE_MIN", I64, [1], True)),
    case("reduce_bool", reduce("REDUCE_ANY", BOOL8, [1], True)),
    case("product_f32", reduce("REDUCE_PROD", F32, [1], True)),
    case("arg_reduce_f32", reduce("ARGMAX", F32, 1, out=of(I32))),
    case("arg_reduce_i8", reduce("ARGMIN", S8, 1, out=of(I32))),
    case("arg_reduce_i32", reduce("ARGMAX", I32, 1, out=of(I32))),
    case("cumulative_sum_f32", reduce("CUMSUM", F32, 1, False, False), atol=1e-4),
    case("cumulative_sum_i32", reduce("CUMSUM", I32, 1, True, False)),
    case("cumulative_sum_i64", reduce("CUMSUM", I64, 1, False, True)),
    case("window_sum_f32", op("LOCAL_RESPONSE_NORMALIZATION", F32, "11mn", 2, 2.0, 0.5, 0.75)),
    case("softmax_f32", op("SOFTMAX", F32, "mn", 3.0)),
    case("softmax_i16", op("SOFTMAX", S16, "mn", 1.0, out=of(S16, 2**-15))),
    case("attention_f32", attention(few=False, transposed=False)),
    case("attention_f32", attention(few=False, transposed=True)),
    case("attention_partial_f32 attention_merge_f32", attention(few=True, transposed=False)),
    case("attention_partial_f32 attention_merge_f32", attention(few=True, transposed=True)),
    case("layer_norm_f32", layer_norm),
    case("filter_gradient", trained_conv, atol=5e-5, backward=True),
    case("depthwise_filter_gradient", trained_depthwise, atol=1e-4, backward=True),
    case("max_pool_gradient map CLAMP_GRADIENT", pool("MAX_POOL_2D", F32), backward=True),
    case("map UNARY", op("TANH", F32, "mn")),
    case("map BINARY_F32", op("SUB", F32, "mn n", NONE)),
    case("map BINARY_I8", op("ADD", S8, "mn n", NONE), units=1),
    case("map BINARY_I16", op("ADD", S16, "mn n", NONE), units=1),
    case("map BINARY_INTEGER", op("SUB", I32, "mn n", NONE)),
    case("map TERNARY", multiply_add),
    case("map COPY", expanded_broadcast),
    case("map SELECT", select),
    case("map LUT", op("HARD_SWISH", S8, "mn")),
    case("map QUANTIZE", op("QUANTIZE", F32, "mn", out=of(S8))),
    case("map DEQUANTIZE", op("DEQUANTIZE", S16, "mn", out=of(F32))),
    case("map FLIP_SIGN_BITS", op("ADD", U8, "mn mn", NONE), units=1),
    case("map WIDEN_F16 NARROW_F16", op("NEG", F16, "mn")),
    case("map CAST", op("CAST", I32, "mn", out=of(F32))),
]
