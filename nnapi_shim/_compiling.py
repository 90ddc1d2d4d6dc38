"""The conditions under which our Python builds and compiles a model, in a host's process."""

import gc
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from nnapi_shim._native import ForkDelay, with_deep_stack

_Result = TypeVar("_Result")


class _Thread(threading.local):
    is_compiling = False


_thread = _Thread()
_pausing: set[int] = set()  # The threads that are to turn the garbage collector on again.


def quietly(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Overflow and NaN are results like any other, and the host's stderr is not ours."""
    with np.errstate(all="ignore"):
        return with_deep_stack(function, *arguments)


def compiling(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Calls it `quietly`, with forks held off and the garbage collector paused.

    A graph is many objects in no cycle, so collecting would be wasted. A front end calls the
    library many times for each node, and those calls find all this done.
    """
    if _thread.is_compiling:
        return function(*arguments)
    pauses = gc.isenabled()  # Else it is the host's, or another thread's, to turn on again.
    try:
        _thread.is_compiling = True
        if pauses:
            _pausing.add(threading.get_ident())
            gc.disable()
        with ForkDelay():
            return quietly(function, *arguments)
    finally:
        _thread.is_compiling = False
        if pauses:
            gc.enable()
            _pausing.discard(threading.get_ident())


def _resume_collector() -> None:
    """In a forked child, which lacks any other thread that has paused it."""
    if others := _pausing - {threading.get_ident()}:
        _pausing.difference_update(others)
        gc.enable()


os.register_at_fork(after_in_child=_resume_collector)
