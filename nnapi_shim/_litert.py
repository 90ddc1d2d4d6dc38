"""The Environment under which LiteRT's CompiledModel loads our plug-in (delegate/litert/)."""

import ctypes
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import flatbuffers
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.environment import Environment

from nnapi_shim._ffi import ffi
from nnapi_shim._litert_locks import guard

_PLUGIN = Path(__file__).resolve().parent / "lib" / "litert" / "libLiteRtGpuAccelerator.so"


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
    guard(environment)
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
