"""Computes operations on constants with the reference, for as long as that stays cheap."""

from nnapi_shim import ops
from nnapi_shim.graph import Array, Node, Tensor
from nnapi_shim.ops import Operator
from nnapi_shim.ops.schema.slots import Role

# Results may take this many times the bytes of the constants that they come from,
_GROWTH = 8
# or else this many bytes, for one operation and for all together.
_ONE_BYTES, _ALL_BYTES = 1 << 20, 16 << 20
# A result this small may be a shape, and leaving it to the run would cost the model its plan.
_SHAPE_BYTES = 256


class Folder:
    """Serves a model and those that it calls: a chain of operations must not grow without end."""

    def __init__(self) -> None:
        self._bytes_left = _ALL_BYTES
        self._counted: dict[int, Array] = {}  # By id, which holding the array keeps unique.

    def fold(self, node: Node[Operator]) -> tuple[Tensor, ...] | None:
        """The outputs with their values, or None if the node must run."""
        entry = node.op.entry
        if entry.reference is None or entry.is_random:
            return None
        if entry.shape is not None and not any(tensor.size for tensor in node.outputs):
            return ops.evaluate(node)
        slots = zip(node.op.input_slots, node.inputs, strict=True)
        read = [t for slot, t in slots if slot.role is not Role.SHAPE and not t.omitted]
        if any(tensor.value is None for tensor in read):
            return None
        if entry.shape is not None and not self._affords(node, [tensor.array for tensor in read]):
            return None
        results = ops.evaluate(node)
        self._counted.update((id(tensor.array), tensor.array) for tensor in results)
        return results

    def _affords(self, node: Node[Operator], read: list[Array]) -> bool:
        new = {id(array): array for array in read if id(array) not in self._counted}
        self._counted |= new
        self._bytes_left += _GROWTH * sum(array.nbytes for array in new.values())
        size = sum(tensor.type.nbytes for tensor in node.outputs)
        most = max(_ONE_BYTES, _GROWTH * sum(array.nbytes for array in read))
        if size > max(min(most, self._bytes_left), _SHAPE_BYTES):
            return False
        self._bytes_left -= size
        return True
