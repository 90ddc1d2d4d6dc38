"""The Python side of libneuralnetworks.so. csrc/bridge/backend_table.h lists its calls."""

from nnapi_shim._ffi import ffi
from nnapi_shim.abi.backend import Backend
from nnapi_shim.abi.callbacks import callbacks_of

__all__ = ["install"]

_installed: dict[int, dict[str, object]] = {}


def install(address: int) -> None:
    """Fills the library's table of calls."""
    table = ffi.cast("shim_backend_table*", address)
    callbacks = _installed.setdefault(address, callbacks_of(Backend(table), table))
    for name, callback in callbacks.items():
        setattr(table, name, callback)
