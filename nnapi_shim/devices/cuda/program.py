"""Makes one step of a canonical graph: its launches, and the transfers at its borders."""

from collections.abc import Iterator, Sequence

from nnapi_shim._enums import Space
from nnapi_shim.devices.cuda.emitter import MAX_ARGS, THREADS, VECTOR_BYTES, Emitter
from nnapi_shim.devices.cuda.halves import permitted
from nnapi_shim.devices.cuda.passes import rewritten
from nnapi_shim.devices.cuda.target import Target
from nnapi_shim.graph import Graph, Tensor
from nnapi_shim.numerics.rounding import ceil_div, round_up
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.plan.gpu_steps import Launch, NodeLaunches, Program, Transfer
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
    read = {ref.buffer for node in body for each in node.launches for ref in each.args if ref}
    read.update(download.place.buffer for download in downloads)
    given = _transfers(emit, graph.inputs, inputs)
    uploads = [upload for upload in given if upload.place.buffer in read]
    before = _moves(emit, [(t.pinned, t.place, t.size) for t in uploads if t.has_launch])
    after = _moves(emit, [(t.place, t.pinned, t.size) for t in downloads if t.has_launch])
    return Program(uploads, before, body, after, downloads, emit.statuses)


def _transfers(emit: Emitter, tensors: Sequence[Tensor], ends: Ends) -> Iterator[Transfer]:
    for tensor, host in zip(tensors, ends, strict=True):
        if host is not None and (size := tensor.type.nbytes):
            pinned = Ref(Buffer(Space.PINNED, size))
            yield Transfer(host, pinned, emit.ref(tensor), size, size <= BY_LAUNCH_BYTES)


def _moves(emit: Emitter, moves: Sequence[tuple[Ref, Ref, int]]) -> list[Launch]:
    """Few launches that copy from each source to its target, in whole vectors."""
    for first in range(0, len(moves), MAX_ARGS // 2):
        batch = moves[first : first + MAX_ARGS // 2]
        parameters, statements, start = [], [], 0
        for i, (_, _, size) in enumerate(batch):
            count = ceil_div(size, VECTOR_BYTES)
            parameters.append(f"const uint4* source{i}, uint4* target{i}")
            statements.append(f"MOVE(source{i}, target{i}, {start}, {count})")
            start += round_up(count, THREADS)
        defines = {"PARAMETERS": parameters, "MOVES": " ".join(statements)}
        emit.launch("transfer", defines, [r for move in batch for r in move[:2]], start // THREADS)
    return emit.take_launches()
