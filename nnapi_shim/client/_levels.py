"""Which feature level brought each code."""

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


def first_level(code: OperandCode | OperationCode) -> FeatureLevelCode | None:
    """The feature level that introduced the code. None if it is our extension's."""
    levels = _LAST_CODES[type(code)]
    return next((level for last, level in levels.items() if code <= last), None)
