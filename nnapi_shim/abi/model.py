"""Builds a source graph from the Model calls. A call that raises has changed nothing."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from nnapi_shim import _native, ops
from nnapi_shim._enums import EXTENSION_BASE, Copying, OperandCode, OperationCode
from nnapi_shim._ffi import ffi
from nnapi_shim._record import NamedTuple
from nnapi_shim.abi import oem
from nnapi_shim.abi.conversion import read_operand_type, stored_shape, view
from nnapi_shim.abi.descriptor import read_descriptor
from nnapi_shim.compiler import ShapeInference
from nnapi_shim.graph import Graph, ModelError, Node, Origin, PerAxis, Tensor
from nnapi_shim.graph.constant import Stored, as_bytes
from nnapi_shim.graph.limits import MAX_NESTING, MAX_OPERANDS, MAX_OPERATIONS, check_limits
from nnapi_shim.graph.tensor import SMALL_BYTES
from nnapi_shim.graph.verify import sort_nodes, verify
from nnapi_shim.ops import Operator
from nnapi_shim.ops.schema.binding import signature
from nnapi_shim.ops.schema.operand_types import code_of

_Node = Node[Operator | None]  # An OEM operation has no `op`.

_OPERAND_CODES = {int(code): code for code in OperandCode} | oem.STAND_INS
_CODES = {int(code): code for code in OperationCode}
_EXTENDED_CODES = {EXTENSION_BASE + code: code for code in OperationCode if code < EXTENSION_BASE}


class Model(NamedTuple):
    """A finished model."""

    graph: Graph[Operator]
    # In the caller's order, and with the OEM operations that the graph leaves out.
    operations: tuple[_Node, ...]
    operands: Sequence[Tensor]
    relaxed: bool
    nesting: int
    size: int  # Its operations, and those of the models that it calls, once for each call.

    def check_runnable(self) -> None:
        for node in self.operations:
            if node.op is None:
                raise ModelError(oem.refusal(node))

    def left_to_infer(self) -> tuple[ShapeInference, Sequence[Node[Operator]]]:
        return ShapeInference(), self.graph.nodes


class _Operation(NamedTuple):
    inputs: Sequence[int]
    outputs: Sequence[int]
    node: _Node  # Of the operands as they were when it was added.


class ModelBuilder:
    def __init__(self) -> None:
        self.relaxed = False
        self.operands: list[Tensor] = []
        self._operations: list[_Operation] = []
        self._inputs: Sequence[int] = ()
        self._outputs: Sequence[int] = ()
        self._ports: set[int] = set()  # Every operand that was ever named an input or an output.
        self._oem_codes: dict[int, int] = {}  # By operand.
        self._called: dict[object, Model] = {}  # By graph.
        self._uncopied: list[tuple[int, object, Any]] = []  # An operand, its data and the source.
        self._operators: dict[Hashable, Operator] = {}  # By code and signature.
        self._inference = ShapeInference()
        self._inferred = 0  # How many of the operations it has seen.

    def add_operand(self, c_type: Any) -> None:
        index, code = len(self.operands), c_type.type
        if index == MAX_OPERANDS:
            raise ModelError(f"the model has reached the limit of {MAX_OPERANDS} operands")
        type = read_operand_type(_OPERAND_CODES[code], c_type)
        operand = Tensor(type, None, f"operand {index}")
        # One without a shape meets the limits in an execution, as on Android.
        if type.dims and type.has_shape:
            check_limits(type, operand.name)
        self.operands.append(operand)
        if code in oem.STAND_INS:
            self._oem_codes[index] = code

    def omit(self, index: int) -> None:
        operand = self._operand(index)
        self.operands[index] = Tensor(operand.type, name=operand.name, omitted=True)

    def set_value(self, index: int, data: Any, size: int, copying: Copying) -> None:
        operand = self._operand(index)
        if code_of(operand) == OperandCode.MODEL:
            raise _fault(operand, "takes its value from setOperandValueFromModel")
        if not operand.type.has_shape:
            raise _fault(operand, "cannot have a value, as its shape is not fully known")
        if size != operand.type.nbytes and self._oem_codes.get(index) != oem.SCALAR:
            raise _fault(operand, f"takes {operand.type.nbytes} bytes, not {size}")
        if copying == Copying.AT_FINISH:
            value = np.zeros(stored_shape(operand.type), operand.dtype)
        elif copying == Copying.NOW:
            value = view(operand.type, data).copy()
        else:
            value = view(operand.type, data)
        is_small = size <= SMALL_BYTES and operand.element.bits >= 8
        self.operands[index] = Tensor(
            operand.type, value if is_small else Stored(value), operand.name
        )
        if copying == Copying.AT_FINISH:
            self._uncopied.append((index, self.operands[index].data, data))

    def set_subgraph(self, index: int, model: Model) -> None:
        operand = self._operand(index)
        if code_of(operand) != OperandCode.MODEL:
            raise _fault(operand, "must be MODEL to take a model as its value")
        model.check_runnable()
        if model.nesting == MAX_NESTING:
            raise ModelError(f"{operand.name} would nest models past the limit of {MAX_NESTING}")
        self.operands[index] = Tensor(operand.type, name=operand.name, subgraph=model.graph)
        self._called[model.graph] = model

    def set_channel_scales(self, index: int, axis: int, count: int, scales: Any) -> None:
        operand = self._operand(index)
        if code_of(operand) != OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL:
            raise _fault(operand, "must be TENSOR_QUANT8_SYMM_PER_CHANNEL to take channel scales")
        dims = operand.type.dims or ()
        if axis >= len(dims) or dims[axis] != count:
            raise _fault(operand, f"does not have {count} channels along axis {axis}")
        channels = PerAxis(axis, np.frombuffer(ffi.buffer(scales, 4 * count), np.float32))
        if not 0 < channels.scales.min(initial=1) <= channels.scales.max(initial=1) < math.inf:
            raise _fault(operand, "has a channel scale that is not a positive number")
        type = replace(operand.type, quantization=channels)
        self.operands[index] = Tensor(type, operand.data, operand.name, operand.omitted)

    def describe(self, index: int, descriptor: Any) -> None:
        operand = self._operand(index)
        if code_of(operand) != OperandCode.TENSOR_DESCRIBED or _has_value(operand):
            raise _fault(operand, "is not of an extension's type that awaits its descriptor")
        try:
            type = read_descriptor(descriptor, operand.type)
        except ModelError as error:
            raise _fault(operand, str(error)) from None
        check_limits(type, operand.name)
        is_empty = type.has_shape and 0 in type.shape
        value = np.zeros(type.shape, type.dtype) if is_empty else None
        self.operands[index] = Tensor(type, value, operand.name)

    def add_operation(
        self, code: int, inputs: Sequence[int], outputs: Sequence[int], source_node: int | None
    ) -> None:
        if len(self._operations) == MAX_OPERATIONS:
            raise ModelError(f"the model has reached the limit of {MAX_OPERATIONS} operations")
        node = self._node(code, inputs, outputs, source_node)
        self._operations.append(_Operation(inputs, outputs, node))

    def left_to_infer(self) -> tuple[ShapeInference, Sequence[Node[Operator]]]:
        """The inference so far, and the operations that were added since this was last asked."""
        added, self._inferred = self._operations[self._inferred :], len(self._operations)
        return self._inference, _runnable(operation.node for operation in added)

    def is_standard(self, code: int, inputs: Sequence[int], outputs: Sequence[int]) -> bool:
        """Raises if not even the extended form takes these operands."""
        (node,) = _runnable([self._node(EXTENSION_BASE + code, inputs, outputs)])
        return self._inference.is_standard(node)

    def identify(self, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        ports = set(self._ports)
        for index in (*inputs, *outputs):
            operand = self._operand(index)
            if index in ports or _has_value(operand):
                raise _fault(operand, "is an input, an output or a constant already")
            ports.add(index)
        self._inputs, self._outputs, self._ports = inputs, outputs, ports

    def finish(self) -> Model:
        if not self._operations:
            raise ModelError("the model has no operation")
        nesting, size = self._extent()
        for index, data, source in self._uncopied:
            if (operand := self.operands[index]).data is data:  # Else the source may be gone.
                operand.stored_bytes[:] = as_bytes(view(operand.type, source))
        nodes = tuple(map(self._final_node, self._operations))
        inputs, outputs = self._tensors(self._inputs), self._tensors(self._outputs)
        graph = Graph(sort_nodes(nodes), inputs, outputs)
        verify(graph)
        self._check_operands({*inputs, *graph.producers()})
        runnable = Graph(_runnable(graph.nodes), inputs, outputs)
        return Model(runnable, nodes, self.operands, self.relaxed, nesting, size)

    def _extent(self) -> tuple[int, int]:
        """The depth of calls, and the operations with those of the models that are called."""
        callers = self._operations if self._called else ()
        graphs = (self.operands[i].subgraph for each in callers for i in each.inputs)
        called = [self._called[graph] for graph in graphs if graph]
        size = len(self._operations) + sum(model.size for model in called)
        if size > MAX_OPERATIONS:
            raise ModelError(
                f"with the models that it calls, the model has {size} operations; "
                f"the limit is {MAX_OPERATIONS}"
            )
        return max((model.nesting + 1 for model in called), default=0), size

    def _operand(self, index: int, user: Origin | None = None) -> Tensor:
        if 0 <= index < len(self.operands):
            return self.operands[index]
        cause = f"there is no operand {index} among {len(self.operands)}"
        raise ModelError(f"{user}: {cause}" if user else cause)

    def _tensors(self, indices: Sequence[int], user: Origin | None = None) -> tuple[Tensor, ...]:
        if indices and max(indices) >= len(self.operands):  # They are unsigned.
            self._operand(max(indices), user)
        return tuple(map(self.operands.__getitem__, indices))

    def _node(
        self,
        code: int,
        inputs: Sequence[int],
        outputs: Sequence[int],
        source_node: int | None = None,
    ) -> _Node:
        operation = _CODES.get(code, _EXTENDED_CODES.get(code))
        if operation is None and code != oem.OPERATION:
            raise ModelError(f"{code} is not an operation type")
        name = "OEM_OPERATION" if operation is None else operation.name
        origin = Origin.of(len(self._operations), name, source_node)
        operands = self._tensors(inputs, origin), self._tensors(outputs, origin)
        if operation is None:
            return Node(None, *operands, origin)
        for index in self._oem_codes.keys() & {*inputs, *outputs}:
            raise ModelError(f"{origin}: operand {index} has an OEM type")
        key = code, signature(*operands)
        if known := self._operators.get(key):
            return Node(known, *operands, origin)
        extended, lenient = code >= EXTENSION_BASE, _native.setting_lenient()
        node = ops.bind(operation, *operands, extended=extended, lenient=lenient, origin=origin)
        self._operators[key] = node.op
        return node

    def _final_node(self, operation: _Operation) -> _Node:
        """An operand may get its value or its scales after an operation has named it."""
        node, op = operation.node, operation.node.op
        inputs, outputs = self._tensors(operation.inputs), self._tensors(operation.outputs)
        if (inputs, outputs) == (node.inputs, node.outputs):
            return node
        if op is None:
            return replace(node, inputs=inputs, outputs=outputs)
        return ops.bind(
            op.code, inputs, outputs, extended=op.extended, lenient=op.lenient, origin=node.origin
        )

    def _check_operands(self, written: set[Tensor]) -> None:
        current_ports = {*self._inputs, *self._outputs}
        for index, operand in enumerate(self.operands):
            type = operand.type
            if index in self._ports and (_has_value(operand) or index not in current_ports):
                raise _fault(operand, "was named an input or an output, but is none any more")
            if not _has_value(operand) and operand not in written:
                raise _fault(operand, "is never written")
            if (
                code_of(type) == OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL
                and not type.is_quantized
            ):
                raise _fault(operand, "has no channel scales")
            if type.element.bits < 8 and not operand.is_constant:
                raise _fault(operand, "is packed, which only a constant may be")
            is_plain = not type.is_quantized and index not in self._oem_codes
            if is_plain and (type.zero_point != 0 or not 0 <= type.scale < math.inf):
                raise _fault(operand, "must have zero point 0 and a scale of 0 or more")


def _runnable(nodes: Iterable[_Node]) -> tuple[Node[Operator], ...]:
    return tuple(cast("Node[Operator]", node) for node in nodes if node.op is not None)


def _has_value(operand: Tensor) -> bool:
    return operand.is_constant or operand.omitted or operand.subgraph is not None


def _fault(operand: Tensor, cause: str) -> ModelError:
    return ModelError(f"{operand.name}, {operand.type}, {cause}")
