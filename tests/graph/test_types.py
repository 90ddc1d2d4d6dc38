import pytest

from nnapi_shim.graph import UNKNOWN, ModelError, TensorType
from nnapi_shim.ops.schema.slots import F32, U8


@pytest.mark.parametrize(
    ("dims", "shape", "admitted"),
    [
        (None, (3, 4), True),
        ((UNKNOWN, 4), (0, 4), True),
        ((UNKNOWN, 4), (3, 5), False),
        ((3, 4), (3, 4, 1), False),
    ],
)
def test_admits_shapes_that_agree_with_what_is_known(dims, shape, admitted):
    assert TensorType(F32, dims).admits(shape) is admitted


def test_text_shows_unknown_sizes_and_quantization():
    assert str(TensorType(F32)) == "TENSOR_FLOAT32[...]"
    assert (
        str(TensorType(U8, (UNKNOWN, 2), 0.5, 3)) == "TENSOR_QUANT8_ASYMM[?, 2](scale 0.5, zero 3)"
    )


@pytest.mark.parametrize("dims", [(1,) * 13, (2**15, 2**15), (2**31, 0, 2**31)])
def test_limits(dims):
    with pytest.raises(ModelError, match=r"operand 4.*limit"):
        TensorType(F32, dims).check_limits("operand 4")
