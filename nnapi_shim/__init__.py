"""Android's Neural Networks API on Linux, and a TFLite delegate built on it."""

from pathlib import Path as _Path

__all__ = ["include_dir", "library_path"]

_PACKAGE = _Path(__file__).resolve().parent


def library_path() -> _Path:
    """The path of `libneuralnetworks.so`."""
    return _PACKAGE / "lib" / "libneuralnetworks.so"


def include_dir() -> _Path:
    """The folder that holds `android/NeuralNetworks.h`."""
    return _PACKAGE / "include"
