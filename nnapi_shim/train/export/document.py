"""A .tflite or circle file, opened so that all which is not changed is written back."""

import copy
import io
import zipfile
from collections.abc import Iterator
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from nnapi_shim._frontend import Array, ModelError, Shape
from nnapi_shim.tflite.file.reader import DamageError, reading
from nnapi_shim.tflite.file.schemas import CIRCLE_OPTIONS, union_member
from nnapi_shim.toolkit.data.metadata import ARCHIVE_DAMAGE
from nnapi_shim.toolkit.data.tables import Fields, Scalar, Table
from nnapi_shim.toolkit.editing import op_name, pack, stored_bytes, stored_values, type_name, unpack

Tensor = Any  # A schema.TensorT.
Operator = Any  # A schema.OperatorT.

UNPACKING = ("DENSIFY", "DEQUANTIZE")
_CIRCLE_KINDS = {tag: [*fields.values()] for tag, fields in CIRCLE_OPTIONS.values()}


class Document:
    """The schema's objects, with one subgraph in hand, and the files that are packed after them.

    TFLite's classes hold a circle file too. Where circle has a byte they see the low one of an int.
    """

    def __init__(self, content: bytes | memoryview, subgraph: int = 0) -> None:
        self.identifier = bytes(content[4:8])
        with reading("the model"):
            self.model, root = unpack(content), schema.Model.GetRootAs(content)
            buffers = map(root.Buffers, range(root.BuffersLength()))
            self._data_follow = any(buffer.Offset() > 1 for buffer in buffers)
            unknown = next(self._unknown_parts(root), None)
        if unknown:
            raise ModelError(f"a copy would lose {unknown} that this LiteRT's schema lacks")
        self.files = _packed_files(content)
        self._once_used = self._buffers_in_use()
        self._take(subgraph)

    def at(self, subgraph: int) -> "Document":
        """The same file, with another subgraph in hand."""
        other = copy.copy(self)
        other._take(subgraph)
        return other

    def _take(self, subgraph: int) -> None:
        self.subgraph, self.graph = subgraph, self.model.subgraphs[subgraph]
        self.tensors: list[Tensor] = self.graph.tensors
        self.operators: list[Operator] = self.graph.operators
        for op in self.operators:
            op.inputs, op.outputs = list(map(int, op.inputs)), list(map(int, op.outputs))
        self._producers = {index: op for op in self.operators for index in op.outputs}

    def name_of(self, op: Operator) -> str:
        return op_name(self.model, op)

    @property
    def is_circle(self) -> bool:
        return self.identifier == b"CIR0"

    def shape(self, index: int) -> Shape:
        sizes = self.tensors[index].shape
        return () if sizes is None else tuple(map(int, sizes))

    def values(self, index: int) -> Array:
        """Of a dense constant, as they are stored."""
        return stored_values(self.model, self.tensors[index])

    def producer(self, index: int) -> Operator | None:
        return self._producers.get(index)

    def readers(self, index: int) -> list[Operator]:
        return [op for op in self.operators if index in op.inputs]

    def stored(self, index: int) -> int:
        """The tensor that this one is unpacked from, or else itself."""
        while (op := self.producer(index)) and self.name_of(op) in UNPACKING:
            index = op.inputs[0]
        return index

    def is_fixed(self, index: int) -> bool:
        """Whether it is left out, a constant, or one that has been unpacked."""
        return index < 0 or self.is_constant(self.stored(index))

    def is_constant(self, index: int) -> bool:
        data = self.model.buffers[self.tensors[index].buffer].data if index >= 0 else None
        return data is not None and len(data) > 0

    def store(self, tensor: Tensor, values: Array) -> None:
        """In a new buffer, since converters give equal constants the same one."""
        tensor.buffer = self._add_buffer(stored_bytes(values, type_name(tensor)))

    def add_tensor(self, tensor: Tensor) -> int:
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def add_like(self, index: int, sizes: Shape, name: bytes) -> int:
        """A result with the type, quantisation and batch of another, and then these sizes."""
        tensor = copy.deepcopy(self.tensors[index])
        tensor.name, tensor.shape = name, [tensor.shape[0], *sizes]
        if tensor.shapeSignature is not None and len(tensor.shapeSignature):
            tensor.shapeSignature = [tensor.shapeSignature[0], *sizes]
        return self.add_tensor(tensor)

    def add_constant(self, name: bytes, values: Array) -> int:
        kind = getattr(schema.TensorType, values.dtype.name.upper())
        tensor = schema.TensorT(shape=[*values.shape], type=kind, name=name, hasRank=True)
        self.store(tensor, values)
        return self.add_tensor(tensor)

    def add_operator(
        self, name: str, inputs: list[int], output: int, options: Any, before: Operator = None
    ) -> None:
        """One of the first 127 builtins, by default after all others."""
        code, codes = getattr(schema.BuiltinOperator, name), self.model.operatorCodes
        op = schema.OperatorT(len(codes), inputs, [output], builtinOptions=options)
        op.builtinOptionsType = getattr(schema.BuiltinOptions, _table_name(options))
        codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code))
        self.operators.insert(self.operators.index(before) if before else len(self.operators), op)

    def remove_unread(self, index: int) -> None:
        """With all that it alone needs. Indices stay, so a tensor or a code goes only if last."""
        if index < 0 or index in (*self.graph.inputs, *self.graph.outputs) or self.readers(index):
            return
        if index == len(self.tensors) - 1:
            self.tensors.pop()
        if op := self._producers.pop(index, None):
            self.operators.remove(op)
            codes = (each.opcodeIndex for graph in self.model.subgraphs for each in graph.operators)
            del self.model.operatorCodes[max(op.opcodeIndex, max(codes) + 1) :]
            for each in sorted(op.inputs, reverse=True):
                self.remove_unread(each)

    def resize(self, index: int, axis: int, size: int) -> None:
        tensor = self.tensors[index]
        for field in ("shape", "shapeSignature"):
            if (sizes := getattr(tensor, field)) is not None and len(sizes):
                setattr(tensor, field, sizes := list(sizes))
                sizes[axis] = size

    def replace_output(self, old: int, new: int) -> None:
        self.graph.outputs = [new if index == old else index for index in self.graph.outputs]
        for signature in self.model.signatureDefs or ():
            for end in signature.outputs or ():
                if (signature.subgraphIndex, end.tensorIndex) == (self.subgraph, old):
                    end.tensorIndex = new

    def own_operand(self, op: Operator, position: int) -> int:
        """The index of a constant that only this operand is, which may take a copy."""
        index: int = op.inputs[position]
        uses = [*self.graph.outputs, *(i for each in self.operators for i in each.inputs)]
        if uses.count(index) > 1:
            index = self.add_tensor(tensor := copy.deepcopy(self.tensors[index]))
            tensor.name = (tensor.name or b"") + b"/%d" % index
            self.set_operand(op, position, index)
        return index

    @staticmethod
    def set_operand(op: Operator, position: int, index: int) -> None:
        op.inputs = [*op.inputs[:position], index, *op.inputs[position + 1 :]]

    def metadata(self, name: bytes) -> bytes | None:
        entry = next((each for each in self.model.metadata or () if each.name == name), None)
        data = self.model.buffers[entry.buffer].data if entry else None
        return None if data is None else bytes(data)

    def set_metadata(self, name: bytes, content: bytes) -> None:
        entries = {each.name: each for each in self.model.metadata or ()}
        if name not in entries:
            entries[name] = schema.MetadataT(name=name)
            self.model.metadata = [*(self.model.metadata or ()), entries[name]]
        entries[name].buffer = self._add_buffer(np.frombuffer(content, np.uint8))

    def remove_metadata(self, name: bytes) -> None:
        if self.model.metadata:
            self.model.metadata = [each for each in self.model.metadata if each.name != name]

    def content(self) -> bytes:
        for index in self._once_used - self._buffers_in_use():
            self.model.buffers[index] = schema.BufferT()
        stream = io.BytesIO(pack(self.model, self.identifier, self._data_follow))
        if self.files:
            stream.seek(0, io.SEEK_END)
            with zipfile.ZipFile(stream, "w") as archive:
                for name, content in self.files.items():
                    # TFLite's readers take only stored files. The date is left at its default.
                    archive.writestr(zipfile.ZipInfo(name), content)
        return stream.getvalue()

    def _add_buffer(self, data: Array) -> int:
        self.model.buffers.append(schema.BufferT(data=data))
        self._once_used.add(len(self.model.buffers) - 1)
        return len(self.model.buffers) - 1

    def _buffers_in_use(self) -> set[int]:
        model = self.model
        users = [*(t for graph in model.subgraphs for t in graph.tensors), *(model.metadata or ())]
        listed = () if model.metadataBuffer is None else model.metadataBuffer
        return {*(user.buffer for user in users), *listed}

    def _unknown_parts(self, root: Any) -> Iterator[str]:
        """What `unpack` has dropped, but for circle's own options, which it puts back."""
        yield from _unknown_fields(root)
        for number, graph in enumerate(self.model.subgraphs):
            raw_graph = root.Subgraphs(number)
            yield from _unknown_fields(raw_graph)
            for raw in map(raw_graph.Tensors, range(len(graph.tensors))):
                yield from _unknown_fields(raw, raw.Quantization())
            for index, op in enumerate(graph.operators):
                raw = raw_graph.Operators(index)
                yield from _unknown_fields(raw)
                if kinds := _CIRCLE_KINDS.get(op.builtinOptionsType):
                    op.builtinOptions = _scalars(raw.BuiltinOptions(), kinds)
                    continue
                for options, table in (
                    (op.builtinOptions, raw.BuiltinOptions()),
                    (op.builtinOptions2, raw.BuiltinOptions2()),
                ):
                    if options is not None:
                        yield from _unknown_fields(union_member(_table_name(options), table))
                    elif table is not None and _table(table).numbers():
                        yield f"options of {self.name_of(op)}"


def _unknown_fields(*records: Any) -> Iterator[str]:
    for record in filter(None, records):
        name = type(record).__name__
        if max(_table(record._tab).numbers(), default=-1) >= _slot_count(name):
            yield f"a field of the table {name}"


@cache
def _slot_count(table: str) -> int:
    counts: list[int] = []
    getattr(schema, f"{table}Start")(SimpleNamespace(StartObject=counts.append))
    return counts[0]


def _table_name(record: Any) -> str:
    return type(record).__name__.removesuffix("T")


def _table(raw: Any) -> Table:
    return Table(raw.Bytes, raw.Pos)


def _scalars(raw: Any, kinds: list[str]) -> Fields | None:
    if raw is None:
        return None
    return Fields({n: Scalar(kind, _table(raw).scalar(n, kind)) for n, kind in enumerate(kinds)})


def _packed_files(content: bytes | memoryview) -> dict[str, bytes]:
    """A model with metadata is also a zip archive of its files."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except ARCHIVE_DAMAGE:
        return {}
    try:
        return {name: archive.read(name) for name in archive.namelist()}
    except ARCHIVE_DAMAGE as error:
        raise DamageError(f"a file that is packed in it cannot be read: {error}") from None
