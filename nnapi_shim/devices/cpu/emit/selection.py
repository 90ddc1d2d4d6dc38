"""Instruction selection: from element-wise nodes to the instructions of the kernel `map`.

A temporary has its tensor's own type, so each node rounds as it would alone.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from nnapi_shim._enums import BinaryFunction, MapOpcode
from nnapi_shim._families import Registry
from nnapi_shim._record import NamedTuple
from nnapi_shim.devices.cpu.emit.layouts import Layout, NotLinearError
from nnapi_shim.graph import Node, Shape, Tensor
from nnapi_shim.graph.strides import broadcast_strides, contiguous_strides, merge_axes
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.movement import Concat
from nnapi_shim.primitives.storage import Reshape, StridedCopy

# Cycles for an element: of a vector loop that waits for memory, of one that evaluates a
# polynomial, of a scalar loop, and of a call to the C library.
STREAMING, POLYNOMIAL, SCALAR, LIBRARY = 0.25, 1.0, 2.0, 20.0


class Access(NamedTuple):
    """Elements of a tensor in memory."""

    tensor: Tensor
    layout: Layout

    @property
    def size(self) -> int:
        return self.tensor.dtype.itemsize


@dataclass(eq=False)
class Instruction:
    opcode: MapOpcode
    inputs: list[Value]
    size: int  # Of an element of the result.
    params: bytes = b""
    cycles: float = STREAMING
    # Of a float32 ADD, SUB or MUL without a clamp. Two of those can share a loop.
    arithmetic: BinaryFunction | None = None
    output: Access | None = None  # Or else a temporary.


Value = Access | Instruction


class Operands(NamedTuple):
    """Gives a node's inputs, lined up with some elements of its output."""

    builder: _Builder
    shape: Shape
    layout: Layout

    def value(self, x: Tensor) -> Value:
        if x.size == math.prod(self.shape):
            return self.builder.value(x, self.layout)
        axes = merge_axes(self.shape, broadcast_strides(x.shape, len(self.shape)))
        return self.builder.value(x, self.layout.through(axes))

    def table(self, x: Tensor) -> Value:
        return Access(x, self.layout.through(()))


Selector = Callable[[Operands, Node[Any]], Instruction]
SELECTORS: Registry[type[Primitive], Selector] = Registry(
    "nnapi_shim.devices.cpu.emit", "elementwise", "conversion"
)


class _Builder:
    """Finds the instructions for one nest of loops. Each value is computed once."""

    def __init__(self, nodes: Sequence[Node[Any]]) -> None:
        self._producers = {node.output: node for node in nodes}
        self._values: dict[tuple[Tensor, Layout], Value] = {}

    def value(self, x: Tensor, layout: Layout) -> Value:
        if x not in self._producers:
            return Access(x, layout)
        if (x, layout) not in self._values:
            self._values[x, layout] = self._compute(self._producers[x], layout)
        return self._values[x, layout]

    def _compute(self, node: Node[Any], layout: Layout) -> Value:
        op, x, shape = node.op, node.inputs[0], node.output.shape
        if isinstance(op, Reshape):
            return self.value(x, layout)
        if isinstance(op, StridedCopy):
            return self.value(x, layout.through(merge_axes(shape, op.strides), op.offset))
        if isinstance(op, Concat):
            parts, width = len(node.inputs), x.shape[-1]
            rows = x.size // width
            part = layout.through([(rows, 0), (parts, 1), (width, 0)])
            if any(part.strides):
                raise NotLinearError
            in_part = layout.through([(rows, width), (parts, 0), (width, 1)])
            return self.value(node.inputs[part.offset], in_part)
        return SELECTORS[type(op)](Operands(self, shape, layout), node)


def _stores(nodes: Sequence[Node[Any]]) -> list[Instruction]:
    """Copies of the result to memory. With a Concat there is one for each of its parts."""
    y = nodes[-1].output
    concat = next((node for node in nodes if isinstance(node.op, Concat)), None)
    parts, width = (len(concat.inputs), concat.inputs[0].shape[-1]) if concat else (1, y.size)
    sizes: Shape | None = (y.size // (parts * width), width)
    while sizes is not None:
        strides = tuple(s * parts if s >= width else s for s in contiguous_strides(sizes))
        layouts = [Layout(sizes, strides, k * width) for k in range(parts)]
        builder = _Builder(nodes)
        try:
            return [copy_of(builder.value(y, each), Access(y, each)) for each in layouts]
        except NotLinearError as error:
            sizes = error.finer
    return []


def copy_of(x: Value, output: Access | None = None) -> Instruction:
    return Instruction(MapOpcode.COPY, [x], x.size, output=output)


def _in_order(roots: Sequence[Instruction]) -> list[Instruction]:
    """Each instruction once, after those that it reads."""
    done: dict[Instruction, None] = {}

    def visit(value: Value) -> None:
        if isinstance(value, Instruction) and value not in done:
            for x in value.inputs:
                visit(x)
            done[value] = None

    for root in roots:
        visit(root)
    return list(done)


def _combined(code: list[Instruction]) -> list[Instruction]:
    """Keeps a value that is read once in a register, where one loop can do both instructions."""
    reads = Counter(x for each in code for x in each.inputs if isinstance(x, Instruction))
    kept = dict.fromkeys(code)
    for each in code:
        for k, x in enumerate(each.inputs):
            if not isinstance(x, Instruction) or reads[x] > 1:
                continue
            if each.opcode == MapOpcode.COPY:
                vars(each).update(vars(x), output=each.output)
            elif None in (x.arithmetic, each.arithmetic):
                continue
            elif k == 0 or each.arithmetic != BinaryFunction.SUB:
                each.params = params(
                    "nk_ternary_params", first=x.arithmetic, second=each.arithmetic
                )
                each.opcode, each.arithmetic = MapOpcode.TERNARY, None
                each.inputs = [*x.inputs, each.inputs[1 - k]]
                each.cycles += x.cycles
            else:
                continue
            del kept[x]
            break
    return list(kept)


def select_instructions(nodes: Sequence[Node[Any]]) -> list[Instruction]:
    """Those that store the last node's output. Empty if no loop nest suits every tensor."""
    return _combined(_in_order(_stores(nodes)))
