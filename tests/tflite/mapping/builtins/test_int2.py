"""Weights of 2 bits, against the host's own kernels."""

import numpy as np
import pytest

from nnapi_shim.numerics.dynamic_range import round_rows
from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, open_plain, run
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model


def with_int2(name, x, rows, n, k):
    """A model of one node, and its real weights."""
    rng = np.random.default_rng(0)
    steps, scales = rng.integers(-2, 2, (n, k)), rng.uniform(0.01, 0.1, n).astype(np.float32)
    g, is_dense = GraphWriter(), name == "FULLY_CONNECTED"
    inputs = [g.input(x), constant(steps, "int2", scale=scales), *[None] * is_dense]
    options = {"asymmetric_quantize_inputs": True} if is_dense else {}
    y = g.add(name, inputs, TensorSpec((rows, n if is_dense else k)), **options)
    return write_model(g.returning(y)), steps * scales[:, None]


def check(content, x, expected, atol):
    interpreter, [report] = open_delegated(content)
    assert not report.declined
    for each in (interpreter, open_plain(content, Kernels.DEFAULT)):
        np.testing.assert_allclose(run(each, [x])[0], expected, atol=atol)


@pytest.mark.parametrize(("rows", "n", "k"), [(1, 70, 132), (20, 70, 131), (3, 5, 8)])
def test_a_dense_layer(rows, n, k):
    content, weights = with_int2("FULLY_CONNECTED", TensorSpec((rows, k)), rows, n, k)
    x = np.random.default_rng(1).normal(size=(rows, k)).astype(np.float32)
    check(content, x, round_rows(x) @ weights.T, 1e-4)


def test_rows_that_end_within_a_byte_stay_with_the_host():
    content, _ = with_int2("EMBEDDING_LOOKUP", TensorSpec((3,), "int32"), 3, 70, 130)
    _, [report] = open_delegated(content)
    assert len(report.declined) == 1


def test_a_look_up():
    content, weights = with_int2("EMBEDDING_LOOKUP", TensorSpec((3,), "int32"), 3, 70, 132)
    indices = np.int32([69, 0, 33])
    check(content, indices, weights[indices], 1e-7)
