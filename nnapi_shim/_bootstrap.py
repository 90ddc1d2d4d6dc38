"""The first Python that the C library runs: by path, as the package may not be importable yet."""

import ctypes
import gc
import importlib
import importlib.util
import os
import sys
import warnings
from contextlib import suppress
from pathlib import Path

_OPENSSL_INIT_NO_ATEXIT = 0x80000


def install(folder: bytes, module: str, table: int, owns_interpreter: bool) -> bytes:
    """Has `module` fill the table of callbacks. Returns why it could not, else nothing.

    Raises only what interrupts a Python host: Ctrl-C, or an exit.
    """
    package = Path(os.fsdecode(folder))
    pauses = gc.isenabled()  # Importing makes many objects, and next to no garbage.
    try:
        if pauses:
            gc.disable()
        _extend_path(package.parent, ahead_of_site=owns_interpreter)
        if owns_interpreter and "numpy" not in sys.modules:
            warnings.simplefilter("ignore")
            _keep_openssl_at_exit()
            _import_numpy_without_threads()
        _import_package(package)
        importlib.import_module(module).install(table)
    except BaseException as error:
        if not (owns_interpreter or isinstance(error, Exception)):
            raise
        advice = "install nnapi-shim with that Python, or set NNAPI_SHIM_PYTHON to the right one"
        cause = f"{sys.executable} cannot import {module}: {error}"
        return (f"{cause}; {advice}" if owns_interpreter else cause).encode(errors="replace")
    finally:
        if pauses:
            gc.enable()
    return b""


def _extend_path(folder: Path, *, ahead_of_site: bool) -> None:
    """What was installed beside us wins over the system's packages, but never over a host's."""
    if str(folder) not in sys.path:
        sites = [i for i, entry in enumerate(sys.path) if str(entry).endswith("-packages")]
        sys.path.insert(sites[0] if ahead_of_site and sites else len(sys.path), str(folder))


def _keep_openssl_at_exit() -> None:
    """Otherwise the host's `exit` frees its tables under a thread of ours that is in hashlib."""
    module = importlib.util.find_spec("_hashlib")
    if module is not None and module.has_location:
        openssl = ctypes.CDLL(module.origin)
        if hasattr(openssl, "OPENSSL_init_crypto"):
            openssl.OPENSSL_init_crypto(ctypes.c_uint64(_OPENSSL_INIT_NO_ATEXIT), None)
            return
    # A private copy of OpenSSL cannot be told. Python has the same digests without it.
    sys.modules["_hashlib"] = None  # type: ignore[assignment]


def _import_numpy_without_threads() -> None:
    """OpenBLAS starts a thread for each core that the importing thread may use."""
    cores = os.sched_getaffinity(0)
    _use_cores({min(cores)})
    try:
        importlib.import_module("numpy")
    finally:
        _use_cores(cores)


def _use_cores(cores: set[int]) -> None:
    with suppress(OSError):  # A sandbox may forbid it.
        os.sched_setaffinity(0, cores)


def _import_package(package: Path) -> None:
    """The package that holds this library, whatever else `sys.path` offers under its name."""
    start = package / "__init__.py"
    if "nnapi_shim" not in sys.modules:
        spec = importlib.util.spec_from_file_location("nnapi_shim", start)
        assert spec is not None and spec.loader is not None
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules.setdefault("nnapi_shim", module)
    imported = importlib.import_module("nnapi_shim").__file__
    if imported is None or not start.samefile(imported):
        raise ImportError(f"the process uses {imported}, but this library belongs to {package}")
