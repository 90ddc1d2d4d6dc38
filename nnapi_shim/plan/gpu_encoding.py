"""Writes a GPU step as the image that `csrc/cuda/program_format.h` describes."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from nnapi_shim._enums import Space
from nnapi_shim._ffi import ffi
from nnapi_shim._kernel_names import GPU_PREFIX
from nnapi_shim._native import Blob
from nnapi_shim.graph import Origin, Tensor
from nnapi_shim.graph.constant import Stored
from nnapi_shim.plan.buffer_assignment import aligned
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.plan.gpu_steps import GpuGraph, Launch, Program, Transfer
from nnapi_shim.plan.images import Pool, image, table
from nnapi_shim.plan.liveness import moments
from nnapi_shim.plan.steps import Step
from nnapi_shim.primitives import Work

_PINNED_BLOCKS = ffi.integer_const("SHIM_GPU_PINNED_BLOCKS")


def encode(step: GpuGraph, constant_index: Callable[[Buffer], int]) -> bytes:
    return _Encoder(step, constant_index).image()


def sections(program: Program) -> Iterator[tuple[Origin, str, Work]]:
    """The origin, the kernels and the work of each part that a profile times."""
    up, down = (sum(each.size for each in way) for way in (program.uploads, program.downloads))
    yield Origin(), f"{GPU_PREFIX}upload", Work(bytes=up)
    for origin, launches, work in program.body:
        yield origin, " ".join({launch.kernel.entry_point: None for launch in launches}), work
    yield Origin(), f"{GPU_PREFIX}download", Work(bytes=down)


def ports(
    on_gpu: Sequence[GpuGraph],
    outermost: Sequence[Step],
    on_host: Collection[Buffer],
    buffer_of: Callable[[Ref], Buffer],
) -> list[int]:
    """A plan's `gpu_ports`. `on_gpu` has all such steps, the nested ones too."""
    found: dict[int, int] = {}
    once = set(map(id, outermost))
    for number, step in enumerate(on_gpu, 1):
        for buffer in set(map(buffer_of, step.refs)).difference(on_host):
            if buffer.space in (Space.INPUT, Space.OUTPUT):
                position = 2 * buffer.index + (buffer.space == Space.OUTPUT)
                found[position] = number if id(step) in once and position not in found else -1
    return [found.get(position, 0) for position in range(max(found, default=-1) + 1)]


def _twins(program: Program) -> dict[int, int]:
    """For each transfer that has one, by their numbers."""
    uploads = {each.place: i for i, each in enumerate(program.uploads) if each.is_whole}
    twins = {}
    for i, download in enumerate(program.downloads, len(program.uploads)):
        if download.is_whole and (upload := uploads.pop(download.place, None)) is not None:
            twins[upload], twins[i] = i, upload
    return twins


def allocate(uses: Sequence[Sequence[Buffer]]) -> tuple[dict[Buffer, int], list[int]]:
    """The allocation of each buffer, and the sizes of those. `uses` lists each moment's buffers.

    Buffers that are never live together share one. Several allocations take a little more memory
    than one arena, but let the GPU's own tools see a kernel leave its operands.
    """
    last = {buffer: time for time, buffers in enumerate(uses) for buffer in buffers}
    indices: dict[Buffer, int] = {}
    sizes: list[int] = []
    free: list[int] = []
    for time, buffers in enumerate(uses):
        used = list(dict.fromkeys(buffers))
        for buffer in sorted((b for b in used if b not in indices), key=lambda b: -b.size):
            if not free:
                free.append(len(sizes))
                sizes.append(0)
            # The smallest that fits, or else the one that has to grow least.
            index = min(free, key=lambda i: (sizes[i] < buffer.size, abs(sizes[i] - buffer.size)))
            free.remove(index)
            indices[buffer], sizes[index] = index, max(sizes[index], buffer.size)
        free += (indices[buffer] for buffer in used if last[buffer] == time)
    return indices, sizes


class _Encoder:
    def __init__(self, step: GpuGraph, constant_index: Callable[[Buffer], int]) -> None:
        self._program, self._constant_index = step.program, constant_index
        self._cubins = {
            kernel: Buffer(Space.CONSTANT, len(code), data=Tensor.of(np.frombuffer(code, np.uint8)))
            for kernel, code in step.cubins.items()
        }
        used = ([ref.buffer for ref in moment.refs] for moment in moments(step.program))
        in_arena = [[buffer for buffer in each if buffer.space == Space.ARENA] for each in used]
        self._allocations, self._sizes = allocate(in_arena)
        self._offsets: dict[Buffer, int] = {}  # Within the scratch or a pinned block.
        self._block_sizes: Counter[tuple[Space, int]] = Counter()
        self._borrowed: dict[Stored, Buffer] = {}
        self._text = Pool(alignment=1)
        self._refs: list[Any] = []

    def image(self) -> bytes:
        program = self._program
        launches, twins = program.launches, _twins(program)
        numbers = {id(launch): i for i, launch in enumerate(launches)}
        transfers = [
            self._transfer(each, numbers.get(id(each.launch), -1), twins.get(i, -1))
            for i, each in enumerate((*program.uploads, *program.downloads))
        ]
        statuses = [(self._offset(r), self._text.string(str(s))) for s, r in program.statuses]
        lengths = [0, *(len(node.launches) for node in program.body)]
        tables = {
            "allocations": table("uint64_t", self._sizes),
            "transfers": table("shim_gpu_transfer", transfers),
            "launches": table("shim_gpu_launch", list(map(self._launch, launches))),
            "statuses": table("shim_gpu_status", statuses),
            "bounds": table("uint32_t", list(accumulate(lengths))),
            "refs": table("shim_ref", self._refs),
            "text": bytes(self._text.data),
        }
        return image(
            "shim_gpu_header",
            tables,
            allocation_count=len(self._sizes),
            upload_count=len(program.uploads),
            download_count=len(program.downloads),
            launch_count=len(launches),
            status_count=len(statuses),
            section_count=len(program.body),
            pinned_sizes=[self._block_sizes[Space.PINNED, i] for i in range(_PINNED_BLOCKS)],
            scratch_size=self._block_sizes[Space.SCRATCH, 0],
        )

    def _transfer(self, transfer: Transfer, launch: int, twin: int) -> tuple[Any, ...]:
        ends, share = map(self._ref, (transfer.place, transfer.pinned)), transfer.share or (0, 0)
        return *ends, transfer.size, launch, twin, *share

    def _launch(self, launch: Launch) -> dict[str, Any]:
        self._refs += map(self._ref, launch.args)
        return {
            "cubin": self._constant_index(self._cubins[launch.kernel]),
            "entry": self._text.string(launch.kernel.entry_point),
            "first_ref": len(self._refs) - len(launch.args),
            "ref_count": len(launch.args),
            "blocks": launch.blocks,
            "cluster_blocks": launch.cluster_blocks,
            "threads": launch.threads,
            "shared_bytes": launch.shared_bytes,
        }

    def _ref(self, ref: Ref | None) -> tuple[int, ...]:
        if ref is None:
            return (Space.NONE,)
        if ref.buffer.space in (Space.PINNED, Space.SCRATCH):
            return ref.buffer.space, ref.buffer.index, self._offset(ref)
        if ref.buffer.space == Space.CONSTANT:
            return (
                Space.CONSTANT,
                self._constant_index(self._uncopied(ref.buffer)),
                ref.fixed_offset,
            )
        return Space.ARENA, self._allocations[ref.buffer], ref.fixed_offset

    def _uncopied(self, constant: Buffer) -> Buffer:
        """A model's own bytes are uploaded from where they lie."""
        stored = constant.data.data if isinstance(constant.data, Tensor) else None
        if not isinstance(stored, Stored):
            return constant
        if stored not in self._borrowed:
            blob = Blob.borrow(stored.read())
            self._borrowed[stored] = Buffer(Space.CONSTANT, constant.size, data=blob)
        return self._borrowed[stored]

    def _offset(self, ref: Ref) -> int:
        buffer, block = ref.buffer, (ref.buffer.space, ref.buffer.index)
        if buffer not in self._offsets:
            self._offsets[buffer] = self._block_sizes[block]
            self._block_sizes[block] += aligned(buffer.size)
        return self._offsets[buffer] + ref.fixed_offset
