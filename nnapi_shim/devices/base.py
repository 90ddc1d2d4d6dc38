"""The interface of a device."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from nnapi_shim._enums import DeviceTypeCode
from nnapi_shim.devices.steps import Schedule
from nnapi_shim.graph import Graph
from nnapi_shim.graph.canonical import Primitive


@dataclass(frozen=True, kw_only=True)
class Device:
    name: str
    type: DeviceTypeCode = DeviceTypeCode.CPU


# Runs any operation as the caller wrote it, by the NumPy function in its table entry.
REFERENCE = Device(name="nnapi-reference")


class PlanDevice(Device, ABC):
    """Runs canonical graphs, as plans that need no Python."""

    @abstractmethod
    def schedule(self, graph: Graph[Primitive], threads: int) -> Schedule:
        """The steps that compute the graph's outputs from its inputs."""
