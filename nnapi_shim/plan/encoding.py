"""Writes a plan's steps as the image that `csrc/runtime/plan_format.h` describes."""

from collections.abc import Iterator, Sequence
from itertools import filterfalse
from typing import Any

from nnapi_shim import _native
from nnapi_shim._enums import Opcode, Slot, Space, StepKind
from nnapi_shim._ffi import ffi
from nnapi_shim.graph import Origin
from nnapi_shim.plan.buffer_assignment import aligned, assign_buffers
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.plan.constants import aligned_copy
from nnapi_shim.plan.gpu_steps import GpuGraph
from nnapi_shim.plan.images import Pool, image, table
from nnapi_shim.plan.instructions import Assembler, Instruction
from nnapi_shim.plan.steps import (
    Branch,
    Calls,
    Guard,
    KernelCall,
    Repeat,
    Section,
    Step,
    StepList,
    Tiles,
    kernel_calls,
)
from nnapi_shim.primitives import Work

_MAX_ARGS = ffi.integer_const("NK_MAX_ARGS")


def encode(plan: StepList, *, flushes_denormals: bool) -> tuple[bytes, list[_native.Blob]]:
    """The image, and the constants that it refers to by index."""
    encoder = _Encoder(plan)
    return encoder.image(flushes_denormals), [_blob(buffer) for buffer in encoder.constants]


def _blob(constant: Buffer) -> _native.Blob:
    data = constant.data
    assert data is not None
    return data if isinstance(data, _native.Blob) else aligned_copy(data)


class _Encoder:
    def __init__(self, plan: StepList) -> None:
        self.constants: dict[Buffer, int] = {}
        self._plan = plan
        self._assignment = assign_buffers(plan.steps)
        self._kernels: dict[tuple[str, int], int] = {}
        self._host_refs: list[Ref | None] = []
        self._gpu_steps: list[GpuGraph] = []
        self._params = Pool(alignment=16)
        self._text = Pool(alignment=1)
        self._instructions: list[Instruction] = []
        self._slot_count = len(Slot)
        self._refs: list[Any] = []

    def image(self, flushes_denormals: bool) -> bytes:
        steps = self._steps(self._plan.steps)
        sections = [row for each in self._plan.sections for row in self._sections(each)]
        names = [self._text.string(name) for name, _ in self._kernels]
        gpu_ports = self._gpu_ports()
        of_extents = self._plan.extents.tables() if self._plan.extents else {}
        tables = {f"{name}s": table(f"shim_{name}", rows) for name, rows in of_extents.items()} | {
            "gpu_ports": table("int32_t", gpu_ports),
            "ties": table("shim_tie", self._assignment.ties),
            "kernel_names": table("uint32_t", names),
            "sections": table("shim_section", sections),
            "steps": table("shim_step", steps),
            "instructions": table("shim_instruction", self._instructions),
            "refs": table("shim_ref", self._refs),
            "params": bytes(self._params.data),
            "text": bytes(self._text.data),
        }
        return image(
            "shim_plan_header",
            tables,
            isa=self._plan.isa,
            threads=self._plan.threads,
            flushes_denormals=flushes_denormals,
            kernel_count=len(self._kernels),
            step_count=len(steps),
            section_count=len(sections),
            gpu_port_count=len(gpu_ports),
            tie_count=len(self._assignment.ties),
            **{f"{name}_count": len(rows) for name, rows in of_extents.items()},
            arena_size=self._assignment.sizes[Space.ARENA],
            scratch_size=self._assignment.sizes[Space.SCRATCH] + aligned(8 * self._slot_count),
            slots_offset=self._assignment.sizes[Space.SCRATCH],
        )

    def _gpu_ports(self) -> list[int]:
        if not self._gpu_steps:
            return []
        from nnapi_shim.plan import gpu_encoding

        on_host = set(map(self._buffer, filter(None, self._host_refs)))
        return gpu_encoding.ports(self._gpu_steps, self._plan.steps, on_host, self._buffer)

    def _sections(self, section: Section) -> list[tuple[Any, ...]]:
        steps = list(filterfalse(self._assignment.elides, _with_nested(section.steps)))
        if not steps:
            return []
        if len(steps) == 1 and isinstance(steps[0], GpuGraph):
            from nnapi_shim.plan import gpu_encoding

            parts = enumerate(gpu_encoding.sections(steps[0].program))
            return [self._section(origin, ran, i == 0, work) for i, (origin, ran, work) in parts]
        calls = [call for step in steps if isinstance(step, Tiles) for call in step.calls]
        kernels = " ".join({call.kernel: None for call in kernel_calls(calls)})
        return [self._section(section.origin, kernels, len(steps), section.work)]

    def _section(self, origin: Origin, kernels: str, steps: int, work: Work) -> tuple[Any, ...]:
        operations = self._params.offset(table("uint32_t", origin.numbers))
        return operations, len(origin), self._text.string(kernels), steps, work

    def _steps(self, steps: Sequence[Step]) -> list[dict[str, int]]:
        rows = []
        for step in filterfalse(self._assignment.elides, steps):
            body, other = map(self._steps, _nested(step))
            label = self._text.string(str(step.origin))
            nesting = {"label": label, "body": len(body), "other": len(other)}
            rows += [self._step(step) | nesting, *body, *other]
        return rows

    def _step(self, step: Step) -> dict[str, int]:
        assembler = Assembler(self._call)
        if isinstance(step, Tiles):
            kind = StepKind.COPY if step.copy else StepKind.TILES
            return {"kind": kind, "count": step.tiles} | self._assemble(step.calls, assembler)
        if isinstance(step, GpuGraph):
            from nnapi_shim.plan import gpu_encoding

            program = self._params.offset(gpu_encoding.encode(step, self._constant_index))
            first = self._add_refs(step.refs, assembler)
            self._gpu_steps.append(step)
            return {"kind": StepKind.GPU, "first": first, "count": program}
        if isinstance(step, Repeat):
            if isinstance(count := step.iterations, int):
                return {"kind": StepKind.REPEAT, "count": count}
            return {"kind": StepKind.REPEAT} | self._assemble([Guard(count, [])], assembler)
        self._host_refs.append(step.condition)
        first = self._add_refs([step.condition], assembler)
        if isinstance(step, Branch):
            return {"kind": StepKind.IF, "first": first}
        return {"kind": StepKind.WHILE, "first": first, "count": step.is_timed}

    def _assemble(self, calls: Calls, assembler: Assembler) -> dict[str, int]:
        first, own = len(self._instructions), assembler.assemble(calls)
        self._instructions += own
        self._slot_count = max(self._slot_count, assembler.slot_count)
        return {"first": first, "length": len(own)}

    def _call(self, call: KernelCall, assembler: Assembler) -> Instruction:
        kernel = (call.kernel, len(call.params))
        if kernel not in self._kernels:
            expected = _native.find_kernel(call.kernel, self._plan.isa).params_size
            assert len(call.params) == expected, f"{call.kernel} got another kernel's parameters"
            self._kernels[kernel] = len(self._kernels)
        assert len(call.args) <= _MAX_ARGS
        self._host_refs += call.args
        return {
            "opcode": Opcode.CALL,
            "target": self._kernels[kernel],
            "params": self._params.offset(call.params),
            "first_ref": self._add_refs(call.args, assembler),
            "ref_count": len(call.args),
        }

    def _add_refs(self, refs: Sequence[Ref | None], assembler: Assembler) -> int:
        """Returns the index of the first."""
        self._refs += [self._ref(ref, assembler) for ref in refs]
        return len(self._refs) - len(refs)

    def _buffer(self, ref: Ref) -> Buffer:
        return self._assignment.locate(ref).buffer

    def _constant_index(self, buffer: Buffer) -> int:
        return self.constants.setdefault(buffer, len(self.constants))

    def _ref(self, ref: Ref | None, assembler: Assembler) -> tuple[int, ...]:
        if ref is None:
            return (Space.NONE,)
        buffer, offset = self._assignment.locate(ref)
        index = buffer.index if buffer.data is None else self._constant_index(buffer)
        offset, stride, slot = assembler.operand(offset)
        return buffer.space, index, offset + self._assignment.offsets.get(buffer, 0), stride, slot


def _nested(step: Step) -> tuple[Sequence[Step], Sequence[Step]]:
    """The step's `body` and `other`."""
    if isinstance(step, Tiles | GpuGraph):
        return (), ()
    return step.body, () if isinstance(step, Repeat) else step.other


def _with_nested(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for inner in _nested(step):
            yield from _with_nested(inner)
