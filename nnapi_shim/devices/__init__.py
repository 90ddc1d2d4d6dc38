"""What runs a graph."""

import os

from nnapi_shim import _native
from nnapi_shim.devices import cuda_device
from nnapi_shim.devices.base import (
    REFERENCE,
    Accelerator,
    Device,
    DriverError,
    ModelDevice,
    PlanDevice,
)
from nnapi_shim.devices.cpu import CpuDevice

__all__ = [
    "REFERENCE",
    "Accelerator",
    "CpuDevice",
    "Device",
    "DriverError",
    "ModelDevice",
    "PlanDevice",
    "available",
    "why_absent",
]


def available() -> tuple[Device, ...]:
    """Every device, in order of preference. As on Android, the vendors' come first."""
    gpus = [cuda_device.CudaDevice()] if cuda_device.may_be_present() else []
    own = (CpuDevice(), *gpus, REFERENCE)
    paths = [path for path in os.fsdecode(_native.setting_drivers()).split(":") if path]
    if not paths:
        return own
    from nnapi_shim.devices import driver  # Only those who list a driver load the client.

    return (*driver.load(paths, own), *own)


def why_absent(name: str) -> str | None:
    """Why `available` lacks a device of ours, or None if the name is not one of ours."""
    return cuda_device.why_absent() if name == cuda_device.NAME else None
