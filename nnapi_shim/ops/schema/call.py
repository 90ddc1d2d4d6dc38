"""An operation's operands by name."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nnapi_shim.graph import Node, OperandError, Tensor
from nnapi_shim.graph.limits import MAX_PARAMETER_ELEMENTS
from nnapi_shim.ops.schema.slots import Role
from nnapi_shim.ops.schema.table import Operator

_PARAMETER = Role.PARAMETER
_SHOWN = 80  # The most characters of a value in a message.


class Call:
    """What checks, shape rules, references and lowering rules are given.

    Each slot is an attribute. A parameter is its Python value (a list for a tensor), and any other
    operand its Tensor, or a list of them for a repeated slot. An optional one that is omitted, or
    one not in this form, is its slot's default, usually None. So is a parameter without a value.
    """

    def __init__(self, node: Node[Operator]) -> None:
        op = node.op
        values = self.__dict__ = op.entry.defaults.copy()
        self.node, self.extended = node, op.extended
        repeated: list[Tensor] = []
        for slot, tensor in zip(op.slots, node.inputs + node.outputs, strict=True):
            if slot.repeated is not None:
                if not values[slot.name]:
                    repeated = values[slot.name] = []
                repeated.append(tensor)
            elif tensor.omitted and slot.is_optional(op.extended):
                continue
            elif slot.role is not _PARAMETER:
                values[slot.name] = tensor
            elif tensor.is_constant:
                if tensor.size > (limit := MAX_PARAMETER_ELEMENTS + len(node.outputs)):
                    raise self.error(tensor, f"is over the limit of {limit} elements")
                values[slot.name] = tensor.array.tolist()

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def _operands(self) -> zip[tuple[Any, Tensor]]:
        return zip(self.node.op.slots, self.node.inputs + self.node.outputs, strict=True)

    def operand(self, name: str) -> Tensor | None:
        """The tensor in a slot, even a parameter's or an omitted one."""
        return next((tensor for slot, tensor in self._operands() if slot.name == name), None)

    def error(self, operand: str | Tensor, cause: str) -> OperandError:
        """`cause` continues a sentence that begins with the operand: "must be positive"."""
        for slot, tensor in self._operands():
            if operand is tensor or operand == slot.name:
                details = [tensor.name, str(tensor.type)] if tensor.name else [str(tensor.type)]
                if slot.role is Role.PARAMETER and tensor.is_constant:
                    value = tensor.array if tensor.size <= _SHOWN else tensor.array.flat[:_SHOWN]
                    details.append(f"value {str(value.tolist())[:_SHOWN]}")
                operand = f"{slot.name} ({', '.join(details)})"
                break
        return OperandError(f"{self.node.origin}: {operand} {cause}")

    def require(self, condition: object, operand: str | Tensor, cause: str) -> None:
        if not condition:
            raise self.error(operand, cause)

    def axis(self, name: str, rank: int) -> int:
        """The parameter `name` as an axis from 0. Negative axes count from the end."""
        axis: int = getattr(self, name)
        self.require(-rank <= axis < rank, name, f"is not an axis of a tensor of rank {rank}")
        return axis % rank
