"""The device `shim-cpu`: its own passes, and the steps that it emits for each primitive."""

from nnapi_shim.devices.cpu.device import CpuDevice
from nnapi_shim.devices.cpu.emitter import HANDLERS

__all__ = ["CpuDevice"]

HANDLERS.import_common(
    "conversion", "convolution", "elementwise", "image", "movement", "reduction", "regions"
)
