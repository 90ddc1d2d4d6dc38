"""What runs a graph."""

import os

from nnapi_shim import _native
from nnapi_shim.devices.base import REFERENCE, Device, DriverError, ModelDevice, PlanDevice
from nnapi_shim.devices.cpu import CpuDevice

__all__ = [
    "REFERENCE",
    "CpuDevice",
    "Device",
    "DriverError",
    "ModelDevice",
    "PlanDevice",
    "available",
]


def available() -> tuple[Device, ...]:
    """Every device, the preferred first. As on Android, those are the vendors'."""
    own = (CpuDevice(), REFERENCE)
    paths = [path for path in os.fsdecode(_native.setting_drivers()).split(":") if path]
    if not paths:
        return own
    from nnapi_shim.devices import driver  # Only those who list a driver load the client.

    return (*driver.load(paths, own), *own)
