"""The convolution and dense builtins, in the forms that converters emit."""

import struct

import numpy as np
import pytest

from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, open_plain, run
from nnapi_shim.toolkit.writer import TensorSpec, write_model
from tests.support.dynamic_range import check_dynamic_range
from tests.support.tflite import (
    GraphWriter,
    assert_close,
    at_any_speed,
    check_declined,
    check_model,
    check_op,
    constant,
    given,
    one_op,
    preview,
    result,
    tensor,
    weights,
)

FLOAT = ["float32"]
QUANTIZED = ["uint8", "int8", "int8-per-channel", "int4"]
INT16 = ["int16"]
DYNAMIC_RANGE = ["dynamic", "dynamic-per-channel", "dynamic-int4"]
EVERY_FORM = FLOAT + QUANTIZED + INT16 + DYNAMIC_RANGE


def operands(form, input_shape, filter_shape, axis=0, has_bias=True):
    """The input, filter, bias and output of a product, scaled so that few results saturate."""
    channels = filter_shape[axis]
    depth = np.prod(filter_shape) / channels
    is_per_channel = form.endswith(("per-channel", "int4", "int16"))
    is_int4 = form.endswith("int4")
    unit = (1 / 7 if is_int4 else 1 / 127) / np.sqrt(depth)
    scales = unit * (np.linspace(0.5, 1, channels) if is_per_channel else 1)
    stored = "int4" if is_int4 else form if form in ("float32", "uint8") else "int8"
    quantization = {"scale": scales, "zero_point": 121 * (form == "uint8"), "axis": axis}
    taps = weights(filter_shape, stored, **({} if form == "float32" else quantization))

    if form in FLOAT + DYNAMIC_RANGE:
        x, bias, y = tensor(input_shape), weights([channels]), result()
    else:
        dtype = form if form in ("uint8", "int16") else "int8"
        step, zero = {"uint8": (1 / 64, 130), "int8": (1 / 64, -5), "int16": (1 / 2**14, 0)}[dtype]
        x = tensor(input_shape, dtype, scale=step, zero_point=zero)
        bias_type = "int64" if form == "int16" else "int32"
        bias = weights([channels], bias_type, -2000, 2000, scale=step * scales)
        y = result(dtype, scale=1.3 * step, zero_point=zero and zero - 9)
    return [x, taps, bias if has_bias else None], y


def check_form(form, name, inputs, output, **options):
    check = check_dynamic_range if form in DYNAMIC_RANGE else check_model
    check(one_op(name, inputs, output, **options))


def window(padding="SAME", stride=(1, 1), dilation=None, activation="NONE"):
    options = {"padding": padding, "stride_h": stride[0], "stride_w": stride[1]}
    if dilation:
        options |= {"dilation_h_factor": dilation[0], "dilation_w_factor": dilation[1]}
    return options | {"fused_activation_function": activation}


WINDOWS = {
    "same": window(activation="RELU6"),
    "strided": window("VALID", (2, 3), activation="RELU_N1_TO_1"),
    "dilated": window("SAME", (2, 1), dilation=(2, 3), activation="RELU"),
}


@pytest.mark.parametrize("form", EVERY_FORM)
@pytest.mark.parametrize("options", WINDOWS)
def test_conv_2d(form, options):
    check_form(form, "CONV_2D", *operands(form, (2, 9, 11, 6), (10, 3, 2, 6)), **WINDOWS[options])


@pytest.mark.parametrize("form", ["float32", "uint8", "int8-per-channel"])
@pytest.mark.parametrize("options", ["strided", "dilated"])
def test_grouped_conv_2d(form, options):
    check_form(form, "CONV_2D", *operands(form, (1, 9, 8, 6), (9, 3, 3, 2)), **WINDOWS[options])


@pytest.mark.parametrize("form", [*FLOAT, *QUANTIZED, *INT16, "dynamic-per-channel"])
@pytest.mark.parametrize(("options", "multiplier"), [("same", 1), ("strided", 3), ("dilated", 1)])
def test_depthwise_conv_2d(form, options, multiplier):
    tensors = operands(form, (2, 9, 11, 6), (1, 3, 3, 6 * multiplier), axis=3)
    check_form(form, "DEPTHWISE_CONV_2D", *tensors, **WINDOWS[options])


@pytest.mark.parametrize("form", ["float32", "int8-per-channel"])
def test_depthwise_conv_2d_without_bias(form):
    inputs, output = operands(form, (1, 5, 5, 4), (1, 3, 3, 4), axis=3)
    check_op("DEPTHWISE_CONV_2D", inputs[:2], output, **window())


@pytest.mark.parametrize(
    "form", ["float32", "uint8", "int8-per-channel", "int16", *DYNAMIC_RANGE[:2]]
)
@pytest.mark.parametrize(
    ("padding", "stride", "size", "has_bias"),
    [
        ("SAME", (2, 2), (10, 8), True),
        ("SAME", (2, 2), (9, 7), False),
        ("VALID", (2, 3), (11, 12), True),
        ("VALID", (2, 3), (12, 14), False),
    ],
)
def test_transpose_conv(form, padding, stride, size, has_bias):
    (x, taps, bias), y = operands(form, (2, 5, 4, 6), (7, 3, 3, 6))
    inputs = [constant([2, *size, 7]), taps, x, *[bias] * has_bias]
    check_form(form, "TRANSPOSE_CONV", inputs, y, **window(padding, stride, activation="RELU"))


@pytest.mark.parametrize("form", ["float32", "uint8", "int8-per-channel", "dynamic-per-channel"])
@pytest.mark.parametrize(
    ("padding", "stride", "size"),
    [
        ("SAME", (2, 3), (10, 12)),
        ("SAME", (2, 3), (9, 10)),
        ("VALID", (2, 3), (11, 12)),
        ("VALID", (2, 4), (12, 18)),
    ],
)
def test_transpose_conv_follows_a_resized_image_as_with_xnnpack(form, padding, stride, size):
    (x, taps, bias), y = operands(form, (1, 5, 4, 6), (7, 3, 3, 6))
    y.shape = (1, *size, 7)
    check = {"kernels": Kernels.DEFAULT, "shapes": [[(1, 9, 7, 6)], [(3, 2, 1, 6)]], "runs": 1}
    check["tolerance"] = 0.02 if form in DYNAMIC_RANGE else 1e-5  # Activations have 8 bits.
    inputs = [constant(y.shape), taps, x, bias]
    check_op("TRANSPOSE_CONV", inputs, y, check=check, **window(padding, stride))


@pytest.mark.parametrize(
    ("form", "span", "source"),
    [("int16", 3, constant), ("float32", 1, constant), ("float32", 3, given)],
)
@at_any_speed()
def test_transpose_conv_that_xnnpack_leaves_refuses_a_resize_as_the_builtin_does(
    form, span, source
):
    (x, taps, _), y = operands(form, (1, 5, 4, 6), (7, span, span, 6))
    y.shape = (1, 10, 8, 7)
    graph = one_op("TRANSPOSE_CONV", [source(y.shape), taps, x], y, **window("SAME", (2, 2)))
    feed = [np.int32(y.shape), np.ones((1, 6, 4, 6), x.dtype)][-len(graph.inputs) :]
    content = write_model(graph)
    with pytest.raises(RuntimeError):
        run(open_plain(content, Kernels.DEFAULT), feed)
    with pytest.raises(RuntimeError, match="not a shape whose convolution"):
        run(open_delegated(content)[0], feed)


def test_transpose_conv_whose_file_has_sizes_that_do_not_fit_is_declined():
    (x, taps, _), y = operands("float32", (1, 5, 4, 6), (7, 3, 3, 6))
    y.shape = (1, 14, 8, 7)
    graph = one_op("TRANSPOSE_CONV", [constant(y.shape), taps, x], y, **window("SAME", (2, 2)))
    [report] = preview(write_model(graph), {})
    assert "does not fit its input" in report.declined[0].reason


def test_transpose_conv_to_a_shape_given_at_run_time():
    (x, taps, _), y = operands("float32", (1, 5, 4, 6), (7, 3, 3, 6))
    check_op("TRANSPOSE_CONV", [given([1, 10, 8, 7]), taps, x], y, **window("SAME", (2, 2)))


@pytest.mark.parametrize("form", EVERY_FORM)
@pytest.mark.parametrize(
    ("shape", "keep", "has_bias"),
    [((3, 20), False, True), ((2, 4, 10), False, False), ((2, 1, 3, 2, 20), True, True)],
)
def test_fully_connected(form, shape, keep, has_bias):
    tensors = operands(form, shape, (13, 20), has_bias=has_bias)
    check_form(
        form, "FULLY_CONNECTED", *tensors, keep_num_dims=keep, fused_activation_function="RELU"
    )


@pytest.mark.parametrize("keep", [False, True])
def test_fully_connected_on_a_vector(keep):
    check_op("FULLY_CONNECTED", *operands("float32", (20,), (13, 20)), keep_num_dims=keep)


@pytest.mark.parametrize("form", DYNAMIC_RANGE)
def test_fully_connected_that_asks_for_asymmetric_inputs(form):
    tensors = operands(form, (3, 20), (13, 20))
    check_form(form, "FULLY_CONNECTED", *tensors, asymmetric_quantize_inputs=True)


def test_a_bias_of_another_rank():
    check_op("FULLY_CONNECTED", [tensor((3, 7)), weights((5, 7)), weights((1, 5))], result())


@pytest.mark.parametrize("has_bias", [False, True])
def test_weights_given_at_run_time(has_bias):
    bias = tensor([5]) if has_bias else None
    check_op("FULLY_CONNECTED", [tensor((3, 7)), tensor((5, 7)), bias], result())


@pytest.mark.parametrize("dtype", ["float32", "int8", "int16"])
@pytest.mark.parametrize(
    ("a", "b", "adj_x", "adj_y"),
    [
        ((3, 5), (5, 4), False, False),
        ((2, 5, 3), (2, 4, 5), True, True),
        ((2, 1, 3, 5), (4, 6, 5), False, True),
        ((2, 1, 2, 5, 3), (5, 6), True, False),
    ],
)
def test_batch_matmul(dtype, a, b, adj_x, adj_y):
    quantization = {
        "float32": [{}] * 3,
        "int8": [{"scale": 0.02, "zero_point": z} for z in (3, -7)] + [{"scale": 0.1}],
        "int16": [{"scale": 1e-4}, {"scale": 1e-4}, {"scale": 1e-3}],
    }[dtype]
    inputs = [tensor(a, dtype, **quantization[0]), tensor(b, dtype, **quantization[1])]
    check_op("BATCH_MATMUL", inputs, result(dtype, **quantization[2]), adj_x=adj_x, adj_y=adj_y)


def volume_window(padding):
    options = window(padding, (1, 2), dilation=(2, 1), activation="RELU")
    return options | {"stride_d": 3, "dilation_d_factor": 1}


@pytest.mark.parametrize(("padding", "has_bias"), [("SAME", True), ("VALID", False)])
def test_conv_3d(padding, has_bias):
    inputs = [tensor((2, 7, 6, 5, 3)), weights((3, 2, 2, 3, 4)), *[weights([4])] * has_bias]
    check_op("CONV_3D", inputs, result(), **volume_window(padding))


@pytest.mark.parametrize(
    ("padding", "size", "has_bias"), [("SAME", (9, 4, 4), True), ("VALID", (9, 6, 4), False)]
)
def test_conv_3d_transpose(padding, size, has_bias):
    inputs = [constant([2, *size, 4]), weights((3, 2, 2, 4, 3)), tensor((2, 3, 4, 2, 3))]
    inputs += [weights([4])] * has_bias
    check_op("CONV_3D_TRANSPOSE", inputs, result(), **volume_window(padding))


@pytest.mark.parametrize(
    ("padding", "span", "size"), [(1, 2, 8), (1, 4, 8), (1, 3, 8), (1, 3, 7), (2, 3, 9), (2, 3, 10)]
)
def test_convolution_2d_transpose_bias(padding, span, size):
    """The hosts have no kernel for it, but LiteRT's XNNPACK has."""
    inputs = [tensor((1, 4, 4, 3)), weights((5, span, span, 3)), weights([5])]
    output, options = TensorSpec((1, size, size, 5)), struct.pack("3i", padding, 2, 2)
    check = {"kernels": Kernels.DEFAULT, "shapes": [[(2, 7, 3, 3)], [(1, 2, 9, 3)]]}
    check_op("Convolution2DTransposeBias", inputs, output, custom_options=options, check=check)


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize("shape", [(8, 5), (2, 8, 5)])
def test_batch_matmul_with_dynamic_range(asymmetric, shape):
    inputs = [tensor((2, 3, 8)), weights(shape, "int8", scale=0.01)]
    check_form("dynamic", "BATCH_MATMUL", inputs, result(), asymmetric_quantize_inputs=asymmetric)


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize(("shape", "axis"), [((8, 3), 1), ((1, 8, 3), 2), ((3, 8), 0)])
def test_batch_matmul_with_a_scale_for_each_column(asymmetric, shape, axis):
    inputs = [tensor((2, 5, 8)), weights(shape, "int8", scale=[0.01, 0.03, 0.002], axis=axis)]
    options = {"adj_y": axis == 0, "asymmetric_quantize_inputs": asymmetric}
    check_form("dynamic", "BATCH_MATMUL", inputs, result(), **options)


@pytest.mark.parametrize(("shape", "axis"), [((8, 3), 1), ((1, 8, 3), 2), ((3, 8), 0)])
def test_batch_matmul_of_int16_with_a_scale_for_each_column(shape, axis):
    """The host's kernel knows only one scale."""
    scales = np.array([0.01, 0.03, 0.002], np.float32)
    x, taps = (
        tensor((2, 5, 8), "int16", scale=1e-4),
        weights(shape, "int8", scale=scales, axis=axis),
    )
    matrix = (taps.value.T if axis == 0 else taps.value.reshape(8, 3)) * scales.astype(float)

    def expected(x):
        return [np.rint(x * 1e-4 @ matrix / 4e-3).astype(np.int16)]

    output, check = result("int16", scale=4e-3), {"expected": expected}
    check_op("BATCH_MATMUL", [x, taps], output, adj_y=axis == 0, check=check)


@pytest.mark.parametrize("form", ["int8-per-channel", "int16", "dynamic-per-channel"])
def test_a_pruned_channel_with_a_scale_of_0(form):
    inputs, output = operands(form, (1, 4, 4, 2), (3, 3, 3, 2))
    for spec in inputs[1:]:
        if spec.scale is not None:
            spec.scale = spec.scale * np.array([1, 0, 1])
    check_form(form, "CONV_2D", inputs, output, **window())


def test_old_dynamic_range_weights_are_int8_filed_as_uint8():
    taps = weights((5, 8), "uint8", 129, 255, scale=0.01)
    check_form("dynamic", "FULLY_CONNECTED", [tensor((3, 8)), taps, None], result())


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int4"])
@pytest.mark.parametrize(
    "name",
    [
        *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"),
        *("FULLY_CONNECTED", "BATCH_MATMUL", "EMBEDDING_LOOKUP"),
    ],
)
def test_dynamic_range_weights_with_a_zero_point_stay_with_the_host(name, dtype):
    """It ignores the zero point in some of these, and refuses the others."""
    is_image = "CONV" in name
    shape = (4, 1, 1, 4) if is_image else (4, 4)
    x, y = tensor(shape), TensorSpec(shape)
    taps = weights((1, 1, 1, 4) if "DEPTHWISE" in name else shape, dtype, scale=0.5, zero_point=3)
    inputs = {
        "TRANSPOSE_CONV": [constant(shape), taps, x],
        "BATCH_MATMUL": [x, taps],
        "EMBEDDING_LOOKUP": [given([0, 1, 2, 3]), taps],
    }.get(name, [x, taps, weights([4])])
    [report] = preview(write_model(one_op(name, inputs, y, **(window() if is_image else {}))), {})
    [node] = report.declined
    assert "zero point" in node.reason or "not symmetric" in node.reason


def test_a_fused_tanh_stays_with_the_host():
    tensors = operands("float32", (1, 4, 4, 2), (3, 1, 1, 2))
    check_declined(one_op("CONV_2D", *tensors, **window(activation="TANH")), "fused TANH")


def test_dynamic_range_of_pixels_that_lie_on_ties():
    """Scaled to -1..1 they all do."""
    pixels = np.float32(np.random.default_rng(0).permuted(np.tile(np.arange(256), (40, 1)), axis=1))
    inputs = [given(pixels / 127.5 - 1), weights((64, 256), "int8", scale=0.01), None]
    check_form("dynamic", "FULLY_CONNECTED", inputs, result())


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_a_product_over_no_elements_is_zero(dtype):
    quantization = {"scale": 0.5, "zero_point": 3} if dtype == "int8" else {}
    inputs = [tensor((2, 2), dtype, **quantization) for _ in range(2)]
    zeros = np.full((3, 4), quantization.get("zero_point", 0), dtype)
    graph = one_op("BATCH_MATMUL", inputs, TensorSpec((2, 2), dtype, **quantization), adj_x=True)
    interpreter, [report] = open_delegated(write_model(graph))
    assert not report.declined
    assert_close(run(interpreter, [zeros[:0, :3], zeros[:0]])[0], zeros)


def test_a_dense_layer_whose_computed_weights_have_no_rows():
    inputs = [tensor((2, 3)), tensor((4, 3)), None]
    check_op("FULLY_CONNECTED", inputs, result(), check={"shapes": [[(2, 3), (0, 3)]]})


def test_a_long_stride_is_left_to_the_host_even_if_the_shape_depends_on_data():
    graph = GraphWriter([tensor([140]), given([1, 1, 1, 140, 1])])
    volume = graph.add("RESHAPE", graph.inputs, result())
    steps = {"stride_d": 1, "stride_h": 1, "stride_w": 65, "padding": "VALID"}
    y = graph.add("CONV_3D", [volume, weights((1, 1, 2, 1, 3))], result(), **steps)
    check_model(graph.returning(y), declined=["CONV_3D"])


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize("form", ["int4", "dynamic-int4"])
def test_int4_weights_reach_the_kernels_as_stored(form, rows, monkeypatch):
    packers, prepare = set(), Emitter.prepare

    def noting(emit, kernel, *arguments):
        packers.add(kernel)
        return prepare(emit, kernel, *arguments)

    monkeypatch.setattr(Emitter, "prepare", noting)
    check_form(form, "FULLY_CONNECTED", *operands(form, (rows, 130), (70, 130)))
    assert packers == {"pack_gemv_i4"}
