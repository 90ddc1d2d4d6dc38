"""Makes one step of a canonical graph: its launches, and the transfers at its borders."""

from collections.abc import Iterator, Sequence

from nnapi_shim._enums import Space
from nnapi_shim.devices.cuda.emitter import MAX_ARGS, THREADS, VECTOR_BYTES, Emitter
from nnapi_shim.devices.cuda.halves import permitted
from nnapi_shim.devices.cuda.padding import ExtentsAsInputs
from nnapi_shim.devices.cuda.passes import rewritten
from nnapi_shim.devices.cuda.target import GpuTarget
from nnapi_shim.graph import Graph, Tensor
from nnapi_shim.graph.extents import Extent
from nnapi_shim.numerics.rounding import ceil_div, round_up
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.buffer_assignment import coalesced
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.plan.extents import Extents
from nnapi_shim.plan.gpu_steps import Kernel, NodeLaunches, Program, Transfer
from nnapi_shim.primitives import Primitive

# Up to this size, a kernel of the graph moves a tensor over the bus sooner than the copy engine.
BY_LAUNCH_BYTES = 4 << 20

Ends = Sequence[Ref | None]


class ProgramBuilder:
    """Gives each kernel as it is emitted, so that compiling need not wait for the last."""

    program: Program  # Once the kernels have all been taken.

    def __init__(self, graph: Graph[Primitive], target: GpuTarget, algorithms: Algorithms) -> None:
        target = permitted(graph, target)
        self._plain = ExtentsAsInputs(graph)
        self._graph = rewritten(self._plain.graph, target)
        self._emit = Emitter(target, algorithms, self._plain.inputs)

    def kernels(self, inputs: Ends, outputs: Ends, extents: Extents | None) -> Iterator[Kernel]:
        """Those that compute the graph from and to these places on the host."""
        emit, body = self._emit, []
        for node in self._graph.nodes:
            emit.origin = node.origin
            emit.node(node.op, node.inputs, node.outputs)
            if launches := emit.take_launches():
                body.append(NodeLaunches(node.origin, launches, node.op.work(node)))
                yield from (each.kernel for each in launches if not each.copies_whole)
        self.program = self._with_transfers(body, inputs, outputs, extents)
        yield from (launch.kernel for launch in self.program.launches)

    def _with_transfers(
        self, body: Sequence[NodeLaunches], inputs: Ends, outputs: Ends, extents: Extents | None
    ) -> Program:
        emit, graph, plain = self._emit, self._graph, self._plain
        if extents is not None:
            inputs = [*inputs, *map(extents.ref, plain.inputs)]
        downloads = list(_transfers(emit, graph.outputs, outputs, plain.output_shares, extents))
        read = {ref.buffer for node in body for each in node.launches for ref in each.args if ref}
        read.update(download.place.buffer for download in downloads)
        given = _transfers(emit, graph.inputs, inputs, plain.input_shares, extents)
        uploads = [upload for upload in given if upload.place.buffer in read]
        program = coalesced(Program(uploads, body, downloads, emit.statuses))
        updated = {x.place for x in program.uploads if x.is_whole}
        updated &= {y.place for y in downloads if y.is_whole}
        return program._replace(
            uploads=_routed(emit, program.uploads, updated, is_up=True),
            downloads=_routed(emit, downloads, updated, is_up=False),
        )


def _transfers(
    emit: Emitter,
    tensors: Sequence[Tensor],
    ends: Ends,
    shares: Sequence[Extent | None],
    extents: Extents | None,
) -> Iterator[Transfer]:
    for tensor, host, extent in zip(tensors, ends, shares, strict=True):
        if host is not None and (size := tensor.type.nbytes):
            share = (extents.number(extent), size // extent.bound) if extents and extent else None
            yield Transfer(host, Ref(Buffer(Space.PINNED, size)), emit.ref(tensor), size, share)


def _routed(
    emit: Emitter, transfers: Sequence[Transfer], updated: set[Ref], *, is_up: bool
) -> list[Transfer]:
    """What is updated in place may stay on the GPU, so it has its own launches and pinned block."""
    others, state = [], []
    for each in transfers:
        if each.is_whole and each.place in updated:
            state.append(each._replace(pinned=Ref(Buffer(Space.PINNED, each.size, index=1))))
        else:
            others.append(each)
    if sum(each.size for each in state) <= BY_LAUNCH_BYTES:
        state = list(_with_launches(emit, state, is_up))
    small = _with_launches(emit, [each for each in others if each.size <= BY_LAUNCH_BYTES], is_up)
    return [*small, *(each for each in others if each.size > BY_LAUNCH_BYTES), *state]


def _with_launches(emit: Emitter, transfers: Sequence[Transfer], is_up: bool) -> Iterator[Transfer]:
    """Few launches move them all, in whole vectors."""
    for first in range(0, len(transfers), MAX_ARGS // 2):
        batch = transfers[first : first + MAX_ARGS // 2]
        parameters, statements, start = [], [], 0
        for i, transfer in enumerate(batch):
            count = ceil_div(transfer.size, VECTOR_BYTES)
            parameters.append(f"const uint4* source{i}, uint4* target{i}")
            statements.append(f"MOVE(source{i}, target{i}, {start}, {count})")
            start += round_up(count, THREADS)
        defines = {"PARAMETERS": parameters, "MOVES": " ".join(statements)}
        ends = ((x.pinned, x.place) if is_up else (x.place, x.pinned) for x in batch)
        emit.launch("transfer", defines, [ref for pair in ends for ref in pair], start // THREADS)
        [launch] = emit.take_launches()
        yield from (each._replace(launch=launch) for each in batch)
