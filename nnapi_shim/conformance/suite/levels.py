"""The feature level that an operation needs, with the types and operands that it is given."""

from nnapi_shim._enums import FeatureLevelCode, OperandCode
from nnapi_shim._enums import OperationCode as Code
from nnapi_shim.conformance.suite.encoding import Quantization
from nnapi_shim.graph import Node
from nnapi_shim.ops import Call, Operator
from nnapi_shim.ops.recurrence import Layer
from nnapi_shim.ops.slots import BOOL8, F16, I32, S8, S8_SYMM, S16, U8, U16, same

# Codes were handed out in order. These are the first of each level.
_FIRST_CODES = {
    1: Code.ADD,
    2: Code.BATCH_TO_SPACE_ND,
    3: Code.ABS,
    4: Code.QUANTIZED_LSTM,
    6: Code.BATCH_MATMUL,
    7: Code.MIRROR_PAD,
}
_FIRST_TYPES = {1: OperandCode.FLOAT32, 3: OperandCode.BOOL, 4: S8}
# Leading types that came later than both the operation and the type.
_LATE_TYPES: dict[Code, dict[OperandCode, int]] = {
    **{code: {I32: 4} for code in (Code.ADD, Code.MUL, Code.DIV, Code.ABS)},
    **{code: {U8: 3} for code in (Code.TANH, Code.L2_NORMALIZATION, Code.RESIZE_BILINEAR)},
    Code.SUB: {U8: 3, I32: 4},
    Code.EMBEDDING_LOOKUP: {I32: 3, U8: 3, F16: 4},
    Code.CAST: dict.fromkeys((BOOL8, S8_SYMM, S16, U16), 4),
    Code.RESHAPE: {I32: 6},
    Code.RSQRT: {U8: 7, S8: 7},
}
_SLOTS = {"nchw": 3, "width_scale": 3, "input_norm": 3, "align_corners": 4}
_LSH_SPARSE_WITH_OFFSET = 3


def level(number: int) -> FeatureLevelCode:
    return FeatureLevelCode[f"LEVEL_{number}"]


def level_of_type(code: OperandCode) -> FeatureLevelCode:
    return level(max(number for number, first in _FIRST_TYPES.items() if code >= first))


def feature_level(node: Node[Operator]) -> FeatureLevelCode:
    op, operands = node.op, node.inputs + node.outputs
    slots = op.input_slots + op.output_slots
    lead = next((t for s, t in zip(slots, operands, strict=True) if s.types is same), operands[0])
    number = max(
        *(number for number, first in _FIRST_CODES.items() if op.code >= first),
        *(_SLOTS.get(slot.name, 1) for slot in slots),
        _LATE_TYPES.get(op.code, {}).get(lead.code, 1),
        _level_of_details(Call(node)),
    )
    return max(level(number), *(level_of_type(tensor.code) for tensor in operands))


def _level_of_details(call: Call) -> int:
    node = call.node
    match node.op.code:
        case Code.SOFTMAX | Code.L2_NORMALIZATION | Code.LOCAL_RESPONSE_NORMALIZATION:
            ranks = (2, 4) if node.op.code == Code.SOFTMAX else (4,)
            is_late = call.operand("axis") is not None or call.input.rank not in ranks
        case Code.CONV_2D | Code.DEPTHWISE_CONV_2D | Code.FULLY_CONNECTED:
            is_late = 0 < call.output.type.scale <= call.input.type.scale * call.filter.type.scale
        case Code.CONCATENATION:
            is_late = len(set(map(Quantization.of, (*call.parts, call.output)))) > 1
        case Code.PAD | Code.SPACE_TO_BATCH_ND:
            is_late = call.input.type.zero_point != 0
        case Code.LSH_PROJECTION:
            is_late = call.form == _LSH_SPARSE_WITH_OFFSET
        case Code.UNIDIRECTIONAL_SEQUENCE_LSTM | Code.UNIDIRECTIONAL_SEQUENCE_RNN:
            return 4 if len(node.outputs) > 1 else 3
        case Code.BIDIRECTIONAL_SEQUENCE_LSTM | Code.BIDIRECTIONAL_SEQUENCE_RNN:
            weights = Layer(call, "fw_").each("aux_to_{}")
            return 4 if len(node.outputs) > 2 or (call.aux_input and not weights) else 3
        case _:
            is_late = False
    return 3 if is_late else 1
