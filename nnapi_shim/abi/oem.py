"""Android's deprecated OEM codes. A model may hold them, but no device runs them."""

from nnapi_shim._enums import OperandCode
from nnapi_shim._ffi import ffi
from nnapi_shim.graph import Node

SCALAR = ffi.integer_const("SHIM_OEM_SCALAR")
OPERATION = ffi.integer_const("SHIM_OEM_OPERATION")

# The types that take the place of OEM operands', which no other operation may use.
STAND_INS = {
    SCALAR: OperandCode.BOOL,
    ffi.integer_const("SHIM_TENSOR_OEM_BYTE"): OperandCode.TENSOR_QUANT8_ASYMM,
}


def refusal(node: Node[object]) -> str:
    return f"{node.origin}: no device runs OEM operations"
