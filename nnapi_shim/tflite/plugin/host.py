"""Reading a model out of the host's TfLiteContexts, one for each subgraph (delegate/host.h)."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from nnapi_shim._cached import cached_property
from nnapi_shim._enums import Release, TfLiteAllocationType, TfLiteQuantizationType
from nnapi_shim._ffi import ffi
from nnapi_shim._record import NamedTuple
from nnapi_shim.tflite.model import constants
from nnapi_shim.tflite.model.codes import BUILTIN_NAMES
from nnapi_shim.tflite.model.graph import (
    Array,
    Body,
    Call,
    Model,
    Node,
    Shape,
    Subgraph,
    Tensor,
    called_indices,
    checked_body,
)
from nnapi_shim.tflite.model.refusals import Declined, Unsupported
from nnapi_shim.tflite.plugin.layouts import field_types
from nnapi_shim.tflite.plugin.params import read_params

# By TfLiteType.
_TYPE_NAMES = (
    "none float32 int32 uint8 int64 string bool int16 complex64 int8 float16 float64 complex128 "
    "uint64 resource variant uint32 uint16 int4 bfloat16 int2"
)
_TYPE_NAME = dict(enumerate(_TYPE_NAMES.split()))
_VOID = np.dtype("void")
_LIMITS = {
    "nodes": ffi.integer_const("SHIM_MAX_OPERATIONS"),
    "tensors": ffi.integer_const("SHIM_MAX_OPERANDS"),
}
_OUR_NAME = "NnapiShimDelegate"  # As delegate/kernel.c has it.


class Subset(NamedTuple):
    """Nodes that the host would replace by one, and the results that it needs from them."""

    nodes: tuple[Node, ...]
    outputs: tuple[Tensor, ...]


class HostModel(Model):
    """An interpreter's model. It lives as long as one of its nodes or subgraphs is held.

    It can be read only while the host's Prepare call lasts. Constants are views of the host's
    memory, which outlives its nodes and so our compilations.
    """

    def __init__(self, context: Any, host: Any) -> None:
        """`host` is a host_identity."""
        super().__init__()
        self.release, self.subgraph_count = _release(host), host.subgraph_count
        self._shows_ends = host.shows_ends
        self._context = context
        self._indices: dict[Any, int] = {}  # By context, of the subgraphs whose calls are noted.
        self._count = 0  # How many subgraphs are known to exist.

    def subgraph(self, index: int) -> "HostSubgraph":
        return HostSubgraph(self, index=index)

    def offered(self, context: Any) -> "HostSubgraph":
        self._context = context  # Only the one that is being offered lets us open the others.
        if self._indices:  # It may call a subgraph that was offered before it.
            self.locate(context)
        return HostSubgraph(self, context)

    def locate(self, context: Any) -> int | None:
        """The index of this subgraph. Notes its calls, and those of each that is known to exist.

        The host does not tell how many there are, and reports an error if we ask for one too many.
        """
        if self.release < Release.TFLITE_2_14:
            return None
        while context not in self._indices or len(self._indices) < self._count:
            index = len(self._indices)
            with self.opened(index) as found:
                self._note_calls(index, found)
            self._indices[found] = index
        return self._indices[context]

    @contextmanager
    def opened(self, index: int) -> Iterator[Any]:
        """The context of a subgraph."""
        if self.release < Release.TFLITE_2_14:
            raise Unsupported("a host older than TFLite 2.14 shows one subgraph at a time")
        found = ffi.new("TfLiteContext**")
        _check(self._context.AcquireSubgraphContext(self._context, index, found))
        try:
            yield found[0]
        finally:
            self._context.ReleaseSubgraphContext(self._context, index)

    def read_ends(self, context: Any, *counts: int) -> tuple[tuple[int, ...], ...]:
        """The indices of so many inputs and outputs of a subgraph. -1 is an unread input."""
        if self._shows_ends(context):
            members = ffi.cast("host_subgraph*", context)
            ends = _indices(members.inputs), _indices(members.outputs)
            are_tensors = all(-1 <= index < context.tensor_count for end in ends for index in end)
            if are_tensors and tuple(map(len, ends)) == counts:
                return ends
        raise Unsupported("the host does not show a body with so many inputs and outputs")

    def has_data(self, subgraph: int, tensor: int) -> bool:
        with self.opened(subgraph) as context:
            return bool(context.tensors[tensor].data)

    def _note_calls(self, caller: int, context: Any) -> None:
        for index in _own_nodes(context):
            raw, registration = _raw_node(context, index)
            op = BUILTIN_NAMES.get(registration.builtin_code, "")
            if any("subgraph" in name for name in field_types(op)):
                params = read_params(op, registration.version, raw.builtin_data, self.release)
                for callee in called_indices(params):
                    self.calls_to[callee].add(Call(caller, op))
                    self._count = max(self._count, callee + 1)


_models: WeakValueDictionary[Any, HostModel] = WeakValueDictionary()  # By the first context.


def read_subgraph(context: Any, host: Any) -> "HostSubgraph":
    """The subgraph that the host offers in Prepare."""
    model = HostModel(context, host)
    if model.release >= Release.TFLITE_2_14:
        with model.opened(0) as first:
            # An interpreter begins with that one, whose address may have been an earlier one's.
            if first == context:
                _models[first] = model
            model = _models.setdefault(first, model)
    return model.offered(context)


def read_snapshot(context: Any, host: Any) -> "HostSubgraph":
    """A subgraph of the C half's copy of a model, which can be read at any time."""
    return HostModel(context, host).offered(context)


def _release(host: Any) -> Release:
    if host.release == Release.TOO_OLD:
        raise Unsupported("the host is older than TFLite 2.7")
    return Release(host.release)


class HostSubgraph(Subgraph):
    """One with an `excess` would take minutes to read and refuse, so it shows no nodes.

    The one that is offered shows the nodes that run now. Any other shows those of the file.
    """

    model: HostModel

    def __init__(self, model: HostModel, context: Any = None, index: int | None = None) -> None:
        self.model, self._context, self._index = model, context, index
        self._tensors: dict[int, Tensor] = {}

    @cached_property
    def index(self) -> int | None:
        return self.model.locate(self._context) if self._index is None else self._index

    @property
    def is_absorbed(self) -> bool:
        model = self.model
        return any(model.absorbed.values()) and model.is_absorbed(self.index or 0)

    @cached_property
    def delegates(self) -> set[str]:
        """The names of those that have taken some of its nodes already."""
        with self._opened() as context:
            found = (_raw_node(context, index)[1] for index in _added_nodes(context))
            return {_custom_name(each) for each in found}

    @cached_property
    def excess(self) -> str | None:
        with self._opened() as context:
            return _excess(nodes=_plan(context).size, tensors=context.tensor_count)

    @cached_property
    def nodes(self) -> list[Node]:
        return list(self._nodes.values())

    @cached_property
    def _nodes(self) -> dict[int, Node]:
        with self._opened() as context:
            if self.excess:
                return {}
            indices = items(_plan(context)) if self._index is None else _own_nodes(context)
            return {index: self._read_node(index) for index in indices}

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        if self._index is None:
            yield self._context
        else:
            with self.model.opened(self._index) as self._context:
                yield self._context

    def subsets(self, claimed: Iterable[Node]) -> list[Subset]:
        """How the host would partition these nodes, in the order in which the parts would run."""
        if not self.nodes:
            return []
        found, count = ffi.new("TfLiteDelegateParams**"), ffi.new("int*")
        preview = self._context.PreviewDelegatePartitioning
        _check(preview(self._context, node_array(claimed), found, count))
        return [
            Subset(
                tuple(self._nodes[index] for index in items(found[0][i].nodes)),
                tuple(self._tensor(index) for index in items(found[0][i].outputs)),
            )
            for i in range(count[0])
        ]

    def read_outside(self, nodes: Iterable[Node], tensors: Iterable[Tensor]) -> list[Tensor]:
        """Those of the tensors that a node other than these reads."""
        inside = set(nodes)
        return [tensor for tensor in tensors if not self._readers[tensor] <= inside]

    @cached_property
    def _readers(self) -> defaultdict[Tensor, set[Node]]:
        readers = defaultdict(set)
        for node in self.nodes:
            for tensor in node.inputs:
                readers[tensor].add(node)
        return readers

    def as_body(self, input_count: int, output_count: int) -> tuple[Hashable, Body]:
        if self.excess:
            raise Unsupported(f"its body is not read: {self.excess}")
        if self.delegates - {_OUR_NAME}:
            raise Unsupported("another delegate has taken nodes of its body")
        with self._opened() as context:
            inputs, outputs = self.model.read_ends(context, input_count, output_count)
            ends = ([self._tensor(i) if i >= 0 else None for i in end] for end in (inputs, outputs))
            body = checked_body(self.nodes, *ends)
            tensors = [_tensor_key(t, context.tensors + i) for i, t in self._tensors.items()]
        return (inputs, outputs, *map(_node_key, body.nodes), *tensors), body

    @cached_property
    def digest(self) -> str:
        digest, numbers = hashlib.sha256(), {-1: -1}
        with self._opened() as context:
            for index in self._nodes:
                raw, registration = _raw_node(context, index)
                words = [index, registration.builtin_code, raw.inputs.size, raw.outputs.size]
                for operand in items(raw.inputs) + items(raw.outputs):
                    if operand not in numbers:
                        numbers[operand], tensor = len(numbers), context.tensors[operand]
                        size = tensor.bytes * (tensor.allocation == TfLiteAllocationType.CONSTANT)
                        digest.update(ffi.buffer(tensor.data, size))
                        words += (tensor.type, size)
                    words.append(numbers[operand])
                digest.update(np.array(words, "<i8").data)
        return digest.hexdigest()

    def _read_node(self, index: int) -> Node:
        raw, registration = _raw_node(self._context, index)
        code = registration.builtin_code
        node = Node(
            index,
            BUILTIN_NAMES.get(code, f"builtin {code}"),
            operands=[self._tensor(i) if i >= 0 else None for i in items(raw.inputs)],
            outputs=[self._tensor(i) for i in items(raw.outputs) if i >= 0],
            intermediates=[self._tensor(i) for i in items(raw.intermediates) if i >= 0],
            version=registration.version,
        )
        try:
            node.params = read_params(node.name, node.version, raw.builtin_data, self.model.release)
        except Declined as declined:
            node.unreadable = str(declined)
        self.model.read_bodies(node)
        if node.name == "CUSTOM" and registration.custom_name:
            size = raw.custom_data_size if raw.custom_data else 0
            node.name = _custom_name(registration)
            node.custom_options = bytes(ffi.buffer(raw.custom_data, size))
        if not node.defect:
            constants.fold(node)
        return node

    def _tensor(self, index: int) -> Tensor:
        if index not in self._tensors:
            tensor = self._tensors[index] = _read_tensor(self._context.tensors + index, index)
            tensor.block_scales = _block_scales(self._context, tensor)
        return self._tensors[index]


def items(array: Any) -> tuple[Any, ...]:
    """The contents of a TfLiteIntArray or TfLiteFloatArray."""
    return tuple(ffi.unpack(array.data, array.size)) if array else ()


def node_array(nodes: Iterable[Node]) -> Any:
    indices = [node.index for node in nodes]
    return ffi.new("TfLiteIntArray*", (len(indices), indices))


def current_shape(context: Any, tensor: Tensor) -> Shape:
    return items(context.tensors[tensor.index].dims)


def prepared_values(context: Any, tensors: Iterable[Tensor]) -> dict[Tensor, bytes]:
    """Of the lists of sizes among these that the host has computed while preparing."""
    return {
        tensor: ffi.buffer(raw.data, raw.bytes)[:]
        for tensor in tensors
        if (raw := context.tensors[tensor.index]).allocation == TfLiteAllocationType.PREPARED
        and tensor.dtype in ("int32", "int64")
        and raw.data
        and 0 < raw.bytes <= ffi.sizeof("shim_small_value")
    }


def _indices(vector: Any) -> tuple[int, ...]:
    begin, end = (ffi.cast("int32_t*", each) for each in (vector.begin, vector.end))
    return tuple(begin[i] for i in range(end - begin))


def _plan(context: Any) -> Any:
    """The indices of the nodes, in an array that the next call frees."""
    plan = ffi.new("TfLiteIntArray**")
    _check(context.GetExecutionPlan(context, plan))
    return plan[0]


def _added_nodes(context: Any) -> list[int]:
    """Those of delegates, which follow the file's own in number."""
    latest_first = sorted(items(_plan(context)), reverse=True)
    return list(takewhile(partial(_is_delegate, context), latest_first))


def _own_nodes(context: Any) -> Sequence[int]:
    """The file's nodes. The host keeps those that a delegate has replaced."""
    if not _added_nodes(context):
        return items(_plan(context))
    return list(takewhile(lambda index: not _is_delegate(context, index), range(1 << 31)))


def _is_delegate(context: Any, index: int) -> bool:
    return BUILTIN_NAMES.get(_raw_node(context, index)[1].builtin_code) == "DELEGATE"


def _custom_name(registration: Any) -> str:
    name = registration.custom_name
    return ffi.string(name).decode(errors="replace") if name else ""


def _raw_node(context: Any, index: int) -> tuple[Any, Any]:
    found, registration = ffi.new("TfLiteNode**"), ffi.new("TfLiteRegistration**")
    _check(context.GetNodeAndRegistration(context, index, found, registration))
    return found[0], registration[0]


def _excess(**counts: int) -> str | None:
    for noun, count in counts.items():
        if count > _LIMITS[noun]:
            return f"it has {count} {noun}; the limit is {_LIMITS[noun]}"
    return None


def _check(status: int) -> None:
    if status:
        raise RuntimeError("the host would not describe its graph")


def _node_key(node: Node) -> Hashable:
    groups = (node.operands, node.outputs, node.intermediates)
    wiring = (tuple(tensor and tensor.index for tensor in group) for group in groups)
    return node.index, node.name, node.defect, node.custom_options, node.settings, *wiring


def _tensor_key(tensor: Tensor, raw: Any) -> Hashable:
    """What we do not compare counts by its address."""
    key = (raw.type, tensor.shape, tensor.open_axes, tensor.is_variable, raw.sparsity)
    is_affine = raw.quantization_type <= TfLiteQuantizationType.AFFINE
    scales = (tensor.scales, tensor.zero_points, tensor.axis) if is_affine else raw.quantization
    if raw.allocation != TfLiteAllocationType.CONSTANT:
        return key, scales
    is_small = raw.bytes <= constants.MAX_COMPARED_BYTES
    return key, scales, ffi.buffer(raw.data, raw.bytes)[:] if is_small else raw.data


def _read_tensor(raw: Any, index: int) -> Tensor:
    type_name = _TYPE_NAME.get(raw.type) or f"number {raw.type}"
    tensor = Tensor(constants.DTYPES.get(type_name, _VOID), items(raw.dims), index=index)
    tensor.usual_shape = signature = items(raw.dims_signature) or tensor.shape
    if min(signature, default=0) < 0:
        sizes = enumerate(zip(signature, tensor.shape, strict=False))
        tensor.open_axes = tuple(axis for axis, pair in sizes if pair == (-1, 1))
        tensor.usual_shape = tuple(max(n, 0) for n in signature)
    tensor.is_variable, tensor.is_sparse = raw.is_variable, bool(raw.sparsity)
    bits = tensor.packed_bits = constants.PACKED_BITS.get(type_name, 0)
    if raw.quantization_type == TfLiteQuantizationType.AFFINE and raw.quantization:
        affine = ffi.cast("TfLiteAffineQuantization*", raw.quantization)
        tensor.scales, tensor.zero_points = items(affine.scales), items(affine.zero_points)
        if len(tensor.zero_points) == 1:  # LiteRT can be asked to keep equal ones only once.
            tensor.zero_points *= len(tensor.scales)
        tensor.axis = affine.axis
    if raw.allocation == TfLiteAllocationType.CONSTANT:
        stored = np.frombuffer(ffi.buffer(raw.data, raw.bytes), np.int8)
        stored.flags.writeable = False
        tensor.load = partial(_decode, stored, raw.sparsity, tensor.dtype, tensor.shape)
        if bits and raw.sparsity:
            tensor.load = partial(_decode_sparse_packed, stored, raw.sparsity, tensor.shape, bits)
        elif bits:
            size = (math.prod(tensor.shape) * bits + 7) // 8
            tensor.load = constants.Packed(stored[:size], tensor.shape, bits)

    if type_name == "resource":
        tensor.is_handle = True
    elif type_name not in constants.DTYPES or (bits and not tensor.is_constant):
        tensor.defect = f"has the type {type_name}"
    elif raw.quantization_type > TfLiteQuantizationType.AFFINE:
        tensor.defect = constants.IN_BLOCKS
    elif raw.sparsity and not tensor.is_constant:
        tensor.defect = "is sparse but not constant"
    elif min(tensor.shape, default=0) < 0:
        tensor.defect = "has a negative size"
    return tensor


def _block_scales(context: Any, tensor: Tensor) -> Tensor | None:
    """None unless it is a symmetric int4 matrix in whole blocks, each with a float16 scale."""
    raw = context.tensors[tensor.index]
    if raw.quantization_type != TfLiteQuantizationType.BLOCKWISE or not raw.quantization:
        return None
    blocks = ffi.cast("TfLiteBlockwiseQuantization*", raw.quantization)
    if blocks.zero_points >= 0 or not 0 <= blocks.scales < context.tensor_count:
        return None
    scales = _read_tensor(context.tensors + blocks.scales, blocks.scales)
    return constants.block_scales(tensor, scales, blocks.block_size)


def _decode_sparse_packed(stored: Array, sparsity: Any, shape: Shape, bits: int) -> Array:
    values = constants.Packed(stored, (stored.size * 8 // bits,), bits)()
    return _decode(values, sparsity, values.dtype, shape)


def _decode(stored: Array, sparsity: Any, dtype: np.dtype[Any], shape: Shape) -> Array:
    values = stored.view(dtype)
    if not sparsity:
        return values[: math.prod(shape)].reshape(shape)
    levels = [
        constants.Level(level.dense_size, items(level.segments), items(level.indices))
        if level.is_compressed
        else constants.Level(level.dense_size)
        for level in sparsity.levels[0 : sparsity.level_count]
    ]
    order, blocked = items(sparsity.traversal_order), items(sparsity.block_map)
    return constants.densify(values, shape, order, blocked, levels)
