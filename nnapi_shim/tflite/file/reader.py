"""A file's subgraphs and nodes. Each is checked when it is first asked for."""

import struct
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as generated

from nnapi_shim._cached import cached_property
from nnapi_shim._ffi import ffi
from nnapi_shim._frontend import ModelError
from nnapi_shim._interruptions import pass_on_interruption
from nnapi_shim.tflite.file import schemas
from nnapi_shim.tflite.file.schemas import numbers, text
from nnapi_shim.tflite.file.tensors import blockwise_details, read_tensor
from nnapi_shim.tflite.model import constants
from nnapi_shim.tflite.model.graph import (
    Array,
    Body,
    Model,
    Node,
    Subgraph,
    Tensor,
    called_indices,
    checked_body,
)

_MAX_NODES = ffi.integer_const("SHIM_MAX_OPERATIONS")
_MAX_DEPTH = 32  # Of subgraphs that call each other.


class DamageError(ModelError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"it is cut short or damaged: {cause}")


@contextmanager
def reading(part: str) -> Iterator[None]:
    """The flatbuffers package checks nothing, but Python checks each of its reads."""
    try:
        yield
    except DamageError:
        raise
    except ModelError as error:
        raise DamageError(f"{part} {error}") from None
    except (struct.error, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as e:
        pass_on_interruption(e)
        raise DamageError(f"{part} has an offset or an index out of range") from None


def checked(index: int, count: int, noun: str) -> int:
    if not 0 <= index < count:
        raise ModelError(f"names {noun} {index}, but there are {count}")
    return index


class FileModel(Model):
    """Everything raises ModelError. Constants are views of `content`."""

    def __init__(self, content: memoryview) -> None:
        super().__init__()
        self.schema = schemas.BY_IDENTIFIER[bytes(content[4:8])]
        self._bytes = np.frombuffer(content, np.int8)
        self._subgraphs: dict[int, FileSubgraph] = {}
        self.origins: dict[Node, Node] = {}  # The file's node, for each that spells one out.
        self._callers: list[FileSubgraph] = []  # Those whose nodes are being read.
        with reading("the model"):
            self.root = root = generated.Model.GetRootAs(content)
            self.subgraph_count, self._buffer_count = root.SubgraphsLength(), root.BuffersLength()
            codes = map(root.OperatorCodes, range(root.OperatorCodesLength()))
            self.operator_codes = list(map(self._operator_code, codes))

    def subgraph(self, index: int) -> "FileSubgraph":
        if index not in self._subgraphs:
            raw = self.root.Subgraphs(checked(index, self.subgraph_count, "subgraph"))
            self._subgraphs[index] = FileSubgraph(self, index, raw)
        return self._subgraphs[index]

    def buffer(self, index: int) -> Array | None:
        """As int8. None if it is empty."""
        if index == 0:
            return None
        buffer = self.root.Buffers(checked(index, self._buffer_count, "buffer"))
        return self.data(buffer.DataAsNumpy(), buffer.Offset(), buffer.Size())

    def data(self, inline: Any, offset: int, size: int) -> Array | None:
        """Large data follow the flatbuffer."""
        if offset > 1 and offset + size > self._bytes.size:
            raise ModelError(f"ends at byte {offset + size} of {self._bytes.size}")
        found = self._bytes[offset : offset + size] if offset > 1 else inline
        return None if isinstance(found, int) or not found.size else found.view(np.int8)

    @contextmanager
    def entering(self, subgraph: "FileSubgraph") -> Iterator[None]:
        if subgraph in self._callers:
            raise DamageError(f"subgraph {subgraph.index} calls itself")
        if len(self._callers) == _MAX_DEPTH:
            raise DamageError(f"its subgraphs are nested more than {_MAX_DEPTH} deep")
        self._callers.append(subgraph)
        try:
            yield
        finally:
            self._callers.pop()

    def _operator_code(self, raw: Any) -> tuple[str, bool, int]:
        """The name, whether it is a custom op's, and the version."""
        # A writer may fill only one of the two fields, and circle's own codes are negative. The
        # generated accessor would take the byte for any that is below 127.
        byte, word = raw.DeprecatedBuiltinCode(), raw._tab.Offset(10)
        word = word and struct.unpack_from("<i", raw._tab.Bytes, raw._tab.Pos + word)[0]
        code = min(byte, word) if min(byte, word) < 0 else max(byte, word)
        name = self.schema.operators.get(code, f"builtin {code}")
        is_custom = name == "CUSTOM"
        return text(raw.CustomCode()) if is_custom else name, is_custom, raw.Version()


class FileSubgraph(Subgraph):
    model: FileModel

    def __init__(self, model: FileModel, index: int, raw: Any) -> None:
        self.model, self._index, self._raw = model, index, raw
        self._tensors: dict[int, Tensor] = {}
        # Once the nodes are read: the new value of each input that one of them overwrites.
        self.overwritten: dict[Tensor, Tensor] = {}
        with reading(f"subgraph {index}"):
            self._tensor_count = raw.TensorsLength()
            self.inputs = list(map(self.tensor, numbers(raw.InputsAsNumpy())))
            self.outputs = list(map(self.tensor, numbers(raw.OutputsAsNumpy())))

    @property
    def index(self) -> int:
        return self._index

    @property
    def digest(self) -> str:
        raise NotImplementedError("schedules apply only under the delegate")

    @cached_property
    def nodes(self) -> list[Node]:
        with reading(f"subgraph {self.index}"), self.model.entering(self):
            if (count := self._raw.OperatorsLength()) > _MAX_NODES:
                raise ModelError(f"has {count} nodes; the limit is {_MAX_NODES}")
            nodes = list(map(self._read_node, range(count)))
            self._check_order(nodes)
        return self._spelled_out(nodes) if self.model.schema is schemas.CIRCLE else nodes

    def as_body(self, input_count: int, output_count: int) -> tuple[Hashable, Body]:
        if (len(self.inputs), len(self.outputs)) != (input_count, output_count):
            raise DamageError(f"subgraph {self.index} does not fit a node that calls it")
        body = checked_body(self.nodes, self.inputs, self.outputs)
        return _body_key(body), body

    def name_of(self, tensor: Tensor) -> str:
        with reading(f"tensor {tensor.index} of subgraph {self.index}"):
            return text(self._raw.Tensors(tensor.index).Name())

    def tensor(self, index: int) -> Tensor:
        if index not in self._tensors:
            raw = self._raw.Tensors(checked(index, self._tensor_count, "tensor"))
            with reading(f"tensor {index} of subgraph {self.index}"):
                stored, schema = self.model.buffer(raw.Buffer()), self.model.schema
                tensor = self._tensors[index] = read_tensor(raw, index, stored, schema)
                if tensor.packed_bits and (blocks := blockwise_details(raw, schema)):
                    scales = self.tensor(blocks.Scales())
                    tensor.block_scales = constants.block_scales(tensor, scales, blocks.BlockSize())
        return self._tensors[index]

    def _read_node(self, index: int) -> Node:
        with reading(f"node {index} of subgraph {self.index}"):
            raw, codes = self._raw.Operators(index), self.model.operator_codes
            name, is_custom, version = codes[checked(raw.OpcodeIndex(), len(codes), "operator")]
            node = Node(
                index,
                name,
                operands=[
                    None if i == -1 else self.tensor(i) for i in numbers(raw.InputsAsNumpy())
                ],
                outputs=self._present(raw.OutputsAsNumpy()),
                intermediates=self._present(raw.IntermediatesAsNumpy()),
                version=version,
            )
            if is_custom:
                place = raw.LargeCustomOptionsOffset(), raw.LargeCustomOptionsSize()
                options = self.model.data(raw.CustomOptionsAsNumpy(), *place)
                node.custom_options = b"" if options is None else options.tobytes()
                return node
            node.params = schemas.read_params(name, raw)
            callees = tuple(map(self.model.subgraph, called_indices(node.params)))
        for callee in callees:
            callee.nodes  # noqa: B018  # Reading them finds any cycle.
        self.model.read_bodies(node)
        return node

    def _spelled_out(self, nodes: Sequence[Node]) -> list[Node]:
        from nnapi_shim.tflite.file.circle import Spelling

        uses = Counter([*self.outputs, *(tensor for node in nodes for tensor in node.inputs)])
        spelling = Spelling(nodes, {t for t in self.inputs if uses[t] == 1 and self.index == 0})
        self.overwritten = spelling.overwritten
        self.model.origins |= {node: nodes[node.index] for node in spelling.nodes}
        return spelling.nodes

    def _present(self, indices: Any) -> list[Tensor]:
        return [self.tensor(index) for index in numbers(indices) if index != -1]

    def _check_order(self, nodes: Sequence[Node]) -> None:
        """Each tensor is written once, before it is read. That rules out cycles."""
        ready = set(self.inputs)
        if len(ready) < len(self.inputs) or any(tensor.is_constant for tensor in ready):
            raise ModelError("has an input that is a constant, or is listed twice")

        def require(tensor: Tensor, reader: str) -> None:
            if tensor in ready or tensor.is_constant or tensor.is_variable or tensor.defect:
                return
            if 0 not in tensor.shape:
                raise ModelError(f"has not computed tensor {tensor.index} for {reader}")
            tensor.load = lambda: np.zeros(tensor.shape, tensor.dtype)

        for node in nodes:
            shape = node.optional(1) if node.name == "RESHAPE" else None
            if shape and not (shape in ready or shape.is_constant):
                del node.operands[1:]  # Old converters leave it unwritten, and fill the options.
            for tensor in node.inputs:
                require(tensor, f"node {node.index}")
            for tensor in node.outputs:
                if tensor in ready or tensor.is_constant:
                    raise ModelError(f"overwrites tensor {tensor.index} in node {node.index}")
                ready.add(tensor)
            if not node.defect:
                constants.fold(node)
        for tensor in self.outputs:
            require(tensor, "its outputs")


def _body_key(body: Body) -> Hashable:
    """The same only for bodies that compute the same."""
    tensors: dict[Tensor | None, int] = {None: -1}

    def wiring(*groups: Sequence[Tensor | None]) -> Hashable:
        return tuple(tuple(tensors.setdefault(t, len(tensors)) for t in each) for each in groups)

    nodes = [
        (
            (node.name, node.defect, node.custom_options),
            node.settings,
            wiring(node.operands, node.outputs, node.intermediates),
        )
        for node in body.nodes
    ]
    ends = wiring(body.inputs, body.outputs)
    return ends, *nodes, *(_tensor_key(tensor) for tensor in tensors if tensor)


def _tensor_key(tensor: Tensor) -> Hashable:
    if tensor.defect:
        return tensor
    key = tensor.dtype, tensor.packed_bits, tensor.shape, tensor.open_axes
    scales = tensor.scales, tensor.zero_points, tensor.axis
    if not tensor.is_constant:
        return key, scales
    values = constants.stored_values(tensor)
    is_small = values.nbytes <= constants.MAX_COMPARED_BYTES
    return key, scales, values.tobytes() if is_small else values.ctypes.data
