"""Applies an entry's shape rule and its reference to a node."""

from collections.abc import Hashable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from nnapi_shim.graph import Node, Shape, Tensor
from nnapi_shim.graph.limits import MAX_TEMPORARY_BYTES, check_result
from nnapi_shim.numerics.quantization import store
from nnapi_shim.ops.schema.binding import check_ranks, signature
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.operand_types import is_scalar
from nnapi_shim.ops.schema.table import Operator

Inferred = dict[Hashable, Node[Operator]]  # By operator and signature.

# A front end asks for the shapes, and the compiler then needs the same ones.
_latest: WeakKeyDictionary[Node[Operator], Node[Operator]] = WeakKeyDictionary()


def infer(
    node: Node[Operator], inputs: Sequence[Tensor], known: Inferred | None = None
) -> Node[Operator]:
    """The node on new inputs, whose shapes and parameter values are known, with new outputs.

    The outputs have their shapes, unless those depend on data. Raises OperandError.
    `known` spares the shape rule a node that is like an earlier one.
    """
    inputs = tuple(inputs)
    latest = _latest.get(node)
    if latest is not None and _are_alike(inputs, latest.inputs):
        return _like(latest, node, inputs)
    if node.op.entry.shape is None:
        return _checked(node, inputs).node
    known, key = {} if known is None else known, (node.op, signature(inputs, node.outputs))
    if earlier := known.get(key):
        result = _like(earlier, node, inputs)
    else:
        call = _checked(node, inputs)
        shapes = node.op.entry.shape(call)
        result = with_output_shapes(call, shapes if isinstance(shapes, list) else [shapes])
        known[key] = result
    if not any(x.is_constant for x in set(inputs).difference(node.inputs)):  # They may be large.
        _latest[node] = result
    return result


def _like(
    earlier: Node[Operator], node: Node[Operator], inputs: tuple[Tensor, ...]
) -> Node[Operator]:
    pairs = zip(earlier.outputs, node.outputs, strict=True)
    outputs = tuple([Tensor(found.type, None, own.name) for found, own in pairs])
    return Node(node.op, inputs, outputs, node.origin)


def _are_alike(inputs: Sequence[Tensor], others: Sequence[Tensor]) -> bool:
    """Whether they have the same shapes, and the very same constants."""
    for x, y in zip(inputs, others, strict=True):
        if x is not y and (
            x.is_constant or y.is_constant or x.omitted or y.omitted or x.type.dims != y.type.dims
        ):
            return False
    return True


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


def _checked(node: Node[Operator], inputs: tuple[Tensor, ...]) -> Call:
    call, op = Call(node.reading(inputs)), node.op
    check_ranks(call)
    for slot, tensor in zip(op.input_slots, inputs, strict=True):
        if tensor.omitted:
            call.require(slot.is_optional(op.extended), tensor, "may not be omitted")
    for position, slot in op.parameters:
        if (tensor := inputs[position]).omitted:
            continue
        if slot.choices is not None and tensor.array.item() not in slot.choices:
            raise call.error(tensor, f"must be one of {[int(c) for c in slot.choices]}")
        lowest = slot.minimum
        if lowest is not None and min(tensor.array.ravel().tolist(), default=lowest) < lowest:
            raise call.error(tensor, f"must be at least {lowest}")
    return call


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
