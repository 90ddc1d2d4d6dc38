"""Writes a schedule as the image that `csrc/runtime/plan_format.h` describes."""

from collections.abc import Iterator, Sequence
from typing import Any

from nnapi_shim import _native
from nnapi_shim._enums import Space, StepKind
from nnapi_shim._ffi import ffi
from nnapi_shim.graph import Origin
from nnapi_shim.plan.buffer_assignment import plan_memory
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.plan.constants import aligned_copy
from nnapi_shim.plan.gpu_steps import GpuGraph
from nnapi_shim.plan.images import Pool, image, table
from nnapi_shim.plan.steps import Branch, KernelCall, Repeat, Schedule, Section, Step, Tiles
from nnapi_shim.primitives import Work

_MAX_ARGS = ffi.integer_const("NK_MAX_ARGS")


def encode(schedule: Schedule, *, flushes_denormals: bool) -> tuple[bytes, list[_native.Blob]]:
    """The image, and the constants that it refers to by index."""
    encoder = _Encoder(schedule)
    return encoder.image(flushes_denormals), [_blob(buffer) for buffer in encoder.constants]


def _blob(constant: Buffer) -> _native.Blob:
    data = constant.data
    assert data is not None
    return data if isinstance(data, _native.Blob) else aligned_copy(data)


class _Encoder:
    def __init__(self, schedule: Schedule) -> None:
        self.constants: dict[Buffer, int] = {}
        self._schedule = schedule
        self._memory = plan_memory(schedule.steps)
        self._kernels: dict[tuple[str, int], int] = {}
        self._first_refs: dict[tuple[Ref | None, ...], int] = {}
        self._gpu_refs: list[Ref] = []
        self._params = Pool(alignment=16)
        self._text = Pool(alignment=1)
        self._tiles: list[Any] = []
        self._calls: list[Any] = []
        self._refs: list[Any] = []

    def image(self, flushes_denormals: bool) -> bytes:
        steps = self._steps(self._schedule.steps)
        sections = [row for each in self._schedule.sections for row in self._sections(each)]
        names = [self._text.string(name) for name, _ in self._kernels]
        gpu_ports = [(each.space, each.index) for each in self._gpu_ports()]
        tables = {
            "gpu_ports": table("shim_ref", gpu_ports),
            "kernel_names": table("uint32_t", names),
            "sections": table("shim_section", sections),
            "steps": table("shim_step", steps),
            "tiles": table("shim_tile", self._tiles),
            "calls": table("shim_call", self._calls),
            "refs": table("shim_ref", self._refs),
            "params": bytes(self._params.data),
            "text": bytes(self._text.data),
        }
        return image(
            "shim_plan_header",
            tables,
            isa=self._schedule.isa,
            threads=self._schedule.threads,
            flushes_denormals=flushes_denormals,
            kernel_count=len(self._kernels),
            step_count=len(steps),
            section_count=len(sections),
            gpu_port_count=len(gpu_ports),
            arena_size=self._memory.sizes[Space.ARENA],
            scratch_size=self._memory.sizes[Space.SCRATCH],
        )

    def _gpu_ports(self) -> list[Buffer]:
        if not self._gpu_refs:
            return []
        on_host = {ref.buffer for refs in self._first_refs for ref in refs if ref}
        on_gpu = dict.fromkeys(ref.buffer for ref in self._gpu_refs)
        return [b for b in on_gpu if b.space in (Space.INPUT, Space.OUTPUT) and b not in on_host]

    def _sections(self, section: Section) -> list[tuple[Any, ...]]:
        steps = list(_with_nested(section.steps))
        if len(steps) == 1 and isinstance(steps[0], GpuGraph):
            from nnapi_shim.plan import gpu_encoding

            parts = enumerate(gpu_encoding.sections(steps[0].program))
            return [self._section(origin, ran, i == 0, work) for i, (origin, ran, work) in parts]
        tiles = (tile for step in steps if isinstance(step, Tiles) for tile in step.tiles)
        kernels = " ".join({call.kernel: None for tile in tiles for call in tile})
        return [self._section(section.origin, kernels, len(steps), section.work)]

    def _section(self, origin: Origin, kernels: str, steps: int, work: Work) -> tuple[Any, ...]:
        operations = self._params.offset(table("uint32_t", origin.numbers))
        return operations, len(origin), self._text.string(kernels), steps, work

    def _steps(self, steps: Sequence[Step]) -> list[dict[str, int]]:
        rows = []
        for step in steps:
            body, other = map(self._steps, _nested(step))
            label = self._text.string(str(step.origin))
            nesting = {"label": label, "body": len(body), "other": len(other)}
            rows += [self._step(step) | nesting, *body, *other]
        return rows

    def _step(self, step: Step) -> dict[str, int]:
        if isinstance(step, Tiles):
            first = len(self._tiles)
            for tile in step.tiles:
                self._tiles.append((len(self._calls), len(tile)))
                self._calls += map(self._call, tile)
            return {"kind": StepKind.TILES, "first": first, "count": len(step.tiles)}
        if isinstance(step, GpuGraph):
            from nnapi_shim.plan import gpu_encoding

            program = self._params.offset(gpu_encoding.encode(step, self._constant_index))
            first = len(self._refs)
            self._refs += map(self._ref, step.refs)
            self._gpu_refs += step.refs
            return {"kind": StepKind.GPU, "first": first, "count": program}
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
        assert len(call.args) <= _MAX_ARGS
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
            self._refs += map(self._ref, refs)
        return first

    def _constant_index(self, buffer: Buffer) -> int:
        return self.constants.setdefault(buffer, len(self.constants))

    def _ref(self, ref: Ref | None) -> tuple[int, ...]:
        if ref is None:
            return (Space.NONE,)
        buffer, index = ref.buffer, ref.buffer.index
        if buffer.space == Space.CONSTANT:
            index = self._constant_index(buffer)
        return (buffer.space, index, self._memory.offsets.get(buffer, 0) + ref.offset, ref.stride)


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
