"""The interface of a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import TYPE_CHECKING

from nnapi_shim._enums import DeviceTypeCode, FeatureLevelCode, ResultCode
from nnapi_shim._record import Record
from nnapi_shim.graph import Array, Graph, Node, Origin
from nnapi_shim.ops import Operator
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.plan.steps import Step, StepList
from nnapi_shim.primitives import Primitive

if TYPE_CHECKING:
    from nnapi_shim.plan.extents import Extents

# Computes a graph's outputs from its inputs, of which an omitted one is None.
Program = Callable[[Sequence[Array | None]], list[Array]]


class Device(Record, kw_only=True):
    name: str
    type: DeviceTypeCode = DeviceTypeCode.CPU
    version: str | None = None  # None for ours, which have the version of the package.
    feature_level: int = FeatureLevelCode.LEVEL_8

    @property
    def needs_shapes(self) -> bool:
        """Whether it may decline a node just because its sizes are unknown."""
        return False


# Runs any operation as the caller wrote it, by the NumPy function in its table entry.
REFERENCE = Device(name="nnapi-reference")


class PlanDevice(Device, ABC):
    """Runs canonical graphs, as plans that need no Python."""

    def declines(self, node: Node[Operator]) -> str | None:
        """Why the device cannot run a node that has a canonical form, or None if it can."""
        return None

    def divide(self, graph: Graph[Primitive]) -> Graph[Primitive]:
        """The graph to schedule: one in which each part for an accelerator is a single node."""
        return graph

    @abstractmethod
    def schedule(
        self,
        graph: Graph[Primitive],
        threads: int,
        algorithms: Algorithms,
        extents: "Extents | None" = None,
    ) -> StepList:
        """The steps that compute the graph's outputs from its inputs."""


class Accelerator(Device, ABC):
    """Runs parts of a canonical graph in memory of its own, each as one step of the CPU's plan."""

    @abstractmethod
    def declines(self, node: Node[Primitive]) -> str | None:
        """Why the device cannot run the node, or None if it can."""

    @abstractmethod
    def step(
        self,
        graph: Graph[Primitive],
        inputs: Sequence[Ref | None],
        outputs: Sequence[Ref | None],
        origin: Origin,
        algorithms: Algorithms,
        relaxed: bool,
        extents: "Extents | None",
    ) -> Step:
        """Fetches the inputs from the host, computes the graph and sends the outputs back."""


class Offload(Primitive):
    """(*the graph's inputs) -> its outputs. Only these are copied there and back."""

    graph: Graph[Primitive] = field(repr=False)
    device: Accelerator = field(repr=False)
    relaxed: bool


class ModelDevice(Device, ABC, kw_only=True):
    """Runs operations as the caller wrote them, by means of its own: a vendor's driver."""

    # The current model's. Many drivers take float32 only if they may compute it as float16.
    relaxed: bool = False

    @property
    def needs_shapes(self) -> bool:
        return True

    @abstractmethod
    def declines(self, node: Node[Operator]) -> str | None:
        """Why the device cannot run the node, which calls no model, or None if it can."""

    @abstractmethod
    def prepare(self, graph: Graph[Operator]) -> Program:
        """Compiles nodes that it has not declined. Compiling and running may raise DriverError."""


class DriverError(Exception):
    """A ModelDevice failed at something that it had agreed to do."""

    def __init__(self, message: str, code: ResultCode, *, is_final: bool) -> None:
        super().__init__(message)
        self.code = code  # The driver's own, to be passed on to the caller.
        self.is_final = is_final  # If so, there is no fallback to another device.


class GpuError(DriverError, RuntimeError):
    """The GPU cannot be started, or cannot take a plan. A Session knows it as a RuntimeError."""

    def __init__(self, message: str, is_out_of_memory: bool = False) -> None:
        code = ResultCode.OUT_OF_MEMORY if is_out_of_memory else ResultCode.OP_FAILED
        super().__init__(message, code, is_final=True)
