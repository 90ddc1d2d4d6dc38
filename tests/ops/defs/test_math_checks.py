"""What the arithmetic, converting and reducing operations refuse."""

import pytest

from nnapi_shim.graph import OperandError
from nnapi_shim.ops.schema.slots import BOOL8, F32, I32, S8, U8
from tests.support.graphs import GraphBuilder, tensor_type

FLOATS, INDICES = tensor_type(F32), tensor_type(I32)

# The operation, its inputs (a tuple stands for a tensor), its output's type, and the cause.
REFUSALS = [
    ("ADD", [(F32, (2, 3)), (F32, (2,)), 0], FLOATS, "does not broadcast"),
    ("ADD", [(I32, (2,)), (I32, (2,)), 1], INDICES, "must be NONE"),
    ("ADD", [(F32, (1,) * 5), (F32, (1,)), 0], FLOATS, "rank of at most 4"),
    ("MUL", [(U8, (2,), 0.5), (U8, (2,), 0.5), 0], tensor_type(U8, None, 0.25), "scale above 0.25"),
    ("SELECT", [(BOOL8, (2,)), (F32, (1,)), (F32, (2,))], FLOATS, "the condition's shape"),
    ("CAST", [(S8, (2,), 1.0)], FLOATS, "must be TENSOR_QUANT8_ASYMM_SIGNED"),
    ("CAST", [(I32, (2,))], tensor_type(F32, (3,)), "the input's shape"),
    ("QUANTIZE", [(U8, (2,), 1.0)], tensor_type(S8, None, 1.0), "must be TENSOR_FLOAT16"),
    ("MEAN", [(F32, (2, 3)), [2], 0], FLOATS, "axes of a tensor of rank 2"),
    ("ARGMAX", [(F32, (2, 3)), -3], INDICES, "not an axis"),
    ("ARGMAX", [(F32, (2, 0)), 1], INDICES, "may not be empty"),
    ("SOFTMAX", [(F32, (2, 3)), 0.0], FLOATS, "must be positive"),
    ("LOCAL_RESPONSE_NORMALIZATION", [(F32, (3,)), -1, 1.0, 1.0, 1.0], FLOATS, "at least 0"),
    ("INSTANCE_NORMALIZATION", [(F32, (2, 3)), 1.0, 0.0, 0.1, False], FLOATS, "rank 4"),
]


@pytest.mark.parametrize(("name", "inputs", "out", "cause"), REFUSALS)
def test_refusal_names_the_cause(name, inputs, out, cause):
    g = GraphBuilder()
    operands = [g.input(*item) if isinstance(item, tuple) else item for item in inputs]
    with pytest.raises(OperandError, match=f"{name}.*{cause}"):
        g.run(g.op(name, *operands, out=out))
