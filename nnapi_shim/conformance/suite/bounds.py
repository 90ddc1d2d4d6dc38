"""How far a correct result may be from the reference's, for one operation and along a graph.

An error is an array of bounds in real numbers, one for each element. Most rules find it by running
the operation's own reference on the errors of its inputs.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from nnapi_shim import ops
from nnapi_shim._enums import OperationCode as Code
from nnapi_shim.conformance.judge import FLOAT16, FLOAT32
from nnapi_shim.conformance.suite.draft import UnsuitableError
from nnapi_shim.conformance.suite.encoding import Quantization
from nnapi_shim.graph import Array, Node, Tensor
from nnapi_shim.numerics.quantization import real
from nnapi_shim.ops import OPS, Operator
from nnapi_shim.ops.schema.operand_types import code_of, declared_type
from nnapi_shim.ops.schema.slots import F16, F32, Role, same

Errors = Mapping[Tensor, Array]  # A tensor that is not in it is exact.


def codes(names: str) -> set[Code]:
    return {Code[name] for name in names.split()}


# Each element of the result is an element of an input, or a constant.
_COPIES = codes("""
    BATCH_TO_SPACE_ND CHANNEL_SHUFFLE CONCATENATION DEPTH_TO_SPACE EMBEDDING_LOOKUP EXPAND_DIMS FILL
    GATHER HASHTABLE_LOOKUP IF MIRROR_PAD PACK PAD PAD_V2 RESHAPE RESIZE_NEAREST_NEIGHBOR REVERSE
    SELECT SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SQUEEZE STRIDED_SLICE TILE TOPK_V2 TRANSPOSE
    WHILE""")
_SUMS = codes("ADD SUB AVERAGE_POOL_2D MEAN REDUCE_SUM RESIZE_BILINEAR")
_PRODUCTS = codes("""
    BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED GROUPED_CONV_2D MUL TRANSPOSE_CONV_2D""")
# Applied to errors, these bound the error of their result.
_NORMS = codes("L2_POOL_2D MAX_POOL_2D MAXIMUM MINIMUM REDUCE_MAX REDUCE_MIN")
_STAND_INS = {Code.SUB: Code.ADD, Code.MINIMUM: Code.MAXIMUM, Code.REDUCE_MIN: Code.REDUCE_MAX}
_STEEPEST_SLOPES = {
    **dict.fromkeys(codes("ABS DEQUANTIZE NEG QUANTIZE RELU RELU1 RELU6 SIN TANH"), 1.0),
    Code.LOGISTIC: 0.25,
    Code.HARD_SWISH: 1.5,
}
# They round sums on the way, whose terms are about as large as their largest result.
_COMPOUND = codes("""
    AXIS_ALIGNED_BBOX_TRANSFORM BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN
    DETECTION_POSTPROCESSING GENERATE_PROPOSALS HEATMAP_MAX_KEYPOINT INSTANCE_NORMALIZATION
    LOG_SOFTMAX LSTM REDUCE_PROD RNN ROI_ALIGN SVDF UNIDIRECTIONAL_SEQUENCE_LSTM
    UNIDIRECTIONAL_SEQUENCE_RNN""")
_COMPOUND_TERMS = 4
# The precision of their intermediate integers is left open. This share of the largest result allows
# for 8-bit interpolation weights, and for tables of the logistic function.
_FIXED_POINT = codes("QUANTIZED_16BIT_LSTM QUANTIZED_LSTM ROI_ALIGN")
_FIXED_POINT_SHARE = 2.0**-8
# What rounding may add to a sum, in any order, as a share of the sum of its terms' magnitudes.
_ROUNDING = {F32: 2.0**-19, F16: 2.0**-9}


def is_copy(node: Node[Operator]) -> bool:
    if node.op.code in (Code.CONCATENATION, Code.SELECT):  # These may change the scale.
        return len({Quantization.of(t) for t in _data(node) + list(node.outputs)}) == 1
    return node.op.code in _COPIES


def is_exact(node: Node[Operator], output: Tensor) -> bool:
    """Whether exact inputs allow only one result."""
    is_plain_integer = not (output.type.is_float or output.type.is_quantized)
    return is_plain_integer or is_copy(node) or node.op.code in (Code.CAST, Code.FLOOR)


def slack(node: Node[Operator], errors: Errors) -> list[Array]:
    """For each output, the error beyond the usual tolerance of one operation.

    Raises UnsuitableError if an input is inexact and there is no bound on what becomes of that.
    """
    code, data = node.op.code, _data(node)
    carried = any(tensor in errors for tensor in node.inputs)
    rounding = _ROUNDING.get(code_of(node.outputs[0]), 0.0)
    if carried or (rounding and code in _SUMS | _PRODUCTS):
        given = [errors.get(tensor, np.zeros(tensor.shape)) for tensor in data]
        return _propagate(node, given, rounding)
    return [np.full(output.shape, _compound_error(code, output)) for output in node.outputs]


def carry(node: Node[Operator], errors: Errors) -> dict[Tensor, Array]:
    """The whole error of each output that is not exact."""
    totals = {
        output: extra if is_exact(node, output) else whole_steps(extra, output) + _tolerance(output)
        for output, extra in zip(node.outputs, slack(node, errors), strict=True)
    }
    return {output: total for output, total in totals.items() if total.any()}


def whole_steps(error: Array, of: Tensor) -> Array:
    """Rounding to a step can turn any part of one into a whole one."""
    step = of.type.scale
    return np.asarray(np.ceil(error / step - 1e-4).clip(0) * step) if step else error


def _tolerance(output: Tensor) -> Array:
    if output.type.is_quantized:
        return np.full(output.shape, output.type.scale)
    allowed = FLOAT16 if code_of(output) == F16 else FLOAT32
    return np.asarray(allowed.absolute + allowed.relative * np.abs(real(output)))


def _compound_error(code: Code, output: Tensor) -> float:
    if output.type.is_quantized:
        share = _FIXED_POINT_SHARE * (code in _FIXED_POINT)
    else:
        share = _COMPOUND_TERMS * _ROUNDING.get(code_of(output), 0.0) * (code in _COMPOUND)
    return share * float(np.abs(real(output)).max(initial=0)) if share else 0.0


def _propagate(node: Node[Operator], errors: list[Array], rounding: float) -> list[Array]:
    code = node.op.code
    if code in _STEEPEST_SLOPES:
        return [_STEEPEST_SLOPES[code] * errors[0]]
    if code in _NORMS or (code in _COPIES and code != Code.TOPK_V2):
        return _apply(node, errors)
    sizes = [np.abs(real(tensor)) for tensor in _data(node)]
    grown = [error + rounding * size for error, size in zip(errors, sizes, strict=True)]
    if code in _SUMS:
        return _apply(node, grown)
    if code not in _PRODUCTS:
        raise UnsuitableError
    (total,) = _apply(node, [grown[0], sizes[1] + errors[1], *grown[2:]])
    if errors[1].any():
        total = total + _apply(node, [sizes[0], *errors[1:]])[0]
    return [total]


def _data(node: Node[Operator]) -> list[Tensor]:
    """The inputs that hold the numbers which are worked on: not indices, conditions or sizes."""
    return [
        tensor
        for slot, tensor in zip(node.op.input_slots, node.inputs, strict=True)
        if slot.role is Role.DATA and (slot.types is same or slot.name in ("filter", "bias"))
    ]


def _apply(node: Node[Operator], arrays: Sequence[Array]) -> list[Array]:
    """The operation in float32 on other data, without its activation or its fill value."""
    others = dict(zip(_data(node), arrays, strict=True))
    given = iter(arrays)  # One tensor may fill two slots, with different numbers in each.
    inputs = []
    for slot, tensor in zip(node.op.input_slots, node.inputs, strict=True):
        if tensor in others:
            inputs.append(Tensor.of(next(given).astype(np.float32)))
        elif slot.name in ("activation", "value"):
            inputs.append(tensor.with_value(np.zeros_like(tensor.array)))
        else:
            inputs.append(tensor)
    outputs = tuple(Tensor(declared_type(F32, output.shape)) for output in node.outputs)
    op = replace(node.op, entry=OPS[_STAND_INS.get(node.op.code, node.op.code)])
    return [real(result) for result in ops.evaluate(Node(op, tuple(inputs), outputs))]
