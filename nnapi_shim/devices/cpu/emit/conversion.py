"""Changes of element type as steps."""

import numpy as np

from nnapi_shim._enums import BinaryFunction, ElementType
from nnapi_shim.devices.cpu.emit.elementwise import (
    SCALAR,
    STREAMING,
    binary_work,
    lookup_work,
    suffix,
)
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.tiling import Tileable
from nnapi_shim.graph import Element, Node, Tensor, TensorType
from nnapi_shim.numerics.quantization import real, scales, store
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives.elementwise import Binary, Cast, every_value
from nnapi_shim.primitives.storage import Convert


def _work(
    emit: Emitter, kernel: str, x: Tensor, y: Tensor, scale: float = 1.0, zero_point: int = 0
) -> Tileable:
    packed = params("nk_quantization_params", scale=scale, zero_point=zero_point)
    return emit.call(kernel, packed, [x, y], 1, x.size, STREAMING)


def _requantize(emit: Emitter, x: Tensor, y: Tensor) -> Tileable | None:
    same_scale = x.dtype.itemsize == y.dtype.itemsize == 1 and x.type.scale == y.type.scale
    offset = y.type.zero_point - x.type.zero_point
    if same_scale and offset == np.iinfo(y.dtype).min - np.iinfo(x.dtype).min:
        if offset:
            return _work(emit, "flip_sign_bits", x, y)
        emit.alias(y, emit.ref(x))
        return None
    with np.errstate(all="ignore"):
        table = store(real(every_value(x.type)), y.type)
    return lookup_work(emit, x, y.with_value(table), y)


@emits(Convert)
def _convert(emit: Emitter, node: Node[Convert]) -> Tileable | None:
    (x,), y = node.inputs, node.output
    if x.dtype == np.float16:  # A tensor or a scalar.
        return _work(emit, "widen_f16", x, y)
    if y.dtype == np.float16:
        return _work(emit, "narrow_f16", x, y)
    if x.element is Element.FLOAT32:
        return _work(emit, f"quantize_{suffix(y)}", x, y, y.type.scale, y.type.zero_point)
    if y.element is not Element.FLOAT32:
        return _requantize(emit, x, y)
    if x.type.per_axis is None:
        return _work(emit, f"dequantize_{suffix(x)}", x, y, x.type.scale, x.type.zero_point)
    steps = Tensor(TensorType(Element.FLOAT32, x.shape))
    emit.run(_work(emit, "dequantize_i8", x, steps))
    return binary_work(emit, Binary(BinaryFunction.MUL), steps, Tensor.of(scales(x.type)), y)


@emits(Cast)
def _cast(emit: Emitter, node: Node[Cast]) -> Tileable:
    (x,), y = node.inputs, node.output
    if (
        x.type.is_quantized and y.element is Element.FLOAT32
    ):  # Such as pixels, and worth a vector loop.
        return _work(emit, f"dequantize_{suffix(x)}", x, y)
    source, target = (ElementType[tensor.dtype.name.upper()] for tensor in (x, y))
    packed = params("nk_cast_params", source=source, target=target)
    return emit.call("cast", packed, [x, y], 1, x.size, SCALAR)
