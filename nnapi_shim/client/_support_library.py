"""Support Library drivers, which hand out NNAPI's functions in a table."""

from pathlib import Path
from typing import Any

from nnapi_shim import library_path
from nnapi_shim._enums import FeatureLevelCode
from nnapi_shim._ffi import ffi

_ENTRY_POINT = "ANeuralNetworks_getSLDriverImpl"
# The table begins with all the other functions of our headers, in the order of their names.
_LEFT_OUT = {
    _ENTRY_POINT,
    "ANeuralNetworksCompilation_addExtensionAttribute",
    "ANeuralNetworksCompilation_create",
    "ANeuralNetworksExecution_addExtensionAttribute",
    "ANeuralNetworksExecution_startCompute",
}


def table_functions(symbols: Any, path: Path) -> dict[str, Any]:
    """The functions that the driver fills in, by name. Empty if this is no such driver."""
    try:
        table = getattr(symbols, _ENTRY_POINT)()
    except ffi.error:
        return {}
    if table == ffi.NULL or table.feature_level < FeatureLevelCode.LEVEL_5:
        raise OSError(f"{path}: {_ENTRY_POINT} gave no table of feature level 5 or later")
    # cffi tells a function's type only once it has found the function somewhere.
    ours = ffi.dlopen(str(library_path()), ffi.RTLD_NOW | ffi.RTLD_NODELETE)
    declared = {n for n in dir(ours) if n.startswith("ANeuralNetworks")}
    return {
        name: ffi.cast(ffi.typeof(getattr(ours, name)), address)
        for name, address in zip(sorted(declared - _LEFT_OUT), table.functions, strict=True)
        if address != ffi.NULL
    }
