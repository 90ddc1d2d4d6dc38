"""The device `shim-cpu`: a module for each family of primitives, choosing kernels and tiles."""

from nnapi_shim._families import import_all
from nnapi_shim.devices.cpu.device import CpuDevice

__all__ = ["CpuDevice"]

import_all(__name__)
