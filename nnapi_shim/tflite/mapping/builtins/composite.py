"""A composite calls its body, which becomes a referenced model."""

import json
from functools import lru_cache

import numpy as np

from nnapi_shim._enums import OperandCode
from nnapi_shim._enums import OperationCode as Op
from nnapi_shim._interruptions import pass_on_interruption
from nnapi_shim.tflite.mapping.builder import Argument, Builder, Omitted
from nnapi_shim.tflite.mapping.builtins.control import check_types
from nnapi_shim.tflite.mapping.builtins.table import builtin
from nnapi_shim.tflite.model.graph import Node
from nnapi_shim.tflite.model.refusals import Unsupported
from nnapi_shim.tflite.model.variables import body_accesses

_MAX_TEXT_BYTES = 4096  # The name and the attributes are only hints, so longer ones are left out.


@builtin(
    "STABLEHLO_COMPOSITE",
    limits="a body with a declined node or with state; any, for a driver or another library",
)
def composite(builder: Builder, node: Node) -> None:
    [body] = node.bodies
    if body_accesses(body):
        raise Unsupported("its body keeps state")
    check_types(body.inputs, node.operands)
    check_types(body.outputs, node.outputs)
    arguments = [node.required(i) for i, inner in enumerate(body.inputs) if inner]
    model = builder.model_operand(builder.callee(body, arguments).model)
    texts = node.params.name.encode(), _as_json(node.params.composite_attributes)
    builder.emit(Op.COMPOSITE, [model, *map(_hint, texts), *arguments], node.outputs)


def _hint(text: bytes) -> Argument:
    if 0 < len(text) <= _MAX_TEXT_BYTES:
        return np.frombuffer(text, np.uint8)
    return Omitted(OperandCode.TENSOR_QUANT8_ASYMM)


@lru_cache(maxsize=16)
def _as_json(attributes: bytes) -> bytes:
    """Empty for a flexbuffer that cannot be read, since the body does not depend on it."""
    from flatbuffers import flexbuffers  # Few models need it.

    if len(attributes) > _MAX_TEXT_BYTES:
        return b""
    try:
        return json.dumps(flexbuffers.Loads(attributes), default=list).encode()
    except Exception as error:  # The reader has no error of its own.
        pass_on_interruption(error)
        return b""
