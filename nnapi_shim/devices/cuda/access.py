"""How a kernel reads and writes tensors, so that element-wise producers can be fused into it.

See `kernels/access.cuh` for the kernel's side.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from nnapi_shim.devices.cuda.emitter import Emitter
from nnapi_shim.devices.cuda.routine import Routine, Run, stored_type, value_type
from nnapi_shim.devices.cuda.source import Defines
from nnapi_shim.graph import Node, Tensor
from nnapi_shim.plan.buffers import Ref

_STATUS = "status"


class Access:
    """The functions and the last parameters of one launch.

    A reader computes its tensor if one of the `inlined` nodes gives it. A writer goes on to
    compute and store what `results` has in its tensor's place. The kernel itself may read the
    results that are `aliased`.
    """

    def __init__(
        self,
        emit: Emitter,
        inlined: Iterable[Node[Any]] = (),
        results: Mapping[Tensor, Tensor] | None = None,
        aliased: Collection[Tensor] = (),
    ) -> None:
        self._emit = emit
        self._producers = {node.output: node for node in inlined}
        self._results = results or {}
        self._aliased = aliased
        self._names: dict[Tensor, str] = {}
        self._parameters: dict[str, str] = {}  # Their types, by name.
        self._functions: list[str] = []
        self.arguments: list[Ref] = []

    @property
    def defines(self) -> Defines:
        return {
            "OPERANDS": [f"{kind} {name}" for name, kind in self._parameters.items()],
            "OPERAND_NAMES": list(self._parameters),
            "ACCESSORS": "\n".join(self._functions),
        }

    def is_stored(self, tensor: Tensor) -> bool:
        """Whether the tensor lies in memory, so that a kernel can do without a reader."""
        return tensor not in self._producers

    def result(self, tensor: Tensor) -> Tensor:
        """What a writer of this tensor stores."""
        return self._results.get(tensor, tensor)

    def reader(self, name: str, tensor: Tensor, width: int = 1) -> None:
        code = Routine(self, self._producers)
        for lane, value in enumerate(code.values(tensor, Run("i", width))):
            code.add(f"values[{lane}] = {value};")
        self._functions.append(f"READER({name}, {value_type(tensor)}, {width}) {{\n{code} }}")

    def writer(self, name: str, tensor: Tensor, width: int = 1) -> None:
        code, run = Routine(self, self._producers), Run("i", width)
        code.known[tensor, run] = [f"values[{lane}]" for lane in range(width)]
        code.store(self.result(tensor), run)
        self._functions.append(f"WRITER({name}, {value_type(tensor)}) {{\n{code} }}")

    def pointer(self, tensor: Tensor, *, written: bool = False) -> str:
        if tensor not in self._names:
            name = self._names[tensor] = f"tensor{len(self._names)}"
            kind = f"{'' if written else 'const '}{stored_type(tensor)}*"
            # On a result it lets the loads for later elements move ahead of the stores.
            is_alone = (written and tensor not in self._aliased) or tensor.is_constant
            self._parameters[name] = kind + " __restrict__" * is_alone
            self.arguments.append(self._emit.ref(tensor))
        return self._names[tensor]

    def status(self) -> str:
        if _STATUS not in self._parameters:
            self._parameters[_STATUS] = "int32_t*"
            self.arguments.append(self._emit.status())
        return _STATUS
