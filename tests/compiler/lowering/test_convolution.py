import numpy as np
import pytest

from nnapi_shim.graph import OperandError
from nnapi_shim.ops.schema.slots import F16, F32, I32, I64, S8_CHANNEL, S8_SYMM, S16, U8
from tests.support.graphs import GraphBuilder, omitted, tensor_type

SAME, VALID = 1, 2
CONVOLUTIONS = {
    # name: the filter's shape, its channel axis, and the parameters
    "CONV_2D": ((6, 3, 2, 6), 0, (SAME, 2, 1, 1, False)),
    "DEPTHWISE_CONV_2D": ((1, 3, 3, 6), 3, (SAME, 1, 2, 1, 0, False)),
    "TRANSPOSE_CONV_2D": ((6, 3, 3, 6), 0, ([2, 13, 9, 6], SAME, 2, 2, 0, False)),
    "FULLY_CONNECTED": ((6, 30), 0, (3,)),
}


def int8_filter(g, name):
    shape, axis, parameters = CONVOLUTIONS[name]
    weights = g.constant(S8_CHANNEL, shape, channels=(axis, g.rng.uniform(0.002, 0.008, 6)))
    return weights, parameters


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_dynamic_range(name):
    g = GraphBuilder()
    weights, parameters = int8_filter(g, name)
    g.check(
        g.op(name, g.input(F32, (2, 7, 5, 6)), weights, omitted(F32), *parameters, extended=True)
    )


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_int16_activations(name):
    g = GraphBuilder()
    weights, parameters = int8_filter(g, name)
    tensors = (
        g.input(S16, (2, 7, 5, 6), 2**-15),
        weights,
        g.constant(I64, (6,), value=np.arange(6) << 20),
    )
    out = tensor_type(S16, None, 2**-12)
    g.check(g.op(name, *tensors, *parameters, out=out, extended=True), steps=1)


@pytest.mark.parametrize("rows", [1, 13])
def test_dynamic_range_dense_and_matmul(rows):
    g = GraphBuilder()
    x, weights = g.input(F32, (rows, 37)), g.constant(S8_SYMM, (19, 37), 0.004)
    dense = g.op("FULLY_CONNECTED", x, weights, g.constant(F32, (19,)), 1, extended=True)
    g.check(dense, g.op("BATCH_MATMUL", x, weights, False, True, extended=True))


def test_float16_nchw_with_weights_given_at_run_time():
    g = GraphBuilder()
    tensors = g.input(F16, (2, 4, 6, 5)), g.input(F16, (6, 2, 3, 2)), g.input(F16, (6,))
    g.check(g.op("GROUPED_CONV_2D", *tensors, SAME, 1, 2, 2, 0, True))


def test_uint8_with_asymmetric_weights_is_exact():
    g = GraphBuilder()
    x, weights = g.input(U8, (1, 6, 6, 5), 0.5, 100), g.constant(U8, (7, 3, 3, 5), 0.25, 140)
    out = tensor_type(U8, None, 70.0, 120)
    g.check(g.op("CONV_2D", x, weights, g.constant(I32, (7,), 0.125), SAME, 1, 1, 0, out=out))


@pytest.mark.parametrize(
    ("a", "b"), [((2, 3, 4, 5), (5, 6)), ((4, 5), (3, 5, 6)), ((2, 1, 4, 5), (3, 5, 6))]
)
def test_matmul_broadcasts_its_batches(a, b):
    g = GraphBuilder()
    x, y = g.input(F32, a), g.input(F32, b)
    (result,) = g.check(g.op("BATCH_MATMUL", x, y, False, False, extended=True))
    np.testing.assert_allclose(result, g.feeds[x].array @ g.feeds[y].array, atol=1e-6)


@pytest.mark.parametrize("padding", [SAME, VALID])
@pytest.mark.parametrize(("strides", "dilations"), [((1, 1, 1), (2, 1, 2)), ((3, 2, 1), (1, 2, 1))])
def test_a_transposed_3d_convolution_is_the_adjoint_of_the_forward_one(padding, strides, dilations):
    g = GraphBuilder()
    x, weights = g.input(F32, (2, 7, 8, 6, 3)), g.constant(F32, (2, 3, 2, 3, 5))
    parameters = (padding, *strides, *dilations, 0)
    (forward,) = g.check(g.op("CONV_3D", x, weights, omitted(F32), *parameters))
    y = g.input(F32, forward.shape)
    (back,) = g.check(g.op("CONV_3D_TRANSPOSE", y, weights, omitted(F32), x.shape, *parameters))
    assert np.vdot(forward, g.feeds[y].array) == pytest.approx(
        np.vdot(back, g.feeds[x].array), abs=1e-3
    )


def test_in_the_extended_form_an_image_smaller_than_the_window_gives_an_empty_one():
    g = GraphBuilder()
    tensors = g.input(F32, (1, 2, 9, 3)), g.constant(F32, (4, 5, 1, 3)), g.constant(F32, (4,))
    (result,) = g.check(g.op("CONV_2D", *tensors, VALID, 1, 1, 0, extended=True))
    assert result.shape == (1, 0, 9, 4)


@pytest.mark.parametrize("far", [50, 2**31 - 1])
@pytest.mark.parametrize(("name", "multiplier"), [("CONV_2D", ()), ("DEPTHWISE_CONV_2D", (1,))])
def test_padding_that_is_strided_through_is_never_stored(name, multiplier, far):
    g = GraphBuilder()
    x = g.input(U8, (1, 3, 3, 1), 1.0, 10, value=np.arange(11, 20))
    tensors = (
        x,
        g.constant(U8, (1, 2, 2, 1), 1.0, value=[1] * 4),
        g.constant(I32, (1,), 1.0, value=3),
    )
    y = g.op(name, *tensors, *[far] * 6, *multiplier, 0, out=tensor_type(U8, None, 1.0))
    assert g.check(y)[0].squeeze().tolist() == [[3, 3, 3], [3, 15, 3], [3, 3, 3]]


@pytest.mark.parametrize(("stride", "before", "after"), [(700, 1, 0), (2**31 - 1, 2**31 - 3, 1)])
def test_a_transposed_stride_may_be_far_above_its_filter(stride, before, after):
    g = GraphBuilder()
    x = g.input(F32, (1, 2, 2, 1), value=[1, 2, 3, 4])
    tensors = x, g.constant(F32, (1, 2, 2, 1), value=[10, 20, 30, 40]), np.float32([0.5])
    y = g.op("TRANSPOSE_CONV_2D", *tensors, before, after, before, after, stride, stride, 0, False)
    image = g.check(y)[0].squeeze()
    assert image.shape == (stride + 2 - before - after,) * 2
    last = stride - before
    assert (image[last, last], image[1, 1]) == (40.5, 0.5)


def test_a_volume_refuses_a_dilation_whose_padding_would_fill_memory():
    g = GraphBuilder()
    tensors = g.input(F32, (1, 2, 2, 2, 1)), g.constant(F32, (2, 1, 1, 1, 1)), omitted(F32)
    with pytest.raises(OperandError, match=r"CONV_3D .*: dilation_depth .* is over 64"):
        g.run(g.op("CONV_3D", *tensors, SAME, 1, 1, 1, 2**30, 1, 1, 0))
