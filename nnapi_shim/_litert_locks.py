"""Locks for LiteRT's CompiledModel, which counts on keeping the GIL.

We compile in Python, in the middle of its calls, and that lets other threads in. One that runs the
same model would corrupt it. One that creates any model would wait for LiteRT's own mutex without
giving the GIL back, and the child of a fork would find that mutex held for ever.
"""

import os
import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any
from weakref import WeakSet

from ai_edge_litert.compiled_model import CompiledModel

from nnapi_shim._native import ForkDelay

_environments: WeakSet[Any] = WeakSet()


class _Locks:
    """Each is for all models, as the GIL is."""

    def __init__(self) -> None:
        self.creating, self.calling = threading.RLock(), threading.RLock()


_locks = _Locks()


class _TakingTurns:
    """Stands in for a model's native half."""

    def __init__(self, native: object) -> None:
        self._native = native

    def __getattr__(self, name: str) -> Callable[..., object]:
        method = getattr(self._native, name)

        def locked(*arguments: object, **keywords: object) -> object:
            with _locks.calling:
                return method(*arguments, **keywords)

        setattr(self, name, locked)
        return locked


def guard(environment: Any) -> None:
    """An Environment is not told of its models, so this wraps the methods that create any."""
    _wrap_creators()
    _environments.add(environment)


@cache
def _wrap_creators() -> None:
    for name in ("from_file", "from_buffer"):
        setattr(CompiledModel, name, classmethod(_locked(getattr(CompiledModel, name).__func__)))
    os.register_at_fork(after_in_child=lambda: _Locks.__init__(_locks))


def _locked(create: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(create)
    def create_in_turn(*arguments: object, **keywords: object) -> Any:
        with ForkDelay(), _locks.creating:
            model = create(*arguments, **keywords)
        if model.environment in _environments:
            model._model = _TakingTurns(model._model)
        return model

    return create_in_turn
