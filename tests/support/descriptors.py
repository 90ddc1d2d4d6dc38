"""Operands whose type is a descriptor of our extension."""

from dataclasses import replace

import numpy as np

from nnapi_shim._dtypes import EXTENSION_TENSORS
from nnapi_shim._ffi import ffi
from nnapi_shim.client import OperandCode, OperandType


def descriptor(element, scales=(), **fields):
    head = ffi.new("shim_tensor_descriptor*", {"element": element.encode(), "axis": -1} | fields)
    scale_type = np.float16 if head.block_size else np.float32
    return bytes(ffi.buffer(head)) + np.array(scales, scale_type).tobytes()


def described(model, element, shape, value=None, **fields):
    operand = model.add_operand(OperandType(OperandCode.TENSOR_DESCRIBED, shape))
    model.set_extension_data(operand, descriptor(element, **fields))
    if value is not None:
        model._set_value(operand, value)
    return operand


def for_callers(type):
    """The type without those codes that only the op table has."""
    is_ours = type.code in EXTENSION_TENSORS
    return replace(type, code=OperandCode.TENSOR_DESCRIBED, scale=0) if is_ours else type


def add_operand(model, type):
    """Takes the op table's codes too."""
    if type.code in EXTENSION_TENSORS:
        return described(model, EXTENSION_TENSORS[type.code], type.shape)
    return model.add_operand(type)
