"""Tiny circle files: .tflite files from the writer, with circle's codes put in."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from nnapi_shim.toolkit.editing import pack, unpack
from nnapi_shim.toolkit.writer import write_model

_CODES = {"INSTANCE_NORM": -2, "BCQ_FULLY_CONNECTED": -3, "BCQ_GATHER": -4, "GRU": -5}
_CODES |= {"RMS_NORM": -6, "ROPE": -7, "RUN_MODEL": -8, "ATTENTION": -9}
_TAGS = {"INSTANCE_NORM": 254, "RMS_NORM": 250, "ROPE": 249}
UINT4, Q4_0, Q4_1, Q8_0 = -1, -2, -3, -4


class _Options:
    """A table of one field, whose four bytes are given."""

    def __init__(self, data):
        self._word = int.from_bytes(bytes(data), "little", signed=True)

    def Pack(self, builder):  # noqa: N802
        builder.StartObject(1)
        builder.PrependInt32Slot(0, self._word, 0)
        return builder.EndObject()


def add(graph, name, inputs, output, option=0):
    """One of circle's own operators, with its first option."""
    field = np.float32(option) if isinstance(option, float) else np.int32(option)
    return graph.add(name, inputs, output, custom_options=field.tobytes())


def write_circle(graph, types=()):
    """`types` has circle's own type for some of the tensors, whose values are then its bytes."""
    model = unpack(write_model(graph))
    [subgraph] = model.subgraphs
    for op in subgraph.operators:
        name = (model.operatorCodes[op.opcodeIndex].customCode or b"").decode()
        if name in _TAGS:
            op.builtinOptionsType, op.builtinOptions = _TAGS[name], _Options(op.customOptions)
    for code in model.operatorCodes:
        if code.builtinCode == schema.BuiltinOperator.CUSTOM:
            code.builtinCode, code.deprecatedBuiltinCode = 0, _CODES[code.customCode.decode()]
    for tensor, type in dict(types).items():
        subgraph.tensors[graph.tensors.index(tensor)].type = type
    content = pack(model)
    return content[:4] + b"CIR0" + content[8:]
