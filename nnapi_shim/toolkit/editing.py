"""A .tflite file as the schema's objects, which can be changed and written out again."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from nnapi_shim.tflite.model import constants
from nnapi_shim.tflite.model.graph import Array

Model = Any  # A schema.ModelT.

_BUFFER_ALIGNMENT = 16
_MAX_INLINE_BYTES = 1 << 28  # The builder copies its data often, and ends at 2 GiB.
PACKED_BITS = constants.PACKED_BITS | {"uint4": 4}
_OP_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_TYPE_NAMES = {
    code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()
}


def unpack(content: bytes | memoryview) -> Model:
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


def pack(model: Model, identifier: bytes = b"TFL3", data_follow: bool = False) -> bytes:
    """Tensors' data follow the flatbuffer if they are large, or with `data_follow`."""
    buffers = [_AlignedBuffer(buffer.data) for buffer in model.buffers]
    data = {i: b.data for i, b in enumerate(buffers) if b.data is not None and len(b.data)}
    if not data_follow and sum(map(len, data.values())) <= _MAX_INLINE_BYTES:
        return _flatbuffer(model, buffers, identifier)
    for entry in model.metadata or ():
        data.pop(entry.buffer, None)  # Its readers look only inside.
    for index, each in data.items():
        buffers[index] = schema.BufferT(offset=1, size=len(each))
    # The flatbuffer's length does not depend on the offsets.
    end, tail = len(_flatbuffer(model, buffers, identifier)), []
    for index, each in data.items():
        padding = -end % _BUFFER_ALIGNMENT
        buffers[index].offset = end + padding
        end += padding + len(each)
        tail += [bytes(padding), each]
    return b"".join([_flatbuffer(model, buffers, identifier), *tail])


def _flatbuffer(model: Model, buffers: list[Any], identifier: bytes) -> bytes:
    model, builder = copy.copy(model), flatbuffers.Builder()
    model.buffers = buffers
    builder.Finish(model.Pack(builder), file_identifier=identifier)
    return bytes(builder.Output())


def op_name(model: Model, op: Any) -> str:
    code = model.operatorCodes[op.opcodeIndex]
    codes = code.builtinCode, code.deprecatedBuiltinCode  # Circle's own are negative.
    return str(_OP_NAMES.get(min(codes) if min(codes) < 0 else max(codes), "UNKNOWN"))


def text(field: bytes | None) -> str:
    return (field or b"").decode(errors="replace")


def callees(op: Any) -> list[int]:
    """The index of each subgraph that the operator calls."""
    return [int(n) for options, name in _call_fields(op) for n in np.ravel(getattr(options, name))]


def renumber_calls(op: Any, renumber: Callable[[int], int]) -> None:
    for options, name in _call_fields(op):
        old = getattr(options, name)
        setattr(options, name, list(map(renumber, old)) if np.ndim(old) else renumber(old))


def _call_fields(op: Any) -> Iterator[tuple[Any, str]]:
    for options in filter(None, (op.builtinOptions, op.builtinOptions2)):
        for name, value in vars(options).items():
            if name.endswith(("SubgraphIndex", "SubgraphIndices")) and value is not None:
                yield options, name


def stored_values(model: Model, tensor: Any) -> Array:
    """Of a dense constant, or else ValueError. Values of under a byte get one each."""
    data, name = model.buffers[tensor.buffer].data, type_name(tensor)
    if data is None or tensor.sparsity is not None:
        raise ValueError("not a dense constant")
    shape = () if tensor.shape is None else tuple(map(int, tensor.shape))
    if bits := PACKED_BITS.get(name):
        return constants.Packed(data if name == "uint4" else data.view(np.int8), shape, bits)()
    if name == "bfloat16":
        return np.reshape((data.view(np.uint16).astype(np.uint32) << 16).view(np.float32), shape)
    if name not in np.sctypeDict:
        raise ValueError(f"NumPy has no {name}")
    return np.reshape(data.view(name), shape)


def stored_bytes(values: Array, type: str) -> Array:
    """A buffer's data, from values as `stored_values` gives them."""
    data = np.frombuffer(values.tobytes(), np.uint8)
    if bits := PACKED_BITS.get(type):
        low_bits = np.unpackbits(data[:, None], axis=1, count=bits, bitorder="little")
        return np.packbits(low_bits, bitorder="little")
    return data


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
