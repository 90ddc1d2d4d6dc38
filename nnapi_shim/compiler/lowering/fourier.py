"""RFFT2D, as one transform along each axis."""

import math

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim.compiler.lowering.builder import Builder, lowers
from nnapi_shim.compiler.lowering.movement import crop, pad
from nnapi_shim.graph import Tensor
from nnapi_shim.ops import Call
from nnapi_shim.primitives.fourier import Fourier


def _transform(b: Builder, x: Tensor, kept: int) -> Tensor:
    """Along the second axis of `x`, whose first is its parts."""
    parts, length, *others = x.shape
    lines = b.reshape(x, (parts, length, math.prod(others)))
    result = b.add(Fourier(), [lines], x.type.with_shape((2, kept, lines.shape[2])))
    return b.reshape(result, (2, kept, *others))


@lowers(OperationCode.RFFT2D)
def _rfft2d(b: Builder, call: Call) -> Tensor:
    to = call.output.type
    if not call.input.size:
        return Tensor(to, np.zeros(to.shape, to.dtype))
    x = b.reshape(call.input, (1, math.prod(to.shape[:-2]), *call.input.shape[-2:]))
    wanted = (*x.shape[:2], *call.lengths)
    x = crop(b, x, (0, 0, 0, 0), tuple(map(min, x.shape, wanted)))
    x = pad(b, x, [(0, length - size) for length, size in zip(wanted, x.shape, strict=True)])

    x = _transform(b, b.transpose(x, (0, 3, 1, 2)), to.shape[-1])  # Part, column, batch, row.
    if to.shape[-2] == 1:  # As for audio.
        return b.retype(b.transpose(x, (2, 3, 1, 0)), to)
    x = _transform(b, b.transpose(x, (0, 3, 1, 2)), to.shape[-2])  # Part, row, column, batch.
    return b.retype(b.transpose(x, (3, 1, 2, 0)), to)
