"""Writes small conformance cases in the stored format."""

import base64
import json
import lzma

import numpy as np

from nnapi_shim.client import OperandCode, OperationCode


def unary_spec(*cases):
    """Each case is (name, operation, float32 input, expected output), then any fields to change."""
    blobs = []

    def operand(name, values):
        blobs.append(base64.b64encode(np.float32(values).tobytes()).decode())
        code, dims = OperandCode.TENSOR_FLOAT32, np.shape(values)
        return {"name": name, "code": code, "dims": dims, "lifetime": name, "data": len(blobs) - 1}

    def case(name, operation, x, y, fields=None):
        main = {
            "operands": [operand("input", x), operand("output", y)],
            "operations": [{"code": OperationCode[operation], "inputs": [0], "outputs": [1]}],
            "inputs": [0],
            "outputs": [1],
        }
        plain = {"relaxed": False, "expect_failure": False, "multinomial_tolerance": 0}
        rest = {"referenced": [], "min_feature_level": 1, **plain, **(fields or {})}
        return {"name": name, "main": main, **rest}

    return {"format": 1, "cases": [case(*entry) for entry in cases], "blobs": blobs}


def write_spec(path, spec):
    path.write_bytes(lzma.compress(json.dumps(spec).encode()))
    return path


def write_sample(folder):
    """Two valid cases and an invalid one."""
    spec = unary_spec(
        ("floor", "FLOOR", [1.5, -0.5], [1, -1]),
        ("negate", "NEG", [1, 2], [-1, -2], {"min_feature_level": 3}),
        ("floor_misshapen", "FLOOR", [1, 2], [1, 2, 3], {"expect_failure": True}),
    )
    return write_spec(folder / "sample.json.xz", spec)
