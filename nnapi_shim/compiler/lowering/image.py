"""Pooling and resizing."""

from nnapi_shim._enums import OperationCode
from nnapi_shim.compiler.lowering.builder import Builder, lowers
from nnapi_shim.compiler.lowering.indexing import take
from nnapi_shim.compiler.lowering.movement import pad, stored_as
from nnapi_shim.graph import Element, PerTensor, Shape, Tensor, TensorType
from nnapi_shim.numerics.clamp import ACTIVATION_CLAMPS, Clamp
from nnapi_shim.numerics.quantization import stored_bounds
from nnapi_shim.numerics.resizing import nearest
from nnapi_shim.ops import Call
from nnapi_shim.ops.defs.pooling import overhang, pool_windows
from nnapi_shim.ops.defs.resizing import sampling_of
from nnapi_shim.ops.defs.windows import TO_NHWC
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.image import Pool, Pooling, ResizeBilinear

_POOLINGS = {
    OperationCode.AVERAGE_POOL_2D: Pooling.AVERAGE,
    OperationCode.MAX_POOL_2D: Pooling.MAX,
    OperationCode.L2_POOL_2D: Pooling.L2,
}


def _result_shape(call: Call) -> Shape:
    shape: Shape = call.output.shape
    return tuple(shape[axis] for axis in TO_NHWC) if call.nchw else shape


def _apply(b: Builder, call: Call, op: Primitive, zeros: Shape = (0, 0)) -> Tensor:
    """`zeros` are rows and columns to append to the image.

    Int16 is worked on as the float32 of its stored values, which keeps ties exact.
    """
    image = b.to_nhwc(stored_as(b, call.input, call.output), call.nchw)
    image = pad(b, image, [(0, count) for count in (0, *zeros, 0)])
    if image.element is not Element.INT16:
        result = b.add(op, [image], image.type.with_shape(_result_shape(call)))
    else:
        units = TensorType(Element.INT16, image.shape, PerTensor(1.0))
        image = b.real(b.retype(image, units))
        result = b.convert(b.add(op, [image], image.type.with_shape(_result_shape(call))), units)
    return b.from_nhwc(stored_as(b, result, call.output), call.nchw)


@lowers(*_POOLINGS)
def _pool(b: Builder, call: Call) -> Tensor:
    rows, columns = pool_windows(call)
    clamp = ACTIVATION_CLAMPS[call.activation]
    if call.output.element is Element.INT16:
        clamp = Clamp(*stored_bounds(clamp, call.output.type))
    kind = _POOLINGS[call.node.op.code]
    zeros = overhang(call) if kind is Pooling.AVERAGE else (0, 0)
    if any(zeros):  # They count in the average, which padding would not.
        rows, columns = rows._replace(after=0), columns._replace(after=0)
    pool = Pool(kind, rows, columns, clamp, unsigned=b.source.input.element is Element.UINT8)
    return _apply(b, call, pool, zeros)


@lowers(OperationCode.RESIZE_BILINEAR)
def _bilinear(b: Builder, call: Call) -> Tensor:
    if call.input.shape == call.output.shape:
        return stored_as(b, call.input, call.output)
    return _apply(
        b, call, ResizeBilinear(sampling_of(call), unsigned=b.source.input.element is Element.UINT8)
    )


@lowers(OperationCode.RESIZE_NEAREST_NEIGHBOR)
def _nearest(b: Builder, call: Call) -> Tensor:
    image = b.to_nhwc(stored_as(b, call.input, call.output), call.nchw)
    shape = _result_shape(call)
    # Whole rows are cheap to copy, so columns are picked while there are the fewest rows.
    for axis in (2, 1) if shape[1] > image.shape[1] else (1, 2):
        image = take(b, image, nearest(image.shape[axis], shape[axis], sampling_of(call)), axis)
    return b.from_nhwc(image, call.nchw)
