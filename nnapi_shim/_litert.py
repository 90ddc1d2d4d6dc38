"""The Environment under which LiteRT's CompiledModel loads our plug-in (delegate/litert/)."""

import ctypes
import os
import threading
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any
from weakref import WeakSet

import flatbuffers
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.environment import Environment

from nnapi_shim._ffi import ffi

_PLUGIN = Path(__file__).resolve().parent / "lib" / "litert" / "libLiteRtGpuAccelerator.so"
_environments: WeakSet[Any] = WeakSet()


class _TakingTurns:
    """Stands in for a model's native half, whose only lock is the GIL.

    We may compile in the middle of a run, and Python then lets other threads into the model.
    """

    lock = threading.RLock()  # One for all models, as the GIL is.

    def __init__(self, native: object) -> None:
        self._native = native

    def __getattr__(self, name: str) -> Callable[..., object]:
        method = getattr(self._native, name)

        def locked(*arguments: object, **keywords: object) -> object:
            with _TakingTurns.lock:
                return method(*arguments, **keywords)

        setattr(self, name, locked)
        return locked


def _lock_our_models() -> None:
    """An Environment is not told of its models, so this wraps their constructor."""
    construct = CompiledModel.__init__

    @wraps(construct)
    def construct_locked(model: Any, *arguments: object, **keywords: object) -> None:
        construct(model, *arguments, **keywords)
        if model.environment in _environments:
            model._model = _TakingTurns(model._model)

    CompiledModel.__init__ = construct_locked
    os.register_at_fork(after_in_child=lambda: setattr(_TakingTurns, "lock", threading.RLock()))


_lock_our_models()


def create_environment(options: Mapping[str, object]) -> Any:
    # The plug-in reads them whenever a model is compiled, maybe in another directory.
    paths = (name for name in ("cache_dir", "nnapi_library", "schedule") if options.get(name))
    options = {**options, **{name: Path(str(options[name])).absolute() for name in paths}}
    lines = [f"{name}={value}" for name, value in options.items() if value is not None]
    for line in lines:
        if "\n" in line:
            raise ValueError(f"option {line!r} has a line break")
    environment = Environment.create(
        runtime_path=str(_PLUGIN.parent), dispatch_library_path="\n".join(["nnapi-shim", *lines])
    )
    _environments.add(environment)
    _check_plugin(environment)
    return environment


def _check_plugin(environment: Any) -> None:
    """Without the plug-in a model would run all the same, on XNNPACK."""
    try:
        probe = ctypes.CDLL(str(_PLUGIN)).nnapi_shim_probe
    except OSError as error:
        raise RuntimeError(f"the plug-in for LiteRT cannot be loaded: {error}") from None
    answer, content = ffi.new("delegate_failure*"), _empty_model()
    answer.text = b"this LiteRT did not load our plug-in; use Interpreter with the delegate"
    probe(ctypes.c_void_p(int(ffi.cast("uintptr_t", answer))))
    try:
        CompiledModel.from_buffer(content, environment=environment)
    finally:
        probe(None)
    if cause := ffi.string(answer.text).decode():
        raise RuntimeError(cause)


def _empty_model() -> bytes:
    """One subgraph with no tensors. The schema's own module would take long to import."""
    builder = flatbuffers.Builder()

    def vector(*tables: int) -> int:
        builder.StartVector(4, len(tables), 4)
        for table in tables:
            builder.PrependUOffsetTRelative(table)
        return int(builder.EndVector())

    def table(*fields: int, version: int = 0) -> int:
        builder.StartObject(len(fields))
        builder.PrependUint32Slot(0, version, 0)
        for slot, field in enumerate(fields):
            builder.PrependUOffsetTRelativeSlot(slot, field, 0)
        return int(builder.EndObject())

    nothing = vector()
    subgraphs = vector(table(nothing, nothing, nothing, nothing))  # Tensors, ends and operators.
    model = table(0, nothing, subgraphs, 0, vector(table()), version=3)  # Op codes; buffers.
    builder.Finish(model, file_identifier=b"TFL3")
    return bytes(builder.Output())
