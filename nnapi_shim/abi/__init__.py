"""The Python side of libneuralnetworks.so. csrc/bridge/backend_table.h lists its calls."""

from nnapi_shim._ffi import ffi
from nnapi_shim.abi.backend import Backend
from nnapi_shim.abi.callbacks import callbacks_of
from nnapi_shim.graph import Graph
from nnapi_shim.ops import Operator

__all__ = ["graph_of", "install"]

_installed: dict[int, tuple[Backend, dict[str, object]]] = {}


def install(address: int) -> None:
    """Fills the library's table of calls."""
    table = ffi.cast("shim_backend_table*", address)
    backend = Backend(table)
    _, callbacks = _installed.setdefault(address, (backend, callbacks_of(backend, table)))
    for name, callback in callbacks.items():
        setattr(table, name, callback)


def graph_of(model: object) -> Graph[Operator]:
    """The graph behind a finished model's handle. Only training comes in by this door."""
    owners = (backend._models for backend, _ in _installed.values())
    return next(models[model] for models in owners if model in models).graph
