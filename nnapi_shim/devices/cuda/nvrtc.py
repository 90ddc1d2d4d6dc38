"""Loads NVRTC, and compiles one kernel with it. Both raise GpuError."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from nnapi_shim import _native
from nnapi_shim.devices.base import GpuError
from nnapi_shim.devices.cuda.source import included_files
from nnapi_shim.devices.cuda.target import WARPGROUP_CAPABILITY
from nnapi_shim.plan.gpu_steps import Kernel

# The floating-point rules that kernels/common.cuh states. The rest saves time.
OPTIONS = ["--fmad=false", "--ftz=false", "--std=c++17", "--minimal", "--no-cache"]
# Or else NVRTC lifts the limit on the stack for the whole process, while it compiles.
OPTIONS += ["--modify-stack-limit=false"]

_EXITING = "shim-cuda: the process is exiting"


@contextmanager
def _delaying_exit() -> Iterator[None]:
    with _native.ExitDelay() as is_in_time:
        if not is_in_time:
            raise GpuError(_EXITING)
        yield


@_delaying_exit()
def compile_kernel(kernel: Kernel, capability: int) -> bytes:
    nvrtc, files = load_nvrtc(), included_files(kernel)
    texts, names = [text.encode() for text in files.values()], [name.encode() for name in files]
    target = f"--gpu-architecture=sm_{_architecture(capability)}"
    options = [option.encode() for option in (*OPTIONS, target)]

    def checked(result: Any, value: Any = None, log: str = "") -> Any:
        if result == nvrtc.nvrtcResult.NVRTC_SUCCESS:
            return value
        message = f"shim-cuda: NVRTC cannot compile {kernel.name}.cu: {log or result.name}"
        raise GpuError(message, result == nvrtc.nvrtcResult.NVRTC_ERROR_OUT_OF_MEMORY)

    source = kernel.source.encode()
    program = checked(*nvrtc.nvrtcCreateProgram(source, b"", len(files), texts, names))
    try:
        (result,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = bytearray(checked(*nvrtc.nvrtcGetProgramLogSize(program)))
        checked(*nvrtc.nvrtcGetProgramLog(program, log))
        checked(result, log=" ".join(log.rstrip(b"\0").decode(errors="replace").split()))
        code = bytearray(checked(*nvrtc.nvrtcGetCUBINSize(program)))
        checked(*nvrtc.nvrtcGetCUBIN(program, code))
        return bytes(code)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _architecture(capability: int) -> str:
    """A GPU may be newer than NVRTC. It runs the code of earlier ones of its major version."""
    if capability == WARPGROUP_CAPABILITY:
        return f"{capability}a"  # With the instructions that no other GPU has.
    known: list[int] = load_nvrtc().nvrtcGetSupportedArchs()[1]
    if usable := [each for each in known if capability // 10 * 10 <= each <= capability]:
        return str(max(usable))
    raise GpuError(
        f"shim-cuda: NVRTC does not know compute capability {capability / 10}; "
        "run `pip install --upgrade 'nvidia-cuda-nvrtc<14'`"
    )


@cache
@_delaying_exit()
def load_nvrtc() -> Any:
    if not _native.expect_destructors():
        raise GpuError(_EXITING)
    try:
        # cuda-bindings looks for the wheel only in site-packages, and we may be elsewhere.
        libraries = (Path(entry, "nvidia/cu13/lib/libnvrtc.so.13") for entry in sys.path)
        if library := next(filter(os.path.isfile, libraries), None):
            # NVRTC 13.0 opens its builtins by name alone, and does not look beside itself.
            for each in (*library.parent.glob("libnvrtc-builtins.so.13.*"), library):
                ctypes.CDLL(str(each))
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, OSError, RuntimeError) as error:
        advice = "run `pip install 'nnapi-shim[cuda]'`"
        raise GpuError(f"shim-cuda: NVRTC cannot be loaded ({error!r}); {advice}") from None

    # Its first compilation makes the last of its static objects.
    _, program = nvrtc.nvrtcCreateProgram(b"__global__ void f() {}", b"", 0, [], [])
    nvrtc.nvrtcCompileProgram(program, len(OPTIONS), [option.encode() for option in OPTIONS])
    nvrtc.nvrtcDestroyProgram(program)
    _native.watch_exit()
    return nvrtc
