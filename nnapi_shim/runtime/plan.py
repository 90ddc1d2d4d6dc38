"""A graph compiled for one set of input shapes."""

import time
from collections.abc import Sequence

import numpy as np

from nnapi_shim import _native
from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Array, ExecutionError, Origin, TensorType
from nnapi_shim.plan.algorithms import Decision


class Limits(NamedTuple):
    deadline_ns: int = 0  # On the monotonic clock; 0 for none.
    loop_timeout_ns: int = 2_000_000_000

    def check_deadline(self, origin: Origin) -> None:
        if 0 < self.deadline_ns < time.monotonic_ns():
            raise TimeoutError(f"{origin}: the execution ran past its deadline")


class Plan:
    def __init__(
        self,
        image: bytes,
        constants: Sequence[_native.Blob],
        output_types: Sequence[TensorType],
        decisions: Sequence[Decision] = (),
    ) -> None:
        self.image = image
        self.constants = tuple(constants)
        self.output_types = tuple(output_types)
        self.decisions = tuple(decisions)  # A cache does not keep them.
        self.native = _native.Plan(image, constants)

    def run(
        self, inputs: Sequence[Array | None], workspaces: _native.Workspaces, limits: Limits
    ) -> list[Array]:
        buffers = [None if x is None else np.require(x, requirements=["C", "A"]) for x in inputs]
        outputs = [np.empty(output.shape, output.dtype) for output in self.output_types]
        try:
            self.native.run(
                workspaces, buffers, outputs, limits.deadline_ns, limits.loop_timeout_ns
            )
        except _native.KernelError as error:
            raise ExecutionError(str(error)) from None
        return outputs
