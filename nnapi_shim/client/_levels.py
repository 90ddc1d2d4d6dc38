"""Which feature level brought each code, and each way of calling an operation."""

from collections.abc import Sequence

from nnapi_shim._enums import FeatureLevelCode, OperandCode
from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.client._types import OperandType

_U8, _S8 = OperandCode.TENSOR_QUANT8_ASYMM, OperandCode.TENSOR_QUANT8_ASYMM_SIGNED
_I32 = OperandCode.TENSOR_INT32

# Each level's codes follow those of the level before. These are the last of each.
_LAST_CODES: dict[type, dict[int, int]] = {
    OperandCode: {_U8: 1, OperandCode.TENSOR_QUANT8_SYMM: 3, OperandCode.MODEL: 4},
    Op: {
        Op.TANH: 1,
        Op.TRANSPOSE: 2,
        Op.RESIZE_NEAREST_NEIGHBOR: 3,
        Op.RANK: 4,
        Op.PACK: 6,
        Op.REVERSE: 7,
    },
}
# Types of the first output that came later than both the operation and the type.
_LATER_TYPES: dict[Op, dict[int, int]] = {
    **{op: {_I32: 4} for op in (Op.ABS, Op.ADD, Op.DIV, Op.MUL)},
    **{op: {_U8: 3} for op in (Op.L2_NORMALIZATION, Op.RESIZE_BILINEAR, Op.TANH)},
    Op.CAST: {
        OperandCode.TENSOR_BOOL8: 4,
        OperandCode.TENSOR_QUANT8_SYMM: 4,
        OperandCode.TENSOR_QUANT16_ASYMM: 4,
        OperandCode.TENSOR_QUANT16_SYMM: 4,
    },
    Op.EMBEDDING_LOOKUP: {_I32: 3, _U8: 3, OperandCode.TENSOR_FLOAT16: 4},
    Op.RESHAPE: {_I32: 6},
    Op.RSQRT: {_U8: 7, _S8: 7},
    Op.SUB: {_U8: 3, _I32: 4},
}
# A level that added operands, and the most inputs and outputs before it. Forms with a layout flag
# need no entry, since BOOL came with them.
_LATER_OPERANDS = {
    Op.L2_NORMALIZATION: (3, 1, 1),
    Op.LOCAL_RESPONSE_NORMALIZATION: (3, 5, 1),
    Op.LSTM: (3, 23, 4),
    Op.SOFTMAX: (3, 2, 1),
    Op.BIDIRECTIONAL_SEQUENCE_LSTM: (4, 61, 2),
    Op.BIDIRECTIONAL_SEQUENCE_RNN: (4, 15, 2),
    Op.RESIZE_BILINEAR: (4, 4, 1),
    Op.RESIZE_NEAREST_NEIGHBOR: (4, 4, 1),
    Op.UNIDIRECTIONAL_SEQUENCE_LSTM: (4, 28, 1),
    Op.UNIDIRECTIONAL_SEQUENCE_RNN: (4, 7, 1),
}


def level(number: int) -> FeatureLevelCode:
    return FeatureLevelCode[f"LEVEL_{number}"]


def first_level(code: OperandCode | Op) -> FeatureLevelCode | None:
    """The feature level that introduced the code. None if it is our extension's."""
    return next((level(n) for last, n in _LAST_CODES[type(code)].items() if code <= last), None)


def first_level_of_form(
    op: Op, inputs: Sequence[OperandType], outputs: Sequence[OperandType]
) -> FeatureLevelCode:
    """The lowest level at which a standard operation takes operands of these types."""
    later, max_inputs, max_outputs = _LATER_OPERANDS.get(op, (1, 0, 0))
    number = max(
        later if len(inputs) > max_inputs or len(outputs) > max_outputs else 1,
        _LATER_TYPES.get(op, {}).get(outputs[0].code, 1),
        3 if _came_with_level_3(op, inputs, outputs[0]) else 1,
    )
    codes: list[OperandCode | Op] = [op, *(OperandCode(type.code) for type in (*inputs, *outputs))]
    return max([level(number), *filter(None, map(first_level, codes))])


def _came_with_level_3(op: Op, inputs: Sequence[OperandType], output: OperandType) -> bool:
    match op:
        case Op.SOFTMAX:
            return len(inputs[0].shape) not in (2, 4)
        case Op.L2_NORMALIZATION | Op.LOCAL_RESPONSE_NORMALIZATION:
            return len(inputs[0].shape) != 4
        case Op.CONV_2D | Op.DEPTHWISE_CONV_2D | Op.FULLY_CONNECTED:
            return 0 < output.scale <= inputs[0].scale * inputs[1].scale
        case Op.CONCATENATION:
            return len({(type.scale, type.zero_point) for type in (*inputs[:-1], output)}) > 1
        case Op.PAD | Op.SPACE_TO_BATCH_ND:  # What they padded with was undefined.
            return inputs[0].zero_point != 0
        case Op.RESIZE_BILINEAR:  # By a scale.
            return inputs[1].code != OperandCode.INT32
    return False
