"""Which feature level brought each code."""

from collections.abc import Sequence

from nnapi_shim._enums import FeatureLevelCode, OperandCode, OperationCode

# Each level's codes follow those of the level before. These are the last of each.
_LAST_CODES: dict[type, dict[int, FeatureLevelCode]] = {
    OperandCode: {
        OperandCode.TENSOR_QUANT8_ASYMM: FeatureLevelCode.LEVEL_1,
        OperandCode.TENSOR_QUANT8_SYMM: FeatureLevelCode.LEVEL_3,
        OperandCode.MODEL: FeatureLevelCode.LEVEL_4,
    },
    OperationCode: {
        OperationCode.TANH: FeatureLevelCode.LEVEL_1,
        OperationCode.TRANSPOSE: FeatureLevelCode.LEVEL_2,
        OperationCode.RESIZE_NEAREST_NEIGHBOR: FeatureLevelCode.LEVEL_3,
        OperationCode.RANK: FeatureLevelCode.LEVEL_4,
        OperationCode.PACK: FeatureLevelCode.LEVEL_6,
        OperationCode.REVERSE: FeatureLevelCode.LEVEL_7,
    },
}

_MOST_OPERANDS_AT_LEVEL_3 = {
    OperationCode.BIDIRECTIONAL_SEQUENCE_LSTM: (61, 2),
    OperationCode.BIDIRECTIONAL_SEQUENCE_RNN: (15, 2),
    OperationCode.RESIZE_BILINEAR: (4, 1),
    OperationCode.RESIZE_NEAREST_NEIGHBOR: (4, 1),
    OperationCode.UNIDIRECTIONAL_SEQUENCE_LSTM: (28, 1),
    OperationCode.UNIDIRECTIONAL_SEQUENCE_RNN: (7, 1),
}
_LATER_TYPES: dict[tuple[OperationCode, int], FeatureLevelCode] = {
    (OperationCode.ADD, OperandCode.TENSOR_INT32): FeatureLevelCode.LEVEL_4,
    (OperationCode.DIV, OperandCode.TENSOR_INT32): FeatureLevelCode.LEVEL_4,
    (OperationCode.MUL, OperandCode.TENSOR_INT32): FeatureLevelCode.LEVEL_4,
    (OperationCode.SUB, OperandCode.TENSOR_INT32): FeatureLevelCode.LEVEL_4,
    (OperationCode.RESHAPE, OperandCode.TENSOR_INT32): FeatureLevelCode.LEVEL_6,
    (OperationCode.RSQRT, OperandCode.TENSOR_QUANT8_ASYMM): FeatureLevelCode.LEVEL_7,
    (OperationCode.RSQRT, OperandCode.TENSOR_QUANT8_ASYMM_SIGNED): FeatureLevelCode.LEVEL_7,
}


def first_level(code: OperandCode | OperationCode) -> FeatureLevelCode | None:
    """The feature level that introduced the code. None if it is our extension's."""
    levels = _LAST_CODES[type(code)]
    return next((level for last, level in levels.items() if code <= last), None)


def first_level_of_form(op: OperationCode, inputs: int, outputs: Sequence[int]) -> FeatureLevelCode:
    """Some operations gained operands or types after level 3. `outputs` are their types' codes."""
    most_inputs, most_outputs = _MOST_OPERANDS_AT_LEVEL_3.get(op, (inputs, len(outputs)))
    if inputs > most_inputs or len(outputs) > most_outputs:
        return FeatureLevelCode.LEVEL_4
    return _LATER_TYPES.get((op, outputs[0]), FeatureLevelCode.LEVEL_1)
