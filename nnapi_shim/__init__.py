"""Android's Neural Networks API on Linux, and a TFLite delegate built on it."""

import os as _os
import sys as _sys
from _thread import RLock as _RLock
from importlib.util import find_spec as _find_spec
from pathlib import Path as _Path
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

if _TYPE_CHECKING:
    from nnapi_shim.session.session import Session

__all__ = [
    "Session",
    "delegate_path",
    "include_dir",
    "library_path",
    "litert_environment",
    "load_delegate",
]

_PACKAGE = _Path(__file__).resolve().parent
_HOSTS = ("ai_edge_litert", "tflite_runtime")

# They hold off a fork until `ForkDelay` can. A fork holds both, and takes `_forking` first.
_loading, _forking = _RLock(), _RLock()
for _lock in _loading, _forking:
    _os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def library_path() -> _Path:
    """The path of `libneuralnetworks.so`."""
    return _PACKAGE / "lib" / "libneuralnetworks.so"


def include_dir() -> _Path:
    """The folder that holds `android/NeuralNetworks.h`."""
    return _PACKAGE / "include"


def delegate_path() -> _Path:
    """The path of the TFLite external delegate."""
    return _PACKAGE / "lib" / "libnnapi_shim_delegate.so"


def load_delegate(**options: object) -> _Any:
    """A delegate for the `experimental_delegates` of a LiteRT or tflite-runtime Interpreter.

    An option that is None keeps its default. One that is unknown or bad raises ValueError.
    """
    # Either host takes the other's wrapper, so there is no need to load a second one.
    usable = [name for name in _HOSTS if name in _sys.modules]
    usable += [name for name in _HOSTS if _find_spec(name)]
    wrapper = _module(f"{(usable or _HOSTS)[0]}.interpreter")
    given = {name: value for name, value in options.items() if value is not None}
    return wrapper.load_delegate(str(delegate_path()), given)


def litert_environment(**options: object) -> _Any:
    """An Environment under which LiteRT's CompiledModel runs on the delegate, with these options.

    Raises ValueError as `load_delegate` does, and RuntimeError if this LiteRT cannot use us.
    """
    load_delegate(**options)  # CompiledModel would refuse a bad option late, and give no cause.
    return _module("nnapi_shim._litert").create_environment(options)


def __getattr__(name: str) -> _Any:
    """Those who only load the delegate do not wait for the imports of these two."""
    if name == "train":
        return _module("nnapi_shim.train")
    if name != "Session":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _module("nnapi_shim.session.session").Session


def _module(name: str) -> _Any:
    """Imports it so that no forked child inherits its lock."""
    if name in _sys.modules:
        __import__(name)  # Python 3.10's `import_module` would take the lock every time.
    else:
        with _loading:
            from nnapi_shim._native import ForkDelay

            with ForkDelay():
                pass  # The first one registers its hooks.
        with _forking:
            pass  # A fork that began before that does not run them, so it goes first.
        with ForkDelay():
            __import__(name)
    return _sys.modules[name]


if not library_path().exists():
    raise ImportError(
        f"{_PACKAGE} is a source folder that has not been built. To use an installed copy, start "
        "Python in another folder. To use this one, run `make build` and the Python in .venv."
    )
