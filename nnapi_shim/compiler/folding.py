"""Constant folding by the reference, within a budget of memory."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

from nnapi_shim import ops
from nnapi_shim._enums import OperationCode
from nnapi_shim.graph import Array, Element, Graph, Node, Tensor
from nnapi_shim.graph.tensor import SMALL_BYTES, defer
from nnapi_shim.numerics.quantization import converted
from nnapi_shim.ops import Operator
from nnapi_shim.ops.schema.evaluation import Inferred
from nnapi_shim.ops.schema.operand_types import undeclared

# Results may take this many times the bytes of the constants that they come from.
_MAX_GROWTH = 8
# However small those are, one operation and the whole model may take this many bytes.
_MIN_NODE_BUDGET, _MIN_MODEL_BUDGET = 1 << 20, 16 << 20
# A result this small is always folded: it may be a shape, which a plan needs to know.
_MAX_SHAPE_BYTES = 256
_MAX_DEFERRED_OUTPUTS = 4  # Reading one computes them all.


class Folder:
    """Keeps one budget for a model and those that it calls, so that a chain cannot grow forever."""

    def __init__(self) -> None:
        # What one compilation has worked out, for the layers that repeat it.
        self.inferred: Inferred = {}
        self.bodies: dict[Hashable, Graph[Operator]] = {}
        self._bytes_left = _MIN_MODEL_BUDGET
        # By the id of their data. Holding the tensors keeps those ids from being reused.
        self._counted: dict[int, Tensor] = {}

    def fold(self, node: Node[Operator]) -> tuple[Tensor, ...] | None:
        """The outputs with their values, or None if the node must run."""
        entry = node.op.entry
        if entry.reference is None or entry.is_random:
            return None
        if entry.shape is not None and not any(tensor.size for tensor in node.outputs):
            return ops.evaluate(node)
        read = []
        for position in node.op.read:
            if (tensor := node.inputs[position]).is_constant:
                read.append(tensor)
            elif not tensor.omitted:
                return None
        if entry.shape is None:
            results = ops.evaluate(node)
        elif self._affords(node, read):
            results = _deferred(node)
        else:
            return None
        self._counted.update((id(tensor.data), tensor) for tensor in results)
        return results

    def _affords(self, node: Node[Operator], read: list[Tensor]) -> bool:
        new = {id(tensor.data): tensor for tensor in read if id(tensor.data) not in self._counted}
        self._counted |= new
        self._bytes_left += _MAX_GROWTH * sum(tensor.type.nbytes for tensor in new.values())
        size = sum(tensor.type.nbytes for tensor in node.outputs)
        limit = max(_MIN_NODE_BUDGET, _MAX_GROWTH * sum(tensor.type.nbytes for tensor in read))
        if size > max(min(limit, self._bytes_left), _MAX_SHAPE_BYTES):
            return False
        self._bytes_left -= size
        return True


def _deferred(node: Node[Operator]) -> tuple[Tensor, ...]:
    """Large results are weights, and are computed lazily: another plan may have them packed."""
    first = node.outputs[0]
    if all(output.type.nbytes <= SMALL_BYTES for output in node.outputs):
        return ops.evaluate(node)
    if node.op.code == OperationCode.DEQUANTIZE and first.element is Element.FLOAT32:
        stored = node.inputs[0].with_type(undeclared(node.inputs[0].type))
        return (replace(first, data=converted(stored, undeclared(first.type)).data),)
    if len(node.outputs) > _MAX_DEFERRED_OUTPUTS:
        return ops.evaluate(node)
    return tuple(
        defer(y.type, partial(_result, node, i), (node.op, i, y.type, *node.inputs))
        for i, y in enumerate(node.outputs)
    )


def _result(node: Node[Operator], index: int) -> Array:
    return ops.evaluate(node)[index].array
