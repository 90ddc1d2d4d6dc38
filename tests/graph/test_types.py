import pytest

from nnapi_shim.graph import UNKNOWN, Element, ModelError, PerTensor, TensorType
from nnapi_shim.graph.limits import check_limits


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
    assert TensorType(Element.FLOAT32, dims).admits(shape) is admitted


@pytest.mark.parametrize("dims", [(1,) * 13, (2**15, 2**15), (2**31, 0, 2**31)])
def test_limits(dims):
    with pytest.raises(ModelError, match=r"operand 4.*limit"):
        check_limits(TensorType(Element.FLOAT32, dims), "operand 4")


def test_text_shows_unknown_sizes_and_quantization():
    assert str(TensorType(Element.FLOAT32)) == "float32[...]"
    quantized = TensorType(Element.UINT8, (UNKNOWN, 2), PerTensor(0.5, 3))
    assert str(quantized) == "uint8[?, 2](scale 0.5, zero 3)"


def test_two_elements_of_four_bits_share_a_byte():
    assert TensorType(Element.INT4, (3, 3)).nbytes == 5
