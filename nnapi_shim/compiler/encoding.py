"""Writes a schedule as the image that `csrc/plan_format.h` describes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nnapi_shim import _native
from nnapi_shim._enums import Space, StepKind
from nnapi_shim._ffi import ffi
from nnapi_shim.compiler.constants import Content
from nnapi_shim.compiler.memory import aligned, plan_memory
from nnapi_shim.devices.steps import (
    Branch,
    Buffer,
    KernelCall,
    Ref,
    Repeat,
    Schedule,
    Section,
    Step,
    Tiles,
    params,
)


def encode(schedule: Schedule) -> tuple[bytes, list[_native.Blob]]:
    """The image, and the constants that it refers to by index."""
    encoder = _Encoder(schedule)
    return encoder.image(), [_blob(buffer) for buffer in encoder.constants]


def _blob(constant: Buffer) -> _native.Blob:
    data = constant.data
    return data if isinstance(data, _native.Blob) else Content.of(np.asarray(data)).blob()


class _Pool:
    """Byte strings laid end to end, each stored once."""

    def __init__(self, alignment: int) -> None:
        self.data = bytearray()
        self._alignment = alignment
        self._offsets: dict[bytes, int] = {}

    def offset(self, item: bytes) -> int:
        if item not in self._offsets:
            self._offsets[item] = len(self.data)
            self.data += item + bytes(-len(item) % self._alignment)
        return self._offsets[item]


class _Encoder:
    def __init__(self, schedule: Schedule) -> None:
        self.constants: dict[Buffer, int] = {}
        self._schedule = schedule
        self._memory = plan_memory(schedule.steps)
        self._kernels: dict[tuple[str, int], int] = {}
        self._first_refs: dict[tuple[Ref | None, ...], int] = {}
        self._params = _Pool(alignment=16)
        self._text = _Pool(alignment=1)
        self._tiles: list[Any] = []
        self._calls: list[Any] = []
        self._refs: list[Any] = []

    def image(self) -> bytes:
        steps = self._steps(self._schedule.steps)
        tables = {
            "kernel_names": _table("uint32_t", [self._string(name) for name, _ in self._kernels]),
            "sections": _table("shim_section", list(map(self._section, self._schedule.sections))),
            "steps": _table("shim_step", steps),
            "tiles": _table("shim_tile", self._tiles),
            "calls": _table("shim_call", self._calls),
            "refs": _table("shim_ref", self._refs),
            "params": bytes(self._params.data),
            "text": bytes(self._text.data),
        }
        body = _Pool(alignment=aligned(1))
        start = aligned(ffi.sizeof("shim_plan_header"))
        header = params(
            "shim_plan_header",
            isa=self._schedule.isa,
            threads=self._schedule.threads,
            kernel_count=len(self._kernels),
            step_count=len(steps),
            section_count=len(self._schedule.sections),
            arena_size=self._memory.sizes[Space.ARENA],
            scratch_size=self._memory.sizes[Space.SCRATCH],
            **{name: start + body.offset(table) for name, table in tables.items()},
        )
        return header.ljust(start, b"\0") + body.data

    def _string(self, text: str) -> int:
        return self._text.offset(text.encode() + b"\0")

    def _section(self, section: Section) -> tuple[Any, ...]:
        steps = list(_with_nested(section.steps))
        tiles = (tile for step in steps if isinstance(step, Tiles) for tile in step.tiles)
        kernels = " ".join({call.kernel: None for tile in tiles for call in tile})
        return self._string(section.label), self._string(kernels), len(steps), section.work

    def _steps(self, steps: Sequence[Step]) -> list[dict[str, int]]:
        rows = []
        for step in steps:
            body = [] if isinstance(step, Tiles) else self._steps(step.body)
            other = [] if isinstance(step, Tiles | Repeat) else self._steps(step.other)
            nesting = {"label": self._string(step.label), "body": len(body), "other": len(other)}
            rows += [self._step(step) | nesting, *body, *other]
        return rows

    def _step(self, step: Step) -> dict[str, int]:
        if isinstance(step, Tiles):
            first = len(self._tiles)
            for tile in step.tiles:
                self._tiles.append((len(self._calls), len(tile)))
                self._calls += map(self._call, tile)
            return {"kind": StepKind.TILES, "first": first, "count": len(step.tiles)}
        if isinstance(step, Repeat):
            return {"kind": StepKind.REPEAT, "count": step.count}
        kind = StepKind.IF if isinstance(step, Branch) else StepKind.WHILE
        return {"kind": kind, "first": self._first_ref((step.condition,))}

    def _call(self, call: KernelCall) -> tuple[Any, ...]:
        kernel = (call.kernel, len(call.params))
        if kernel not in self._kernels:
            expected = _native.find_kernel(call.kernel, self._schedule.isa).params_size
            assert len(call.params) == expected, f"{call.kernel} got another kernel's parameters"
            self._kernels[kernel] = len(self._kernels)
        return (
            self._kernels[kernel],
            self._params.offset(call.params),
            self._first_ref(call.args),
            len(call.args),
            (call.rows.start, call.rows.stop, call.channels.start, call.channels.stop),
        )

    def _first_ref(self, refs: tuple[Ref | None, ...]) -> int:
        first = self._first_refs.setdefault(refs, len(self._refs))
        if first == len(self._refs):
            assert len(refs) <= ffi.integer_const("NK_MAX_ARGS")
            self._refs += map(self._ref, refs)
        return first

    def _ref(self, ref: Ref | None) -> tuple[int, ...]:
        if ref is None:
            return (Space.NONE,)
        buffer, index = ref.buffer, ref.buffer.index
        if buffer.space == Space.CONSTANT:
            index = self.constants.setdefault(buffer, len(self.constants))
        return (buffer.space, index, self._memory.offsets.get(buffer, 0) + ref.offset, ref.stride)


def _with_nested(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if not isinstance(step, Tiles):
            yield from _with_nested(step.body)
        if not isinstance(step, Tiles | Repeat):
            yield from _with_nested(step.other)


def _table(struct: str, rows: list[Any]) -> bytes:
    return bytes(ffi.buffer(ffi.new(f"{struct}[]", rows)))
