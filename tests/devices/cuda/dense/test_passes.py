"""What goes into one launch of `dense.cu`, and which bytes it is given."""

import numpy as np
import pytest

from nnapi_shim._enums import Space
from nnapi_shim.ops.schema.slots import F16
from tests.support import cuda
from tests.support.cuda.weights import NO_BIAS, Layers
from tests.support.filters import F32, NONE


def constants(g, *outputs, **settings):
    """The keys of those that the launches read, and their sizes."""
    refs = (ref for each in cuda.program(g, *outputs, **settings).launches for ref in each.args)
    buffers = (ref.buffer for ref in refs if ref and ref.buffer.space == Space.CONSTANT)
    return {buffer.data.data_key: buffer.size for buffer in buffers}


def test_a_gated_block_is_two_launches():
    g = Layers()
    x = g.input(F32, (1, 96))
    normed = g.norm(x, g.constant(F32, (96,)))
    gate, up = (g.dense(normed, g.weights("int4 32", 64, 96)) for _ in range(2))
    gated = g.op("MUL", g.op("MUL", gate, g.op("LOGISTIC", gate), NONE), up, NONE)
    y = g.op("ADD", g.dense(gated, g.weights("int4 32", 96, 64)), x, NONE)
    assert cuda.launches(g, y) == ["dense", "dense"]
    cuda.check(g, y)


def test_siblings_of_any_widths_share_a_launch_and_a_layer_norm():
    g = Layers()
    x = g.input(F32, (11, 88), value=g.rng.normal(2, 3, (11, 88)))
    normed = g.norm(x, g.constant(F32, (88,)), g.constant(F32, (88,)))
    ys = [
        g.dense(
            normed,
            g.weights("int8 channel", n, 88),
            bias=g.constant(F32, (n,)) if n % 2 else NO_BIAS,
        )
        for n in (70, 17, 33)
    ]
    y = g.op("CONCATENATION", *ys, 1)
    assert cuda.launches(g, y) == ["dense", "map"]
    cuda.check(g, y)


@pytest.mark.parametrize("has_own_gain", [False, True])
def test_a_norm_for_a_later_residual_is_stored_by_the_same_launch(has_own_gain):
    g = Layers()
    x = g.input(F32, (11, 64))
    first, second = (g.norm(x, g.constant(F32, (64,)), g.constant(F32, (64,))) for _ in range(2))
    hidden = g.dense(first, g.weights("int8 channel", 72, 64))
    y = g.dense(hidden, g.weights("int8 channel", 64, 72))
    y = g.op("ADD", y, second if has_own_gain else first, NONE)
    assert cuda.launches(g, y) == ["dense", "dense"]
    cuda.check(g, y)


def test_a_norm_that_the_products_own_epilogue_reads_is_stored_first():
    g = Layers()
    normed = g.norm(g.input(F32, (1, 64)), g.constant(F32, (64,)))
    y = g.op("ADD", g.dense(normed, g.weights("float16", 64, 64)), normed, NONE)
    assert cuda.launches(g, y) == ["layer_norm", "dense"]


def test_a_matrix_with_its_depth_first():
    g = Layers()
    x, weights = g.input(F32, (2, 40)), g.weights("int8 tensor", 40, 50)
    y = g.op("BATCH_MATMUL", x, weights, False, False, extended=True)
    assert cuda.launches(g, y) == ["dense"]
    assert max(constants(g, y).values()) == weights.type.nbytes
    cuda.check(g, y)


@pytest.mark.parametrize("rows", [1, 128, 2048])
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "format, depth", [("int4 32", 96), ("int4 channel", 75), ("int8 tensor", 96)]
)
def test_every_product_reads_the_models_own_bytes(format, depth, dynamic, rows):
    g = Layers()
    weights = g.weights(format, 200, depth)
    x = g.input(F32, (rows, depth), value=np.zeros((rows, depth)))
    sizes = constants(g, g.dense(x, weights, dynamic=dynamic))
    assert sizes[weights.data_key] == max(sizes.values()) == weights.type.nbytes


def test_a_large_float16_layer_is_left_to_the_general_product():
    g = Layers()
    operands = g.input(F16, (300, 24)), g.constant(F16, (10, 24)), g.constant(F16, (10,))
    assert cuda.launches(g, g.op("FULLY_CONNECTED", *operands, NONE)) == ["gemm"]
