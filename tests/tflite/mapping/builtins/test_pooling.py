import pytest

from tests.support.stored import QUANTIZED, check, table, tensor
from tests.support.tflite import given

_WINDOWS = (
    ((2, 9, 8, 19), (3, 2), (2, 1), "SAME", "NONE"),
    ((1, 8, 8, 8), (2, 2), (2, 2), "VALID", "RELU"),
    ((1, 7, 7, 70), (7, 7), (1, 1), "VALID", "RELU6"),
    ((1, 3, 4, 1), (5, 6), (1, 3), "SAME", "RELU_N1_TO_1"),
)


def check_pool(name, dtype, form):
    shape, window, strides, padding, activation = form
    check(
        name,
        [tensor(shape, dtype)],
        dtype,
        filter_height=window[0],
        filter_width=window[1],
        stride_h=strides[0],
        stride_w=strides[1],
        padding=padding,
        fused_activation_function=activation,
    )


@pytest.mark.parametrize("name", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
@pytest.mark.parametrize("dtype", ["float32", *QUANTIZED.split()])
@pytest.mark.parametrize("form", _WINDOWS)
def test_pooling_equals_the_reference_kernels(name, dtype, form):
    check_pool(name, dtype, form)


@table("float32", *_WINDOWS)
def test_l2_pooling(dtype, form):
    check_pool("L2_POOL_2D", dtype, form)


_CENTRES = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
_SIZES = [((2, 5, 7, 3), [43, 31]), ((1, 9, 8, 2), [4, 1]), ((1, 3, 3, 1), given([5, 3]))]


@table(f"float32 {QUANTIZED}", *_SIZES)
@pytest.mark.parametrize("centres", _CENTRES)
def test_resize(dtype, form, centres):
    shape, size = form
    check("RESIZE_BILINEAR", [tensor(shape, dtype), size], dtype, steps=1, **centres)
    check("RESIZE_NEAREST_NEIGHBOR", [tensor(shape, dtype), size], dtype, **centres)


@pytest.mark.parametrize("dtype", QUANTIZED.split())
def test_doubling_rounds_ties_as_the_reference_kernels_do(dtype):
    check("RESIZE_BILINEAR", [tensor((1, 4, 5, 9), dtype), [8, 10]], dtype, half_pixel_centers=True)


def test_nearest_neighbour_with_both_flags():
    inputs = [tensor((1, 4, 5, 2)), [7, 3]]
    check("RESIZE_NEAREST_NEIGHBOR", inputs, "float32", align_corners=True, half_pixel_centers=True)
