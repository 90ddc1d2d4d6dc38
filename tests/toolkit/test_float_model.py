"""Weights of every format become the floats that they stand for."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from nnapi_shim.toolkit import editing
from nnapi_shim.toolkit.editing import pack, unpack
from nnapi_shim.toolkit.float_model import float_model
from nnapi_shim.toolkit.interpreters import Kernels, open_plain, run
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from tests.support.packages import elementwise

STEPS = np.random.default_rng(0).integers(-8, 8, (4, 64))
SCALES = np.float32([0.5, 0.25, 2, 3])


def dense(weights, *spare):
    g = GraphWriter()
    y = g.add(
        "FULLY_CONNECTED", [g.input(TensorSpec((64, 64))), weights, None], TensorSpec((64, 4))
    )
    return write_model(g.returning(y, *spare))


def weights_of(content):
    return run(open_plain(float_model(content), Kernels.BUILTIN), [np.eye(64, dtype="f")])[0].T


@pytest.mark.parametrize("inline_bytes", [0, 1 << 20])
@pytest.mark.parametrize(
    ("dtype", "fields", "expected"),
    [
        ("int8", {"scale": 0.5}, STEPS / 2),
        ("int8", {"scale": 0.5, "zero_point": 3}, (STEPS - 3) / 2),
        ("uint8", {"scale": 0.5}, STEPS / 2),
        ("int8", {"scale": SCALES}, STEPS * SCALES[:, None]),
        ("int4", {"scale": SCALES}, STEPS * SCALES[:, None]),
    ],
)
def test_by_tensor_and_by_channel(monkeypatch, inline_bytes, dtype, fields, expected):
    content = dense(constant(STEPS, dtype, **fields))
    monkeypatch.setattr(editing, "_MAX_INLINE_BYTES", inline_bytes)
    assert weights_of(content).tolist() == expected.tolist()


def test_by_block():
    scales = np.arange(1, 9, dtype=np.float16).reshape(4, 2)
    model = unpack(dense(constant(STEPS, "int4"), constant(scales)))
    model.subgraphs[0].tensors[1].quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(scales=3, zeroPoints=-1, blockSize=32),
    )
    assert weights_of(pack(model)).tolist() == (STEPS * scales.repeat(32, 1)).tolist()


def test_other_models_have_none():
    assert float_model(dense(constant(STEPS, "float32"))) is None
    assert float_model(elementwise(("ADD", 1), dtype="int8", scale=1)) is None
