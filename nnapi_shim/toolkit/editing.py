"""A .tflite file as the schema's objects, which can be changed and written out again."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

Model = Any  # A schema.ModelT.

_BUFFER_ALIGNMENT = 16
_TYPE_NAMES = {
    code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()
}


def unpack(content: bytes) -> Model:
    """Of a model that LiteRT has loaded. A list of tensors or operators is never None."""
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    _fill(model, "buffers", "operatorCodes")
    # The converter may put large data after the flatbuffer, at offsets that packing would spoil.
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    for graph in model.subgraphs:
        _fill(graph, "tensors", "inputs", "outputs", "operators")
        for op in graph.operators:
            _fill(op, "inputs", "outputs", "intermediates")
            if (offset := op.largeCustomOptionsOffset) > 1:
                op.customOptions = list(content[offset : offset + op.largeCustomOptionsSize])
                op.largeCustomOptionsOffset = op.largeCustomOptionsSize = 0
    return model


def pack(model: Model) -> bytes:
    model.buffers = [_AlignedBuffer(buffer.data) for buffer in model.buffers]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def type_name(tensor: Any) -> str:
    return str(_TYPE_NAMES.get(tensor.type, "unknown"))


def _fill(record: Any, *fields: str) -> None:
    for field in fields:
        if getattr(record, field) is None:
            setattr(record, field, [])


class _AlignedBuffer(schema.BufferT):  # type: ignore[misc]
    """The generated class does not align its data as the schema asks."""

    def __init__(self, data: Any) -> None:
        super().__init__()
        self.data = data

    def Pack(self, builder: Any) -> Any:  # noqa: N802
        if self.data is not None:
            builder.Prep(_BUFFER_ALIGNMENT, len(self.data))
        return super().Pack(builder)
