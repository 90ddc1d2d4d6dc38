"""Spells attention out, in the ways that converters do."""

import numpy as np

from nnapi_shim.ops.schema.slots import BOOL8, F32
from nnapi_shim.passes.attention import raise_attention
from nnapi_shim.primitives.attention import Attention
from nnapi_shim.primitives.interpreter import interpret
from tests.support.graphs import tensor_type

NONE = 0


def floats(g, name, *inputs):
    """A Python float is a tensor of one element."""
    inputs = [np.float32([x]) if isinstance(x, float) else x for x in inputs]
    inputs += [NONE] * (name in ("ADD", "DIV", "MUL"))
    return g.op(name, *inputs, out=tensor_type(F32), extended=True)


def product(g, a, b, transpose_b=False):
    return floats(g, "BATCH_MATMUL", a, b, False, transpose_b)


def softmax(g, x, beta=1.0):
    return g.op("SOFTMAX", x, beta, extended=True)


def attend(g, q, k, v, adjust=lambda scores: scores, transposed=False):
    """k and v are [..., keys, depth], or else transposed."""
    return product(g, softmax(g, adjust(product(g, q, k, not transposed))), v, transposed)


def operands(g, queries, keys, depth=5, heads=(2,)):
    shapes = (queries, depth), (keys, depth), (keys, depth + 2)
    return [g.input(F32, (*heads, *shape)) for shape in shapes]


def hiding(g, visible, fill, is_boolean=False):
    if is_boolean:
        mask = g.input(BOOL8, visible.shape, value=visible)
        return lambda scores: floats(g, "SELECT", mask, scores, fill)
    mask = g.input(F32, visible.shape, value=np.where(visible, 0, fill))
    return lambda scores: floats(g, "ADD", scores, mask)


def raised(g, *outputs):
    """The primitives that are left, by name."""
    names = (type(node.op).__name__ for node in raise_attention(g.canonical(*outputs)).nodes)
    return [name for name in names if name != "Reshape"]


def check(g, *outputs, count=1, atol=1e-5):
    """The kernels and the primitive's reference both give what the spelled-out graph does."""
    graph = raise_attention(g.canonical(*outputs))
    assert sum(isinstance(node.op, Attention) for node in graph.nodes) == count
    expected = g.check(*outputs, atol=atol)
    for got, want in zip(interpret(graph, list(g.feeds.values())), expected, strict=True):
        np.testing.assert_allclose(got.array, want, atol=atol, rtol=1e-6)
    return expected
