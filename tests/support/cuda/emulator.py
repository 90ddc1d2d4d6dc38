"""Makes `shim-cuda` run without a GPU: a stand-in driver, and kernels compiled for this CPU.

It checks what a GPU would, and more: accesses past a buffer or misaligned, reads of memory that
nothing wrote (it holds NaN), barriers that never open, and an `await_inputs()` that is missing or
late. It says nothing about speed, or about the PTX that the twins in `include/` stand in for.
"""

import ctypes
import hashlib
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from nnapi_shim.devices import cuda_device
from nnapi_shim.devices.cuda import cubins
from nnapi_shim.devices.cuda.source import FOLDER, included_files, source_digest

_HERE = Path(__file__).parent
ROOT = _HERE.parents[2]
# Entries are named by what they were made from, so checkouts and installed copies share them.
_BUILT = Path.home() / ".cache" / "nnapi-shim" / "emulator"
_FOLDERS = [f"-I{_HERE / 'include'}", f"-I{ROOT}", f"-iquote{FOLDER}"]
_FLAGS = ["-shared", "-fPIC", "-fcf-protection=none", "-U_FORTIFY_SOURCE", "-pipe"]
_KERNEL_FLAGS = [
    *("-std=c++20", "-O1", "-march=native", "-nostdlib", "-w", "-fno-exceptions", "-fwrapv"),
    *("-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-fsigned-char"),
    *("-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error"),
    *("-include", "builtins.h"),
]


class State(ctypes.Structure):
    """Memory counts pinned bytes too, and the bus only the copy engine's.

    Objects are streams, events, modules and graphs.
    """

    _fields_ = [
        (name, ctypes.c_int64)
        for name in ("memory_limit", "memory_used", "bytes_over_the_bus", "objects")
    ]


@cache
def install():
    """From now on this process's GPU is the emulator. Returns the State."""
    command = ["gcc", "-O2", "-D_GNU_SOURCE", "-Wl,-soname,libcuda.so.1,--no-as-needed"]
    read = [*_HERE.glob("*.[ch]"), *(ROOT / "nnapi_shim/csrc").glob("*/*.h")]
    library = _build([*command, "driver.c", "grid.c", "-lm"], "", _digest(read))
    # The runtime's dlopen finds a library that is loaded already by its SONAME.
    driver = ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
    cubins.cubins = _libraries
    return State.in_dll(driver, "emulator_state")


def install_and_list():
    """For a process of its own, before it asks for the devices: `shim-cuda` is among them."""
    cuda_device.may_be_present = lambda: True
    return install()


def _libraries(kernels, capability):
    def path_of(kernel):
        command = ["g++", *_KERNEL_FLAGS, f"-D__CUDA_ARCH__={capability}0", "-xc++", "-"]
        twins = [
            twin for name in included_files(kernel) if (twin := _HERE / "include" / name).exists()
        ]
        return bytes(_build(command, kernel.source, source_digest(kernel) + _digest(twins))) + b"\0"

    distinct = list(dict.fromkeys(kernels))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return dict(zip(distinct, pool.map(path_of, distinct), strict=True))


def _digest(files):
    texts = map(Path.read_bytes, [*files, *(_HERE / "include").glob("*.h")])
    return hashlib.sha256(b"".join(sorted(texts))).digest()


def _build(command, source, digest):
    library = _BUILT / f"{hashlib.sha256(repr((command, digest)).encode()).hexdigest()}.so"
    if not library.exists():
        _BUILT.mkdir(parents=True, exist_ok=True)
        draft = library.with_suffix(f".{os.urandom(4).hex()}")
        whole = [*command, *_FLAGS, *_FOLDERS, "-o", draft]
        done = subprocess.run(whole, input=source, cwd=_HERE, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        draft.replace(library)
    return library
