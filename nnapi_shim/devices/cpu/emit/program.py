"""Compiles element-wise nodes to an instruction list, which the kernel `map` interprets.

`kernels_c/elementwise/params.h` describes the code. A temporary has its tensor's own type, so each
node rounds as it would alone.
"""

from __future__ import annotations

import math
import struct
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from nnapi_shim._enums import BinaryFunction, MapArg, MapOpcode
from nnapi_shim._families import Registry
from nnapi_shim._ffi import ffi
from nnapi_shim.devices.cpu.emit.layouts import Layout, NotLinearError
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.tiling import Tileable
from nnapi_shim.graph import Node, Shape, Tensor
from nnapi_shim.graph.strides import broadcast_strides, contiguous_strides, merge_axes
from nnapi_shim.numerics.rounding import round_up
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.movement import Concat
from nnapi_shim.primitives.storage import Reshape, StridedCopy

# Cycles for an element: of a vector loop that waits for memory, of one that evaluates a
# polynomial, of a scalar loop, and of a call to the C library.
STREAMING, POLYNOMIAL, SCALAR, LIBRARY = 0.25, 1.0, 2.0, 20.0

_MAX_TENSORS: int = ffi.integer_const("NK_MAX_ARGS") - MapArg.TENSORS
_MAX_AXES: int = ffi.integer_const("NK_MAP_MAX_AXES")
_SLACK: int = ffi.integer_const("NK_MAP_SLACK")
_MIN_BLOCK, _MAX_BLOCK = 256, 1024  # Elements.
_TEMPORARY_BYTES = 12 << 10  # In all, which leaves most of the first-level cache to the tensors.
_MIN_EXPANDED_ROWS, _SHORT_ROW, _VECTOR = 16, 128, 16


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


Selector = Callable[[Operands, Node[Any]], Value]
_S = TypeVar("_S", bound=Selector)
_SELECTORS: Registry[type[Primitive], Selector] = Registry(
    "nnapi_shim.devices.cpu.emit", "elementwise", "conversion"
)


def instructions_of(primitive: type[Primitive]) -> Callable[[_S], _S]:
    """Registers the function that selects a primitive's instructions, alone or in a region."""

    def register(selector: _S) -> _S:
        _SELECTORS.declare(primitive, selector)
        emits(primitive)(lambda emit, node: elementwise_work(emit, [node]))
        return selector

    return register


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
        return _SELECTORS[type(op)](Operands(self, shape, layout), node)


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
            return [_copy(builder.value(y, each), Access(y, each)) for each in layouts]
        except NotLinearError as error:
            sizes = error.finer
    return []


def _copy(x: Value, output: Access | None = None) -> Instruction:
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


class Program(NamedTuple):
    """It computes a grid of [rows, channels]."""

    setup: list[Instruction]  # What all rows along the innermost axis share.
    loop: list[Instruction]  # What each block runs.
    sizes: Shape  # The channels, and then the axes of the rows, the innermost first.
    strides: dict[Access, Sequence[int]]  # Along those.

    @property
    def is_in_order(self) -> bool:
        """Whether the grid's cells are the result's elements. With a Concat each is several."""
        return sum(each.output is not None for each in self.loop) == 1

    def work(self, emit: Emitter) -> Tileable:
        slots = _assign_slots(self.setup, self.loop)
        count = max(slots.values(), default=-1) + 1
        size = max((each.size for each in slots), default=1)
        block = min(max(_TEMPORARY_BYTES // (max(count, 1) * size), _MIN_BLOCK), _MAX_BLOCK)
        block -= block % _MIN_BLOCK
        offsets = {each: slot * (block * size + _SLACK) for each, slot in slots.items()}

        columns = zip(*([s * x.size for s in self.strides[x]] for x in self.strides), strict=True)
        table = [stride for column in columns for stride in column]
        head = struct.pack(f"{len(table)}q", *table) + self._encode(self.setup, offsets)
        code = head + self._encode(self.loop, offsets)
        channels, *sizes = self.sizes
        layout = params(
            "nk_map_params",
            channels=channels,
            block=block if count else math.prod(self.sizes),
            rank=len(sizes),
            tensors=len(self.strides),
            code_size=len(code),
            loop_offset=len(head),
            sizes=sizes,
        )
        args = [
            emit.constant(np.frombuffer(code, np.uint8)),
            emit.scratch(count * (block * size + _SLACK)) if count else None,
            *(emit.ref(x.tensor).plus(x.layout.offset * x.size) for x in self.strides),
        ]
        cycles = sum(each.cycles for each in self.loop)
        return emit.call("map", layout, args, math.prod(sizes), channels, cycles)

    def expanded(self) -> Program:
        """Where rows are many and short, it writes broadcast operands out, to run rows as one."""
        channels, rows = self.sizes[:2]
        if rows < _MIN_EXPANDED_ROWS or channels >= _SHORT_ROW or not self.is_in_order:
            return self
        is_ragged = channels < _VECTOR or (channels < 3 * _VECTOR and channels % _VECTOR)
        shared = {x: _copy(x) for x, (step, row, *_) in self.strides.items() if step and not row}
        filled = {
            x: _copy(x)
            for x, (step, row, *_) in self.strides.items()
            if row and not step and is_ragged and x.size <= 4
        }
        copies: dict[Value, Instruction] = dict([*shared.items(), *filled.items()])
        for each in self.loop:
            each.inputs = [copies.get(x, x) for x in each.inputs]
        return self._replace(setup=[*shared.values()], loop=[*filled.values(), *self.loop])

    def _encode(self, code: Sequence[Instruction], offsets: dict[Instruction, int]) -> bytes:
        args = {x: k for k, x in enumerate(self.strides, MapArg.TENSORS)}

        def operand(x: Value) -> tuple[int, ...]:
            """The fields of an `nk_map_operand`."""
            if isinstance(x, Instruction):
                return self.sizes[0] * x.size, offsets[x], MapArg.TEMPORARIES, x.size, x.size
            step, stride, *_ = self.strides[x]
            return stride * x.size, 0, args[x], step * x.size, x.size

        def encode(each: Instruction) -> bytes:
            output, *inputs = operands = [operand(x) for x in (each.output or each, *each.inputs)]
            tail = each.params.ljust(round_up(len(each.params), 8), b"\0")
            head = params(
                "nk_map_instruction",
                opcode=each.opcode,
                size=ffi.sizeof("nk_map_instruction") + len(tail),
                inputs=len(inputs),
                is_flat=all(stride == self.sizes[0] * step for stride, _, _, step, _ in operands),
                output=output,
                input=inputs,
            )
            return head + tail

        return b"".join(map(encode, code))


def _assign_slots(setup: list[Instruction], loop: list[Instruction]) -> dict[Instruction, int]:
    """By liveness. A result may take the slot of an input whose elements have its size."""
    slots = {each: slot for slot, each in enumerate(setup)}
    last_readers = {x: each for each in loop for x in each.inputs}
    live = set(setup)
    for each in loop:
        dying = {x for x in live if last_readers[x] is each and x not in setup}
        if each.output is None:
            taken = {slots[x] for x in live if x not in dying or x.size != each.size}
            slots[each] = min(set(range(len(taken) + 1)) - taken)
            live.add(each)
        live -= dying
    return slots


def compile_program(nodes: Sequence[Node[Any]], channels: int | None = None) -> Program | None:
    """For the last node's output, in rows of `channels` if that is given. One node never fails."""
    code = _combined(_in_order(_stores(nodes)))
    operands = (x for each in code for x in (*each.inputs, each.output))
    tensors = list(dict.fromkeys(x for x in operands if isinstance(x, Access)))
    if not 0 < len(tensors) <= _MAX_TENSORS:
        return None
    axes = merge_axes(tensors[0].layout.sizes, *(x.layout.strides for x in tensors))[::-1]
    (length, *steps), *outer = axes or [(1, *[1] * len(tensors))]
    if channels is not None and channels != length:
        if length % channels:
            return None
        outer.insert(0, (length // channels, *(step * channels for step in steps)))
    outer = outer or [(1, *[0] * len(tensors))]
    sizes, *strides = zip((channels or length, *steps), *outer, strict=True)
    program = Program([], code, sizes, dict(zip(tensors, strides, strict=True)))
    fits = len(outer) <= _MAX_AXES and (channels is None or program.is_in_order)
    return program.expanded() if fits else None


def elementwise_work(emit: Emitter, nodes: Sequence[Node[Any]]) -> Tileable | None:
    """As one program if there is one, or else node by node."""
    program = compile_program(nodes)
    if program is None:
        assert len(nodes) > 1
        for node in nodes[:-1]:
            emit.node(node)
        return emit.tileable(nodes[-1])
    if len(nodes) == 1 and program.loop[-1].opcode == MapOpcode.COPY:  # It changes no byte.
        emit.alias(nodes[0].output, emit.ref(nodes[0].inputs[0]))
        return None
    return program.work(emit)
