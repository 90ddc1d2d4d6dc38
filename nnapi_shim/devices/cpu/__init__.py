"""The device `shim-cpu`: a module for each family of primitives, choosing kernels and tiles."""

from nnapi_shim.devices.cpu.device import CpuDevice
from nnapi_shim.devices.cpu.emitter import HANDLERS

__all__ = ["CpuDevice"]

HANDLERS.import_common("conversion", "convolution", "elementwise", "image", "movement", "reduction")
