"""What runs a graph."""

from nnapi_shim.devices.base import REFERENCE, Device, PlanDevice
from nnapi_shim.devices.cpu import CpuDevice

__all__ = ["REFERENCE", "CpuDevice", "Device", "PlanDevice", "available"]


def available() -> tuple[Device, ...]:
    """Every device, the preferred first."""
    return (CpuDevice(), REFERENCE)
