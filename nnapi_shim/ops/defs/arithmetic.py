"""Arithmetic on tensors that broadcast against each other."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from nnapi_shim._enums import FuseCode, OperandCode, OperationCode
from nnapi_shim.graph import Array, Element, ExecutionError, Shape, Tensor
from nnapi_shim.graph.strides import broadcast_shapes
from nnapi_shim.numerics import functions
from nnapi_shim.numerics.clamp import ACTIVATION_CLAMPS
from nnapi_shim.numerics.quantization import real
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import ACTIVATION, FLOATS, I32, I64, QUANT8, S8, S16, Slot, dialect
from nnapi_shim.ops.schema.table import Op

Function = Callable[[Array, Array], Array]


def broadcast_shape(call: Call, *tensors: Tensor) -> Shape:
    """The shape that these tensors, by default `a` and `b`, broadcast to."""
    shape: Shape = ()
    for tensor in tensors or (call.a, call.b):
        try:
            shape = broadcast_shapes(shape, tensor.shape)
        except ValueError:
            raise call.error(tensor, f"does not broadcast against {list(shape)}") from None
    return shape


def _check_divisor(call: Call) -> None:
    if call.b.dtype.kind == "i" and not call.b.type.is_quantized and not call.b.array.all():
        raise ExecutionError(f"{call.node.origin}: division by zero")


def _apply(function: Function, call: Call) -> Array:
    result = np.asarray(function(real(call.a), real(call.b)))
    if call.operand("activation") is None or call.activation == FuseCode.NONE:
        return result
    return functions.clip(result, ACTIVATION_CLAMPS[call.activation])


def _activated_shape(call: Call) -> Shape:
    if call.a.element is Element.INT32 and not call.extended:
        call.require(call.activation == FuseCode.NONE, "activation", "must be NONE for integers")
    return broadcast_shape(call)


def _check_product_scale(call: Call) -> None:
    if call.a.type.is_quantized and not call.extended:
        with np.errstate(all="ignore"):
            product = np.float32(call.a.type.scale) * np.float32(call.b.type.scale)
        cause = f"must have a scale above {product:g}, the product of the inputs' scales"
        call.require(call.output.type.scale > float(product), "output", cause)


def _divide(call: Call) -> Array:
    if call.a.element not in (Element.INT32, Element.INT64):
        return _apply(np.divide, call)
    if not call.truncates:  # Android rounds down, and gives 0 for a divisor of 0.
        return _apply(np.floor_divide, call)
    _check_divisor(call)
    return _apply(functions.truncated_quotient, call)


_ACTIVATED_INPUTS = (Slot("a", max_rank=4), Slot("b", max_rank=4), ACTIVATION)
_ACTIVATED = partial(
    Op,
    types=(*FLOATS, *QUANT8, I32),
    extended_types=(S16, I64),
    inputs=_ACTIVATED_INPUTS,
    shape=_activated_shape,
)
_ACTIVATED(code=OperationCode.ADD, reference=partial(_apply, np.add))
_ACTIVATED(code=OperationCode.SUB, reference=partial(_apply, np.subtract))
_ACTIVATED(
    code=OperationCode.MUL, check=_check_product_scale, reference=partial(_apply, np.multiply)
)
_ACTIVATED(
    code=OperationCode.DIV,
    types=(*FLOATS, S8, I32),
    extended_types=(*QUANT8, S16, I64),
    inputs=(*_ACTIVATED_INPUTS, dialect("truncates")),  # Dividing by 0 is then an error.
    reference=_divide,
)


def _plain(
    code: OperationCode,
    reference: Callable[[Call], Array],
    types: tuple[OperandCode, ...],
    extended_types: tuple[OperandCode, ...] = (),
) -> None:
    Op(
        code=code,
        types=types,
        extended_types=extended_types,
        inputs=(Slot("a"), Slot("b")),
        shape=broadcast_shape,
        reference=reference,
    )


def _power(call: Call) -> Array:
    if call.b.element is Element.INT32 and (call.b.array < 0).any():
        raise ExecutionError(f"{call.node.origin}: an integer has a negative exponent")
    return _apply(functions.power, call)


def _floor_divide(call: Call) -> Array:
    _check_divisor(call)
    return _apply(functions.floor_divide, call)


def _floor_modulo(call: Call) -> Array:
    _check_divisor(call)
    return _apply(np.mod, call)


_ORDERED = (*FLOATS, *QUANT8, I32)
_plain(OperationCode.MAXIMUM, partial(_apply, functions.maximum), _ORDERED, (S16, I64))
_plain(OperationCode.MINIMUM, partial(_apply, functions.minimum), _ORDERED, (S16, I64))
_plain(OperationCode.POW, _power, FLOATS, (I32,))
_plain(OperationCode.ATAN2, partial(_apply, np.arctan2), FLOATS)
_plain(OperationCode.SQUARED_DIFFERENCE, partial(_apply, functions.squared_difference), _ORDERED)
_plain(OperationCode.FLOOR_DIV, _floor_divide, (*FLOATS, I32, I64))
_plain(OperationCode.FLOOR_MOD, _floor_modulo, (*FLOATS, I32, I64))

Op(
    code=OperationCode.PRELU,
    types=FLOATS + QUANT8,
    extended_types=(S16,),
    inputs=(Slot("a"), Slot("b", extended_types=lambda lead: (S8,) if lead == S16 else ())),
    shape=broadcast_shape,
    reference=partial(_apply, functions.prelu),
)

Op(
    code=OperationCode.ADD_N,
    types=(*FLOATS, I32),
    inputs=(Slot("terms", repeated=1),),
    shape=lambda call: broadcast_shape(call, *call.terms),
    reference=lambda call: reduce(np.add, map(real, call.terms)),
)
