"""Dense layers in each weight format, and what they give in float64."""

import numpy as np

from nnapi_shim._enums import OperandCode
from nnapi_shim.graph import Element, PerAxis, PerBlock, PerTensor, Tensor, TensorType
from nnapi_shim.graph.constant import Stored
from nnapi_shim.numerics.quantization import real
from nnapi_shim.ops.schema.operand_types import described_type
from tests.support.filters import F32, NONE, packed
from tests.support.graphs import GraphBuilder, omitted, tensor_type

FORMATS = (
    "int2 channel",
    "int4 channel",
    "int4 16",
    "int4 32",
    "int8 channel",
    "int8 tensor",
    "uint8 tensor",
    "float16",
    "float32",
)
NO_BIAS = omitted(F32)
FLOAT32, FLOAT16 = 1e-6, 6e-4  # The errors allowed, beside the results' root mean square.


def assert_near(got, want, error):
    """In each row."""
    assert got.shape == want.shape
    assert (np.linalg.norm(got - want, axis=1) <= error * np.linalg.norm(want, axis=1)).all()


class Layers(GraphBuilder):
    def weights(self, format, columns, depth):
        """The format is an element, and then "tensor", "channel" or the size of a block."""
        name, _, grain = format.partition(" ")
        element, shape = Element[name.upper()], (columns, depth)
        if element.is_float:
            values = self.rng.uniform(-1, 1, shape) / depth**0.5
            return Tensor(TensorType(element, shape), Stored(values.astype(element.dtype)))
        half = 2 ** (element.bits - 1)
        unit, units = 1 / half / depth**0.5, self.rng.integers(-half, half, shape)
        if name == "uint8":
            return self.constant(
                OperandCode.TENSOR_QUANT8_ASYMM, shape, unit, 141, value=units + 128
            )
        if grain == "tensor":
            scales = PerTensor(float(np.float32(unit)))
        elif grain == "channel":
            scales = PerAxis(0, self.rng.uniform(0.5, 1.5, columns) * unit)
        else:
            each = self.rng.uniform(-1, 1, (columns, depth // int(grain))) * unit
            scales = PerBlock(int(grain), each.astype(np.float16))
        whole = Tensor(TensorType(Element.INT8, shape), units.astype(np.int8))
        return Tensor(described_type(element, shape, scales), packed(whole, element.bits).data)

    def dense(self, x, weights, *, dynamic=False, bias=NO_BIAS, clamp=NONE):
        if weights.element is not Element.FLOAT32 and not dynamic:
            weights = self.op("DEQUANTIZE", weights, out=tensor_type(F32), extended=True)
        return self.op("FULLY_CONNECTED", x, weights, bias, clamp, extended=True)

    def norm(self, x, gain, shift=None):
        """Layer norm, or without a shift RMS norm."""
        if shift is not None:
            x = self.op("SUB", x, self.op("MEAN", x, [-1], 1), NONE)
        spread = self.op("MEAN", self.op("MUL", x, x, NONE), [-1], 1)
        scale = self.op("RSQRT", self.op("ADD", spread, np.float32([1e-3]), NONE))
        y = self.op("MUL", self.op("MUL", x, scale, NONE), gain, NONE)
        return y if shift is None else self.op("ADD", y, shift, NONE)

    def truth(self, x, weights):
        with np.errstate(invalid="ignore"):
            return (real(self.feeds[x])[:, np.newaxis] * real(weights)).sum(-1)
