"""Builtins that hold a shape as a constant or an option, on an input of another shape.

Where stock LiteRT runs, we give its answer. Elsewhere we give its builtin kernels', or refuse.
"""

import numpy as np
import pytest

from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, open_plain, run
from nnapi_shim.toolkit.writer import TensorSpec, write_model
from tests.support.tflite import (
    GraphWriter,
    assert_close,
    check_model,
    constant,
    draw,
    one_op,
    tensor,
    weights,
)

X = object()  # Stands for the input, whose shape in the file is SHAPE.
SHAPE = (1, 6, 6, 4)
RESIZED = [(1, 12, 8, 4), (1, 4, 3, 4), (1, 4, 9, 4), (3, 6, 6, 4), (1, 6, 6, 2)]
PADDINGS = [[0, 0], [5, 2], [0, 1], [0, 0]]
ONES = [1, 1, 1, 1]


def strides(step, padding="VALID"):
    return {"padding": padding, "stride_w": step, "stride_h": step}


def whole(step, padding="VALID"):
    return strides(step, padding) | {"filter_width": 6, "filter_height": 6}


FORMS = [
    ("AVERAGE_POOL_2D", [X], whole(1) | {"fused_activation_function": "RELU"}),
    ("AVERAGE_POOL_2D", [X], whole(6)),
    ("AVERAGE_POOL_2D", [X], whole(6, "SAME")),
    ("BATCH_TO_SPACE_ND", [X, [1, 1], [[3, 2], [0, 0]]], {}),
    ("BROADCAST_TO", [X, [2, 6, 6, 4]], {}),
    ("CONCATENATION", [X, weights((1, 1, 6, 4))], {"axis": 1}),
    ("DEPTH_TO_SPACE", [X], {"block_size": 2}),
    ("DYNAMIC_UPDATE_SLICE", [X, weights((1, 5, 2, 4)), [0, 1, 4, 0]], {}),
    ("FULLY_CONNECTED", [X, weights((3, 144)), None], {}),
    ("GATHER", [X, [5, 0]], {"axis": 1}),
    ("L2_POOL_2D", [X], whole(6)),
    ("MATRIX_DIAG", [X], {}),
    ("MAX_POOL_2D", [X], whole(1)),
    ("MAX_POOL_2D", [X], whole(6)),
    ("MEAN", [X, [1, 2]], {}),
    ("MEAN", [X, [1, 2]], {"keep_dims": True}),
    ("MIRROR_PAD", [X, PADDINGS], {"mode": "REFLECT"}),
    ("PAD", [X, PADDINGS], {}),
    ("PRELU", [X, weights((6, 6, 4))], {}),
    ("RESHAPE", [X, [1, 144]], {}),
    ("RESHAPE", [X, [1, -1, 4]], {}),
    ("RESHAPE", [X], {"new_shape": [-1, 36, 4]}),
    ("RESIZE_BILINEAR", [X, [6, 6]], {"half_pixel_centers": True}),
    ("RESIZE_BILINEAR", [X, [12, 12]], {"align_corners": True}),
    ("RESIZE_NEAREST_NEIGHBOR", [X, [12, 12]], {}),
    ("REVERSE_SEQUENCE", [X, [5]], {"seq_dim": 1, "batch_dim": 0}),
    ("RFFT2D", [X, [8, 4]], {}),
    ("SCATTER_ND", [[[1]], X, [3, 6, 6, 4]], {}),
    ("SLICE", [X, [0, 1, 1, 0], [1, 4, 5, 4]], {}),
    ("SLICE", [X, [0, 0, 0, 0], [1, 6, 6, 4]], {}),
    ("SLICE", [X, [0, 5, 0, 0], [-1, -1, 2, 4]], {}),
    ("SPACE_TO_BATCH_ND", [X, [2, 2], [[1, 1], [0, 0]]], {}),
    ("SPACE_TO_DEPTH", [X], {"block_size": 2}),
    ("SPLIT", [1, X], {"num_splits": 2}),
    ("SPLIT_V", [X, [2, 4], 1], {"num_splits": 2}),
    ("SPLIT_V", [X, [5, -1], 1], {"num_splits": 2}),
    ("SQUEEZE", [X], {"squeeze_dims": [0]}),
    ("SQUEEZE", [X], {}),
    ("STRIDED_SLICE", [X, [0, -5, 1, 0], [1, 6, 6, 4], ONES], {}),
    ("STRIDED_SLICE", [X, [0, 1, 1, 0], [0, -1, 0, 0], ONES], {"begin_mask": 9, "end_mask": 13}),
    ("STRIDED_SLICE", [X, [0, -6, 0, 0], [1, -5, 6, 4], ONES], {"shrink_axis_mask": 2}),
    ("STRIDED_SLICE", [X, [0, 1, 1, 0], [1, 4, 5, 4], ONES], {"offset": True}),
    ("TILE", [X, [1, 2, 1, 2]], {}),
    ("TRANSPOSE_CONV", [[1, 11, 12, 3], weights((3, 3, 3, 4)), X], strides(2, "SAME")),
    ("TRANSPOSE_CONV", [[1, 12, 12, 3], weights((3, 1, 1, 4)), X], strides(2, "SAME")),
    ("UNPACK", [X], {"num": 6, "axis": 1}),
    ("UNSORTED_SEGMENT_SUM", [X, [0], 1], {}),
]


def outputs_or_none(interpreter, feed):
    try:
        return run(interpreter, feed)
    except RuntimeError:
        return None


def check_resized(graph, shapes):
    content, rng = write_model(graph), np.random.default_rng(0)
    interpreter, [report] = open_delegated(content)
    assert not report.declined
    for shape in shapes:
        feed = [draw(rng, shape, "float32")]
        ours = outputs_or_none(interpreter, feed)
        wanted = outputs_or_none(open_plain(content, Kernels.DEFAULT), feed)
        if wanted is None and ours is not None:
            wanted = outputs_or_none(open_plain(content, Kernels.BUILTIN), feed)
        assert (ours is None) == (wanted is None), shape
        for actual, desired in zip(ours or (), wanted or (), strict=True):
            assert_close(actual, desired, where=str(shape))


def with_shapes_found(name, inputs, options, shape):
    def operand(item):
        if item is X:
            return tensor(shape)
        return constant(item) if isinstance(item, int | list) else item

    count = options.get("num_splits", options.get("num", 1))
    results = [TensorSpec((), "complex64" if name == "RFFT2D" else "float32") for _ in range(count)]
    graph = one_op(name, [*map(operand, inputs)], results, **options)
    found = run(open_plain(write_model(graph), Kernels.BUILTIN), [np.ones(shape, np.float32)])
    for spec, value in zip(results, found, strict=True):
        spec.shape = value.shape
    return graph


@pytest.mark.parametrize(("name", "inputs", "options"), FORMS, ids=[form[0] for form in FORMS])
def test_an_image(name, inputs, options):
    check_resized(with_shapes_found(name, inputs, options, SHAPE), RESIZED)


def test_a_volume():
    inputs = [[1, 4, 4, 4, 3], weights((2, 2, 2, 3, 4)), X]
    options = strides(2, "SAME") | {"stride_d": 2}
    graph = with_shapes_found("CONV_3D_TRANSPOSE", inputs, options, (1, 2, 2, 2, 4))
    check_resized(graph, [(1, 3, 2, 2, 4), (1, 2, 1, 2, 4), (2, 2, 2, 2, 4), (1, 2, 2, 2, 4)])


def test_a_filled_tensor_beside_an_image():
    graph = GraphWriter([tensor(SHAPE)])
    filled = graph.add("FILL", [constant(SHAPE), constant(2.0)], TensorSpec(SHAPE))
    product = graph.add("MUL", [*graph.inputs, filled], TensorSpec(SHAPE))
    check_resized(graph.returning(product), RESIZED)


@pytest.mark.parametrize("device", ["shim-cpu", "nnapi-reference"])
@pytest.mark.parametrize(
    ("name", "dtype"),
    [("AVERAGE_POOL_2D", "float32"), ("MAX_POOL_2D", "int8"), ("MAX_POOL_2D", "uint8")],
)
def test_a_window_that_has_outgrown_the_image(device, name, dtype):
    steps = {} if dtype == "float32" else {"scale": 0.1, "zero_point": 99}
    output = TensorSpec((1, 1, 1, 4), dtype, **steps)
    graph = one_op(name, [tensor(SHAPE, dtype, **steps)], output, **whole(1))
    settings = {"kernels": Kernels.DEFAULT, "on_reference": True, "accelerator_name": device}
    check_model(graph, shapes=[[(2, 2, 7, 4)]], steps=0, **settings)
