"""Lays out an instruction list for the kernel `map`: its loops, temporaries and encoding.

`kernels_c/elementwise/params.h` describes the code.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from nnapi_shim._enums import MapArg
from nnapi_shim._ffi import ffi
from nnapi_shim._record import NamedTuple
from nnapi_shim.devices.cpu.emit.selection import (
    SELECTORS,
    Access,
    Instruction,
    Selector,
    Value,
    copy_of,
    select_instructions,
)
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.tiling import Tileable
from nnapi_shim.graph import Node, Shape
from nnapi_shim.graph.strides import merge_axes
from nnapi_shim.numerics.rounding import round_up
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives import Primitive

_MAX_TENSORS: int = ffi.integer_const("NK_MAX_ARGS") - MapArg.TENSORS
_MAX_AXES: int = ffi.integer_const("NK_MAP_MAX_AXES")
_SLACK: int = ffi.integer_const("NK_MAP_SLACK")
_MIN_BLOCK, _MAX_BLOCK = 256, 1024  # Elements.
_TEMPORARY_BYTES = 12 << 10  # In all, which leaves most of the first-level cache to the tensors.
_MIN_EXPANDED_ROWS, _SHORT_ROW, _VECTOR = 16, 128, 16


_S = TypeVar("_S", bound=Selector)


def instructions_of(primitive: type[Primitive]) -> Callable[[_S], _S]:
    """Registers the function that selects a primitive's instructions, alone or in a region."""

    def register(selector: _S) -> _S:
        SELECTORS.declare(primitive, selector)
        emits(primitive)(lambda emit, node: elementwise_work(emit, [node]))
        return selector

    return register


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
        shared = {x: copy_of(x) for x, (step, row, *_) in self.strides.items() if step and not row}
        filled = {
            x: copy_of(x)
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
    """The program for the last node's output, in rows of `channels` if that is given.

    None if the nodes do not fit one program. A lone node always does.
    """
    code = select_instructions(nodes)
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
    share = emit.share(nodes[-1].output) if program.is_in_order else None
    return program.work(emit).clipped_cells(share)
