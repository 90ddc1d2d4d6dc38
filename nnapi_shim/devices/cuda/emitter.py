"""Turns canonical nodes into launches: where each tensor lives, and which kernels run."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from nnapi_shim._enums import Space
from nnapi_shim._families import Registry
from nnapi_shim._ffi import ffi
from nnapi_shim.devices.cuda.source import Defines, specialized
from nnapi_shim.devices.cuda.target import GpuTarget
from nnapi_shim.devices.emitting import Args, BaseEmitter
from nnapi_shim.graph import Node, Origin, Tensor
from nnapi_shim.graph.extents import Extent
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.plan.gpu_steps import Launch
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.storage import Reshape

# Each buffer starts at a multiple of this many bytes, and may be read up to the next one.
VECTOR_BYTES: int = ffi.integer_const("SHIM_GPU_VECTOR_BYTES")
MAX_ARGS: int = ffi.integer_const("SHIM_GPU_MAX_ARGS")
THREADS = 256  # Of a block, where nothing speaks for another number.

Handler = Callable[["Emitter", Node[Any]], None]
Objection = Callable[[Node[Any]], str | None]
_H = TypeVar("_H", bound=Handler)


class _Rule(NamedTuple):
    emit: Handler
    declines: Objection


_RULES: Registry[type[Primitive], _Rule] = Registry("nnapi_shim.devices.cuda")


def emits(
    *primitives: type[Primitive], declines: Objection = lambda node: None
) -> Callable[[_H], _H]:
    """Registers the function that emits these primitives. `declines` says why it cannot."""

    def register(handler: _H) -> _H:
        for primitive in primitives:
            _RULES.declare(primitive, _Rule(handler, declines))
        return handler

    return register


def declines(node: Node[Primitive]) -> str | None:
    """Why the GPU cannot run a canonical node, or None if it can."""
    rule = _RULES.get(type(node.op))
    return f"{type(node.op).__name__} has no GPU kernel" if rule is None else rule.declines(node)


class Emitter(BaseEmitter):
    """Collects the launches of one CUDA graph, which run one after another."""

    def __init__(
        self, target: GpuTarget, algorithms: Algorithms, extents: Mapping[Extent, Tensor] = {}
    ) -> None:
        super().__init__(algorithms)
        self.extents = extents  # An int32 for each that a fill of padding names.
        self.target = target
        self.gpu, self.relaxed = target
        self.statuses: list[tuple[Origin, Ref]] = []
        self._launches: list[Launch] = []

    # Storage, all of it on the GPU

    def alias(self, tensor: Tensor, source: Ref) -> None:
        """Makes `tensor` the bytes at `source`, by a copy unless they are aligned to a vector."""
        if source.offset % VECTOR_BYTES or self._refs.setdefault(tensor, source) != source:
            self.copy(source, tensor, tensor.type.nbytes)

    def status(self) -> Ref:
        """An int32 to which a kernel may write a STATUS_* code, to fail the run at this node."""
        self.statuses.append((self.origin, Ref(Buffer(Space.PINNED, 4))))
        return self.statuses[-1][1]

    def counters(self, count: int) -> Ref:
        """So many uint32, which are 0 when a run begins. The kernel must leave them so."""
        return Ref(Buffer(Space.SCRATCH, 4 * count))

    # Launches

    def launch(
        self,
        kernel: str,
        defines: Defines,
        args: Args,
        blocks: int,
        threads: int = THREADS,
        shared_bytes: int = 0,
        cluster_blocks: int = 1,
    ) -> None:
        """Runs `kernels/KERNEL.cu` in blocks of THREADS threads. An omitted tensor is NULL."""
        if not blocks:
            return
        assert len(args) <= MAX_ARGS
        assert shared_bytes <= self.gpu.shared_bytes
        assert cluster_blocks == 1 or self.gpu.has_clusters
        assert blocks < 2**31
        code = specialized(kernel, {"THREADS": threads, **defines})
        refs = self.refs(args)
        self._launches.append(Launch(code, refs, blocks, threads, shared_bytes, cluster_blocks))

    def each(self, kernel: str, defines: Defines, args: Args, count: int) -> None:
        """Runs a kernel with a thread for each of COUNT items, and some to spare."""
        self.launch(kernel, {"COUNT": count, **defines}, args, ceil_div(count, THREADS))

    def copy(self, source: Tensor | Ref, target: Tensor | Ref, size: int) -> None:
        refs = [self.ref(end) if isinstance(end, Tensor) else end for end in (source, target)]
        unit = math.gcd(VECTOR_BYTES, size, *(ref.fixed_offset for ref in refs))
        item = "uint4" if unit == VECTOR_BYTES else f"uint{8 * unit}_t"
        self.each("copy", {"ITEM": item}, refs, size // unit)
        if size and all(ref.offset == 0 and ref.buffer.size == size for ref in refs):
            self._launches[-1] = self._launches[-1]._replace(copies_whole=True)

    def node(self, op: Primitive, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Emits a primitive, as a node of its own or as a part of the one being emitted."""
        _RULES[type(op)].emit(self, Node(op, tuple(inputs), tuple(outputs), self.origin))

    def take_launches(self) -> list[Launch]:
        """Those since the last call."""
        taken, self._launches = self._launches, []
        return taken


@emits(Reshape)
def _reshape(emit: Emitter, node: Node[Reshape]) -> None:
    emit.alias(node.output, emit.ref(node.inputs[0]))
