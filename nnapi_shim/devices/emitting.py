"""What the emitters of all devices share: where each tensor lives, and who picks algorithms."""

from collections.abc import Sequence

from nnapi_shim._enums import Space
from nnapi_shim.graph import Array, Origin, Tensor
from nnapi_shim.graph.constant import as_bytes
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.buffers import Buffer, Ref

Args = Sequence[Tensor | Ref | None]


class BaseEmitter:
    def __init__(self, algorithms: Algorithms) -> None:
        self.algorithms = algorithms
        self.origin = Origin()  # Of the node being emitted.
        self._refs: dict[Tensor, Ref] = {}

    def ref(self, tensor: Tensor) -> Ref:
        """Where the tensor's elements lie, contiguously."""
        if tensor not in self._refs:
            space, data = (Space.CONSTANT, tensor) if tensor.is_constant else (Space.ARENA, None)
            self._refs[tensor] = Ref(Buffer(space, tensor.type.nbytes, data=data))
        return self._refs[tensor]

    def refs(self, args: Args) -> tuple[Ref | None, ...]:
        """Kernel arguments. An omitted tensor is NULL."""
        refs = [(None if x.omitted else self.ref(x)) if isinstance(x, Tensor) else x for x in args]
        return tuple(refs)

    def temporary(self, size: int) -> Ref:
        """Uninitialised bytes in the arena, live from their first use by a kernel to their last."""
        return Ref(Buffer(Space.ARENA, size))

    def constant(self, array: Array) -> Ref:
        """A constant buffer, shared by all plans that have the same bytes."""
        return self.ref(Tensor.of(as_bytes(array)))

    def choose(self, decision: str, options: Sequence[str], default: str) -> str:
        """How to compute the current node: as a schedule says, or else by `default`."""
        return self.algorithms.choose(self.origin, decision, options, default)
