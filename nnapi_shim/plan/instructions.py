"""Flattens a tile's calls and their index expressions into `shim_instruction`s."""

from collections.abc import Callable
from typing import Any

from nnapi_shim._enums import Opcode, Slot
from nnapi_shim.plan.indices import ITERATION, TILE, Index, Int, Variable
from nnapi_shim.plan.steps import Calls, For, KernelCall

Operand = tuple[int, int, int]  # A shim_index.
Instruction = dict[str, Any]


class _Scope:
    """A tile's, a loop's or a guard's instructions, and the slots that are set within it."""

    def __init__(self, *, is_loop: bool = False) -> None:
        self.is_loop = is_loop
        self.instructions: list[Instruction] = []
        self.slots: dict[object, int] = {}  # By variable, and by opcode and operands.


class Assembler:
    """Computes each value once, outside the loops that it does not depend on."""

    def __init__(self, encode_call: Callable[[KernelCall, "Assembler"], Instruction]) -> None:
        self._encode_call = encode_call
        self._scopes = [_Scope()]
        self._scopes[0].slots = {TILE.variable: Slot.TILE, ITERATION.variable: Slot.ITERATION}
        self._depths = [0] * len(Slot)  # For each slot, of the scope that sets it.

    @property
    def slot_count(self) -> int:
        return len(self._depths)

    def assemble(self, calls: Calls) -> list[Instruction]:
        instructions = self._scopes[-1].instructions
        for each in calls:
            if isinstance(each, KernelCall):
                operands = list(map(self.operand, each.rows + each.channels))
                instructions.append(self._encode_call(each, self) | {"operands": operands})
                continue
            scope = _Scope(is_loop=isinstance(each, For))
            if isinstance(each, For):
                head: Instruction = {"opcode": Opcode.FOR}
                head["operands"] = [self.operand(end) for end in each.span]
                head["target"] = scope.slots[each.counter] = self._new_slot(len(self._scopes))
            else:
                head = {"opcode": Opcode.IF, "operands": [self.operand(each.amount)]}
            self._scopes.append(scope)
            body = self.assemble(each.body)
            self._scopes.pop()
            instructions += [head | {"body": len(body)}, *body]
        return instructions

    def operand(self, value: Int) -> Operand:
        if isinstance(value, Index):
            return value.offset, value.stride, self._slot(value.variable)
        return value, 0, 0

    def _new_slot(self, depth: int) -> int:
        self._depths.append(depth)
        return len(self._depths) - 1

    def _find(self, key: object) -> int | None:
        for scope in self._scopes:
            if key in scope.slots:
                return scope.slots[key]
        return None

    def _slot(self, variable: Variable) -> int:
        if (slot := self._find(variable)) is not None:
            return slot
        assert variable.operands, "a counter is used outside its loop"
        operands = tuple(map(self.operand, variable.operands))
        key = variable.opcode, operands
        if (slot := self._find(key)) is None:
            depth, needed = len(self._scopes) - 1, max([self._depths[s] for _, _, s in operands])
            while depth > needed and self._scopes[depth].is_loop:
                depth -= 1
            slot = self._scopes[depth].slots[key] = self._new_slot(depth)
            instruction = {"opcode": variable.opcode, "target": slot, "operands": operands}
            self._scopes[depth].instructions.append(instruction)
        self._scopes[self._depths[slot]].slots[variable] = slot
        return slot
