"""Functions of one tensor, activations among them."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from nnapi_shim._enums import OperandCode, OperationCode
from nnapi_shim.graph import Array, ExecutionError, Shape
from nnapi_shim.numerics import functions
from nnapi_shim.numerics import quantized_functions as quantized
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.quantization import real
from nnapi_shim.numerics.quantized_functions import Formula
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.slots import (
    C64,
    F32,
    FLOATS,
    I32,
    I64,
    QUANT8,
    S16,
    Slot,
    Trailing,
    dialect,
    flag,
    float_scalar,
    parameter,
)
from nnapi_shim.ops.schema.table import Op, Reference

CLAMPS = {
    OperationCode.RELU: Clamp(0.0, math.inf),
    OperationCode.RELU1: Clamp(-1.0, 1.0),
    OperationCode.RELU6: Clamp(0.0, 6.0),
    OperationCode.RELU_0_TO_1: Clamp(0.0, 1.0),
}

_QUANTIZED = (*QUANT8, S16)
_ROOT_DIALECT = dialect("refuses_negatives")
_ALPHA = parameter("alpha", float_scalar)


def input_shape(call: Call) -> Shape:
    shape: Shape = call.input.shape
    return shape


def _declare(
    code: OperationCode,
    reference: Reference,
    types: tuple[OperandCode, ...] = (),
    extended_types: tuple[OperandCode, ...] = (),
    *parameters: Slot | Trailing,
    max_rank: int | None = None,
) -> None:
    """Every function takes floats, besides `types`."""
    Op(
        code=code,
        types=FLOATS + types,
        extended_types=extended_types,
        inputs=(Slot("input", max_rank=max_rank), *parameters),
        shape=input_shape,
        reference=reference,
    )


def fails_below_zero(call: Call) -> bool:
    """Whether this is a quantised root whose input can be negative, and which must then fail."""
    if not getattr(call, "refuses_negatives", False):
        return False
    x = call.input.type
    return bool(x.is_quantized and x.zero_point > np.iinfo(x.dtype).min)


def _evaluate(
    call: Call, formula: Formula, if_quantized: Callable[..., Array] | None = None
) -> Array:
    if not call.input.type.is_quantized:
        return formula(real(call.input))
    if fails_below_zero(call) and np.any(quantized.units_of(call.input) < 0):
        raise ExecutionError(str(call.error("input", "holds a negative number")))
    if_quantized = if_quantized or partial(quantized.sampled, formula=formula)
    return if_quantized(call.input, call.output.type)


def _of(formula: Formula, if_quantized: Callable[..., Array] | None = None) -> Reference:
    return partial(_evaluate, formula=formula, if_quantized=if_quantized)


def _either_gelu(call: Call) -> Array:
    return _evaluate(call, functions.approximate_gelu if call.approximate else functions.gelu)


def _elu(call: Call) -> Array:
    return _evaluate(call, partial(functions.elu, alpha=call.alpha))


def _leaky_relu(call: Call) -> Array:
    if_quantized = partial(quantized.leaky_relu, alpha=call.alpha)
    return _evaluate(call, lambda x: np.where(x >= 0, x, x * call.alpha), if_quantized)


def _log(call: Call) -> Array:
    x, to = call.input, call.output.type
    if not x.type.is_quantized:
        return np.asarray(np.log(real(x)))
    lowest = np.float32(np.iinfo(to.dtype).min - to.zero_point) * np.float32(to.scale)
    return quantized.sampled(
        x, to, lambda x: np.where(x > 0, functions.precisely(np.log, x), lowest)
    )


def _clip(call: Call) -> Array:
    clamp = CLAMPS[call.node.op.code]
    return _evaluate(call, lambda x: np.clip(x, *clamp), partial(quantized.clip, clamp=clamp))


_declare(OperationCode.ABS, _of(np.abs, quantized.absolute), (I32,), (*_QUANTIZED, I64))
_declare(OperationCode.NEG, _of(np.negative), (I32,), (I64,))
_declare(OperationCode.SIGN, _of(np.sign), (I32,))
_declare(OperationCode.SQUARE, _of(np.square))
_declare(OperationCode.FLOOR, _of(np.floor), max_rank=4)
_declare(OperationCode.CEIL, _of(np.ceil))
_declare(OperationCode.ROUND, _of(np.rint))
_declare(OperationCode.SQRT, _of(np.sqrt, quantized.sqrt), (), _QUANTIZED, _ROOT_DIALECT)
_declare(OperationCode.RSQRT, _of(functions.rsqrt, quantized.rsqrt), QUANT8, (S16,), _ROOT_DIALECT)
_declare(OperationCode.EXP, _of(partial(functions.precisely, np.exp)), (), _QUANTIZED)
_declare(OperationCode.LOG, _log, (), _QUANTIZED)
_declare(OperationCode.SIN, _of(np.sin))
_declare(OperationCode.COS, _of(np.cos))
_declare(OperationCode.ERF, _of(functions.erf))
_declare(OperationCode.ELU, _elu, (), QUANT8, _ALPHA)
_declare(OperationCode.LEAKY_RELU, _leaky_relu, _QUANTIZED, (), _ALPHA)
_declare(OperationCode.GELU, _either_gelu, _QUANTIZED, (), flag("approximate"))
for _code in CLAMPS:
    _declare(_code, _clip, QUANT8, (S16,), max_rank=4)
for _code, _formula, _if_quantized, _max_rank in (
    (OperationCode.LOGISTIC, functions.logistic, quantized.logistic, 4),
    (OperationCode.TANH, functions.tanh, quantized.tanh, 4),
    (OperationCode.HARD_SWISH, functions.hard_swish, quantized.hard_swish, None),
):
    _reference = _of(_formula, partial(_if_quantized, formula=_formula))
    _declare(_code, _reference, QUANT8, (S16,), max_rank=_max_rank)

_OF_COMPLEX = partial(
    Op, types=(C64,), inputs=(Slot("input"),), outputs=(Slot("output", F32),), shape=input_shape
)
_OF_COMPLEX(code=OperationCode.REAL, reference=lambda call: call.input.array.real)
_OF_COMPLEX(code=OperationCode.IMAG, reference=lambda call: call.input.array.imag)
_OF_COMPLEX(code=OperationCode.COMPLEX_ABS, reference=lambda call: np.abs(call.input.array))
