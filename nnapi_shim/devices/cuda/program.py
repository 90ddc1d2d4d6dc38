"""Makes one step of a canonical graph: its launches, and the transfers at its borders."""

from collections.abc import Iterator, Sequence

from nnapi_shim._enums import Space
from nnapi_shim.devices.cuda.emitter import MAX_ARGS, THREADS, VECTOR_BYTES, Emitter
from nnapi_shim.devices.cuda.halves import permitted
from nnapi_shim.devices.cuda.in_place import Coalescing
from nnapi_shim.devices.cuda.passes import rewritten
from nnapi_shim.devices.cuda.target import Target
from nnapi_shim.graph import Graph, Tensor
from nnapi_shim.numerics.rounding import ceil_div, round_up
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.plan.gpu_steps import NodeLaunches, Program, Transfer
from nnapi_shim.primitives import Primitive

# Up to this size, a kernel of the graph moves a tensor over the bus sooner than the copy engine.
BY_LAUNCH_BYTES = 4 << 20

Ends = Sequence[Ref | None]


def program_of(
    graph: Graph[Primitive], inputs: Ends, outputs: Ends, target: Target, algorithms: Algorithms
) -> Program:
    """The launches that compute the graph from and to these places on the host."""
    target = permitted(graph, target)
    graph = rewritten(graph, target)
    emit = Emitter(target, algorithms)
    body = []
    for node in graph.nodes:
        emit.origin = node.origin
        emit.node(node.op, node.inputs, node.outputs)
        if launches := emit.take_launches():
            body.append(NodeLaunches(node.origin, launches, node.op.work(node)))

    downloads = list(_transfers(emit, graph.outputs, outputs))
    coalescing = Coalescing(body, (each.place for each in downloads))
    downloads = [each._replace(place=coalescing.ref(each.place)) for each in downloads]
    read = {ref.buffer for node in body for each in node.launches for ref in each.args if ref}
    read.update(download.place.buffer for download in downloads)
    uploads = [each for each in _transfers(emit, graph.inputs, inputs) if each.place.buffer in read]
    updated = {(x.place, x.size) for x in uploads} & {(y.place, y.size) for y in downloads}
    return Program(
        _routed(emit, uploads, updated, is_up=True),
        coalescing.body(body),
        _routed(emit, downloads, updated, is_up=False),
        emit.statuses,
    )


def _transfers(emit: Emitter, tensors: Sequence[Tensor], ends: Ends) -> Iterator[Transfer]:
    for tensor, host in zip(tensors, ends, strict=True):
        if host is not None and (size := tensor.type.nbytes):
            yield Transfer(host, Ref(Buffer(Space.PINNED, size)), emit.ref(tensor), size)


def _routed(
    emit: Emitter, transfers: Sequence[Transfer], updated: set[tuple[Ref, int]], *, is_up: bool
) -> list[Transfer]:
    """What is updated in place may stay on the GPU, so it has its own launches and pinned block."""
    others = [each for each in transfers if (each.place, each.size) not in updated]
    state = [
        each._replace(pinned=Ref(Buffer(Space.PINNED, each.size, index=1)))
        for each in transfers
        if (each.place, each.size) in updated
    ]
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
