"""The device `shim-cuda`. Listing it neither starts CUDA nor imports `devices/cuda`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from nnapi_shim import _native
from nnapi_shim._enums import DeviceTypeCode
from nnapi_shim.devices.base import Accelerator
from nnapi_shim.graph import Graph, Node, Origin
from nnapi_shim.graph.limits import MAX_TENSOR_BYTES
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.plan.gpu_steps import GpuGraph
from nnapi_shim.primitives import Primitive

if TYPE_CHECKING:
    from nnapi_shim.devices.cuda.target import Gpu
    from nnapi_shim.plan.extents import Extents

NAME = "shim-cuda"


class CudaDevice(Accelerator, kw_only=True):
    name: str = NAME
    type: DeviceTypeCode = DeviceTypeCode.GPU

    @property
    def gpu(self) -> Gpu:
        """Starts CUDA. Raises GpuError."""
        from nnapi_shim.devices.cuda.target import Gpu

        return Gpu(*_native.open_gpu())

    def __repr__(self) -> str:
        """Part of the key of a cached plan, which suits only a GPU like this one."""
        return f"CudaDevice({self.gpu})"

    def declines(self, node: Node[Primitive]) -> str | None:
        from nnapi_shim.devices.cuda import emitter

        if any(
            x.type.has_shape and x.type.nbytes > MAX_TENSOR_BYTES
            for x in node.inputs + node.outputs
        ):
            return "its kernels address no more than 4 GiB"
        return emitter.declines(node)

    def step(
        self,
        graph: Graph[Primitive],
        inputs: Sequence[Ref | None],
        outputs: Sequence[Ref | None],
        origin: Origin,
        algorithms: Algorithms,
        relaxed: bool,
        extents: Extents | None,
    ) -> GpuGraph:
        from nnapi_shim.devices.cuda import cubins, target
        from nnapi_shim.devices.cuda.program import ProgramBuilder

        gpu = self.gpu
        builder = ProgramBuilder(graph, target.GpuTarget(gpu, relaxed), algorithms)
        code = cubins.cubins(builder.kernels(inputs, outputs, extents), gpu.capability)
        return GpuGraph(origin, builder.program, code)


def why_absent() -> str | None:
    """What this machine lacks for the device, or None. It looks without calling into CUDA."""
    if not _has_device_file():
        return "NVIDIA's driver is not running" if _has_card() else "there is no NVIDIA GPU"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
    if not visible or visible.startswith("-"):  # The list ends at its first invalid entry.
        return "there is no NVIDIA GPU: CUDA_VISIBLE_DEVICES hides them all"
    if not all(map(_is_installed, ("cuda.bindings", "nvidia.cu13"))):
        return "the cuda extra is not installed: run `pip install 'nnapi-shim[cuda]'`"
    if not _has_driver():
        return "NVIDIA's driver is not installed: libcuda.so.1 cannot be loaded"
    return None


def may_be_present() -> bool:
    """Like `why_absent() is None`, but quick on the many machines that have no GPU."""
    return _has_device_file() and why_absent() is None


def _has_device_file() -> bool:
    """Whether NVIDIA's kernel module, or WSL's, has made its device file."""
    return any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg")))


def _has_card() -> bool:
    def is_nvidias_display(card: Path) -> bool:
        try:
            vendor, kind = ((card / name).read_text() for name in ("vendor", "class"))
        except OSError:
            return False
        return vendor.startswith("0x10de") and kind.startswith("0x03")

    return any(map(is_nvidias_display, Path("/sys/bus/pci/devices").glob("*")))


def _is_installed(package: str) -> bool:
    try:
        return find_spec(package) is not None
    except (ImportError, ValueError):
        return False


def _has_driver() -> bool:
    """Loads the large library only as a last resort. Loading it does not start CUDA."""
    with suppress(OSError):
        if b"/libcuda.so.1\0" in Path("/etc/ld.so.cache").read_bytes():
            return True
    import ctypes

    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True
