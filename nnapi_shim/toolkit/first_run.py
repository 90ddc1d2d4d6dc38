"""A fresh process that runs a model once, as a user's would, and prints what that cost."""

import os
import re
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import nnapi_shim


def main(threads: str, side: str, model: str, *options: str) -> None:
    """Each option is KEY=VALUE."""
    start = time.perf_counter()
    _SIDES[side](model, int(threads), **dict(option.split("=", 1) for option in options))
    seconds = time.perf_counter() - start

    # getrusage would count the parent's memory too.
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(seconds, 1024 * int(kibibytes))


def open_onnx_runtime(model: str, threads: int) -> tuple[str, Any]:
    """Its version, and its session."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    onnxruntime = import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return onnxruntime.__version__, session


def _litert(model: str, threads: int, options: dict[str, str] | None = None) -> None:
    import numpy as np
    from ai_edge_litert.interpreter import Interpreter

    delegates = [] if options is None else [nnapi_shim.load_delegate(**options)]
    interpreter = Interpreter(model, num_threads=threads, experimental_delegates=delegates)
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], np.ones(detail["shape"], detail["dtype"]))
    interpreter.invoke()


def _delegate(model: str, threads: int, **options: str) -> None:
    _litert(model, threads, options)


def _arrays(file: str) -> list[Any]:
    import numpy as np

    return list(np.load(file).values())


def _session(
    model: str, threads: int, inputs: str, signature: str | None = None, **options: Any
) -> None:
    nnapi_shim.Session(model, threads=threads, **options).run(_arrays(inputs), signature)


def _onnx_runtime(model: str, threads: int, inputs: str) -> None:
    _, session = open_onnx_runtime(model, threads)
    names = (each.name for each in session.get_inputs())
    session.run(None, dict(zip(names, _arrays(inputs), strict=True)))


_SIDES: dict[str, Callable[..., None]] = {
    "delegate": _delegate,
    "litert": _litert,
    "session": _session,
    "onnxruntime": _onnx_runtime,
}
