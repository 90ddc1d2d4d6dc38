"""Compiles kernels, several at once, and keeps the results on disk.

An entry is named by a digest of all that it was made from, and begins with a digest of the rest, so
one that is stale or damaged is simply not found. Entries are disposable.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from nnapi_shim import _native
from nnapi_shim._enums import LogLevel
from nnapi_shim.devices.cuda.cache_files import replace_file
from nnapi_shim.devices.cuda.nvrtc import OPTIONS, compile_kernel, load_nvrtc
from nnapi_shim.devices.cuda.source import included_files, source_digest
from nnapi_shim.plan.gpu_steps import Kernel

if TYPE_CHECKING:
    from concurrent.futures import Executor

_DIGEST_SIZE = hashlib.sha256().digest_size
_MAX_ENTRIES = 8192  # Some hundred megabytes.
_SHORT_FILE = 2500  # Characters. Such a kernel compiles in about a tenth of a second.


def cubins(kernels: Iterable[Kernel], capability: int) -> dict[Kernel, bytes]:
    """The code of each kernel. Compiling starts before the last is given. Raises GpuError."""
    found: dict[Kernel, bytes] = {}
    awaited: dict[Kernel, Callable[[], bytes]] = {}
    with _Compilers(capability) as compilers:
        for kernel in _longest_first(kernels):
            if code := _load(_entry_name(kernel, capability)):
                found[kernel] = code
            else:
                awaited[kernel] = compilers.start(kernel)
        found.update((kernel, result()) for kernel, result in awaited.items())
    if awaited:
        _store({_entry_name(kernel, capability): found[kernel] for kernel in awaited})
    return found


def _longest_first(kernels: Iterable[Kernel]) -> Iterator[Kernel]:
    """Each once. NVRTC parses one at a time, so the short ones would hold up the rest."""
    is_long: dict[Kernel, bool] = {}
    for kernel in kernels:
        if kernel not in is_long:
            is_long[kernel] = len(included_files(kernel)[f"{kernel.name}.cu"]) > _SHORT_FILE
            if is_long[kernel]:
                yield kernel
    yield from (kernel for kernel in is_long if not is_long[kernel])


class _Compilers(ExitStack):
    def __init__(self, capability: int) -> None:
        super().__init__()
        self._capability = capability
        self._pool: Executor | None = None

    def start(self, kernel: Kernel) -> Callable[[], bytes]:
        """Returns the call that waits for its code."""
        compile_it = partial(compile_kernel, kernel, self._capability)
        load_nvrtc()
        try:
            if self._pool is None:
                from concurrent.futures import ThreadPoolExecutor  # It imports logging: slow.

                self._pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
                self.callback(self._pool.shutdown, cancel_futures=True)
            return self._pool.submit(compile_it).result
        except RuntimeError:  # The main thread has ended, or threads have run out.
            return compile_it


def _entry_name(kernel: Kernel, capability: int) -> str:
    return hashlib.sha256(repr((source_digest(kernel), capability, OPTIONS)).encode()).hexdigest()


def _folder() -> Path:
    """Raises OSError for a user who has no home."""
    root = Path(os.environ.get("XDG_CACHE_HOME", ""))
    if not root.is_absolute():
        root = Path(os.path.expanduser("~/.cache"))  # noqa: PTH111 (Path's raises RuntimeError)
    if not root.is_absolute():
        raise FileNotFoundError("there is no home folder")
    return root / "nnapi-shim" / "cubins"


def _load(name: str) -> bytes | None:
    try:
        entry = (_folder() / name).read_bytes()
    except OSError:
        return None
    digest, code = entry[:_DIGEST_SIZE], entry[_DIGEST_SIZE:]
    return code if digest == hashlib.sha256(code).digest() else None


def _store(entries: dict[str, bytes]) -> None:
    """A disk that is full or read-only is no error."""
    try:
        folder = _folder()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for name, code in entries.items():
            with suppress(FileExistsError, FileNotFoundError):  # Another process is writing it.
                replace_file(folder / name, [hashlib.sha256(code).digest(), code])
        _drop_oldest(folder)
    except OSError as error:
        _native.log(LogLevel.INFO, f"the GPU's kernels are not cached: {error}")


def _drop_oldest(folder: Path) -> None:
    entries = list(folder.iterdir())
    if len(entries) > _MAX_ENTRIES:
        entries.sort(key=lambda entry: entry.stat().st_mtime_ns)
        for entry in entries[: -_MAX_ENTRIES // 2]:
            entry.unlink(missing_ok=True)
