"""Applies an entry's shape rule and its reference to a node."""

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from nnapi_shim.graph import Node, Shape, Tensor
from nnapi_shim.graph.limits import MAX_TEMPORARY_BYTES, check_result
from nnapi_shim.numerics.quantization import store
from nnapi_shim.ops.schema.binding import check_ranks
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.operand_types import is_scalar
from nnapi_shim.ops.schema.slots import Role
from nnapi_shim.ops.schema.table import Operator

_Key = list[tuple[int, Shape | None]] | None
# A front end asks for the shapes, and the compiler then needs the same ones.
_latest: WeakKeyDictionary[Node[Operator], tuple[_Key, list[Shape]]] = WeakKeyDictionary()


def infer(node: Node[Operator], inputs: Sequence[Tensor]) -> Node[Operator]:
    """The node on new inputs, whose shapes and parameter values are known, with new outputs.

    The outputs have their shapes, unless those depend on data. Raises OperandError.
    """
    key = _key(node, inputs)
    known_key, known = _latest.get(node, (None, []))
    if key is not None and key == known_key:
        outputs = tuple(map(Tensor.with_shape, node.outputs, known))
        return Node(node.op, tuple(inputs), outputs, node.origin)
    call = Call(Node(node.op, tuple(inputs), node.outputs, node.origin))
    _check_inputs(call)
    if node.op.entry.shape is None:
        return call.node
    shapes = node.op.entry.shape(call)
    result = with_output_shapes(call, shapes if isinstance(shapes, list) else [shapes])
    _latest[node] = key, [tensor.shape for tensor in result.outputs]
    return result


def _key(node: Node[Operator], inputs: Sequence[Tensor]) -> _Key:
    """The shapes of the inputs that are not the node's own. None if one is constant or omitted."""
    new = [(i, t) for i, t in enumerate(inputs) if t is not node.inputs[i]]
    if any(tensor.is_constant or tensor.omitted for _, tensor in new):
        return None
    return [(position, tensor.type.dims) for position, tensor in new]


def with_output_shapes(call: Call, shapes: Sequence[Shape]) -> Node[Operator]:
    """The call's node with new outputs. Shapes past the last output that it has are ignored."""
    node = call.node
    outputs = []
    for declared, shape in zip(node.outputs, shapes[: len(node.outputs)], strict=True):
        if not (shape or call.extended or is_scalar(declared.type)):
            shape = (1,)  # NNAPI has no tensors of rank 0.
        if not declared.type.admits(shape):
            raise call.error(declared, f"does not match the result's shape {list(shape)}")
        outputs.append(declared.with_shape(shape))
        check_result(node, outputs[-1], MAX_TEMPORARY_BYTES)
    return Node(node.op, node.inputs, tuple(outputs), node.origin)


def _check_inputs(call: Call) -> None:
    check_ranks(call)
    for slot, tensor in zip(call.node.op.input_slots, call.node.inputs, strict=True):
        if tensor.omitted:
            call.require(slot.is_optional(call.extended), tensor, "may not be omitted")
        elif slot.role is Role.PARAMETER:
            if slot.choices is not None and tensor.array.item() not in slot.choices:
                raise call.error(tensor, f"must be one of {[int(c) for c in slot.choices]}")
            if (
                slot.minimum is not None
                and min(tensor.array.ravel().tolist(), default=math.inf) < slot.minimum
            ):
                raise call.error(tensor, f"must be at least {slot.minimum}")


def evaluate(node: Node[Operator]) -> tuple[Tensor, ...]:
    """The outputs, with values, of a node from `infer` whose inputs have theirs."""
    entry = node.op.entry
    assert entry.reference is not None
    if entry.shape is not None and not any(output.size for output in node.outputs):
        return tuple(t.with_value(np.zeros(t.shape, t.dtype)) for t in node.outputs)
    for output in node.outputs if entry.shape else ():
        check_result(node, output)
    call = Call(node)
    with np.errstate(all="ignore"):
        results = entry.reference(call)
        arrays = [np.asarray(r) for r in (results if isinstance(results, Sequence) else [results])]
        if entry.shape is None:
            node = with_output_shapes(call, [array.shape for array in arrays])
        return tuple(
            output.with_value(store(array.reshape(output.shape), output.type))
            for output, array in zip(node.outputs, arrays, strict=False)
        )
