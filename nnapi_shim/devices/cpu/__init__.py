"""The device `shim-cpu`: its own passes, and the steps that it emits for each primitive."""

from nnapi_shim.devices.cpu.device import CpuDevice

__all__ = ["CpuDevice"]
