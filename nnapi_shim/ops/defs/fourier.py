"""The Fourier transform of real matrices."""

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim.graph import Shape
from nnapi_shim.numerics.quantization import real
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import C64, F32, I32, Slot, parameter
from nnapi_shim.ops.schema.table import Op


def _shape(call: Call) -> Shape:
    call.require(call.input.rank >= 2, "input", "must have a rank of at least 2")
    call.require(np.shape(call.lengths) == (2,), "lengths", "must have 2 elements")
    call.require(all(n.bit_count() == 1 for n in call.lengths), "lengths", "must be powers of two")
    height, width = call.lengths
    return (*call.input.shape[:-2], height, width // 2 + 1)


# Each matrix is cut, or padded with zeros, to `lengths`.
Op(
    code=OperationCode.RFFT2D,
    types=(F32,),
    inputs=(Slot("input"), parameter("lengths", I32, minimum=1)),
    outputs=(Slot("output", C64),),
    shape=_shape,
    reference=lambda call: np.fft.rfft2(real(call.input), call.lengths),
)
