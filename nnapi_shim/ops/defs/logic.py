"""Comparisons, boolean logic and selection."""

from functools import partial

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim.graph import Array, Element, Shape, Tensor
from nnapi_shim.numerics.functions import truth
from nnapi_shim.numerics.quantization import real, store
from nnapi_shim.numerics.quantized_functions import comparison_keys
from nnapi_shim.ops.defs.arithmetic import Function, broadcast_shape
from nnapi_shim.ops.defs.unary import input_shape
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import BOOL8, FLOATS, I32, I64, QUANT8, S16, Slot, dialect
from nnapi_shim.ops.schema.table import Op

_PAIR = (Slot("a"), Slot("b"))


def _comparable(call: Call, tensor: Tensor) -> Array:
    if not tensor.type.is_quantized:
        return truth(tensor) if tensor.element is Element.BOOL else tensor.array
    return comparison_keys(tensor) if call.in_256ths else real(tensor).astype(np.float32)


def _compare(function: Function, call: Call) -> Array:
    return function(_comparable(call, call.a), _comparable(call, call.b))


_COMPARISONS: dict[OperationCode, Function] = {
    OperationCode.EQUAL: np.equal,
    OperationCode.NOT_EQUAL: np.not_equal,
    OperationCode.LESS: np.less,
    OperationCode.LESS_EQUAL: np.less_equal,
    OperationCode.GREATER: np.greater,
    OperationCode.GREATER_EQUAL: np.greater_equal,
}
for _code, _function in _COMPARISONS.items():
    Op(
        code=_code,
        types=(BOOL8, *FLOATS, I32, *QUANT8),
        extended_types=(S16, I64),
        inputs=(*_PAIR, dialect("in_256ths")),  # Quantised values are first rounded to 1/256.
        outputs=(Slot("output", BOOL8),),
        shape=broadcast_shape,
        reference=partial(_compare, _function),
    )

_CONNECTIVE = partial(Op, types=(BOOL8,), inputs=_PAIR, shape=broadcast_shape)
_CONNECTIVE(code=OperationCode.LOGICAL_AND, reference=partial(_compare, np.logical_and))
_CONNECTIVE(code=OperationCode.LOGICAL_OR, reference=partial(_compare, np.logical_or))

Op(
    code=OperationCode.LOGICAL_NOT,
    types=(BOOL8,),
    inputs=(Slot("input"),),
    shape=input_shape,
    reference=lambda call: ~truth(call.input),
)


def _select_shape(call: Call) -> Shape:
    for tensor in () if call.extended else (call.a, call.b):
        call.require(
            tensor.shape == call.condition.shape, tensor, "must have the condition's shape"
        )
    return broadcast_shape(call, call.condition, call.a, call.b)


def _select(call: Call) -> Array:
    a, b = (store(real(tensor), call.output.type) for tensor in (call.a, call.b))
    return np.where(truth(call.condition), a, b)


Op(
    code=OperationCode.SELECT,
    types=(*FLOATS, I32, *QUANT8),
    extended_types=(BOOL8, S16, I64),
    inputs=(Slot("condition", BOOL8), *_PAIR),
    shape=_select_shape,
    reference=_select,
)
