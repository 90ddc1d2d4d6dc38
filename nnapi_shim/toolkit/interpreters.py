"""Opening a model with each of TFLite's sets of kernels, or with our delegate, and running it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np
from ai_edge_litert import interpreter as litert

import nnapi_shim
from nnapi_shim.tflite.library.devices import CPU
from nnapi_shim.tflite.model.graph import Array, Shape
from nnapi_shim.tflite.plugin.claim import Claim
from nnapi_shim.tflite.report import SubgraphReport, collect_reports, watch_claims

Interpreter = Any  # Of either host.


class Kernels(Enum):
    """The values name the hosts' op resolvers."""

    REFERENCE = "BUILTIN_REF"
    BUILTIN = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    DEFAULT = "AUTO"  # XNNPACK, and the builtin kernels for what it leaves.


def with_input_shapes(content: bytes, shapes: Sequence[Shape]) -> bytes:
    """The model as if its file gave these shapes, which must have the ranks that it does give."""
    from ai_edge_litert.schema_py_generated import Model

    changed = bytearray(content)
    subgraph = Model.GetRootAs(changed).Subgraphs(0)
    for position, shape in enumerate(shapes):
        if shape:
            subgraph.Tensors(subgraph.Inputs(position)).ShapeAsNumpy()[:] = shape
    return bytes(changed)


def open_unprepared(content: bytes) -> Interpreter:
    """Good only for asking about the file's tensors."""
    return litert.Interpreter(model_content=content)


def _construct(
    content: bytes, kernels: Kernels, threads: int, host: ModuleType, delegates: list[Any]
) -> Interpreter:
    return host.Interpreter(
        model_content=content,
        num_threads=threads,
        experimental_op_resolver_type=host.OpResolverType[kernels.value],
        experimental_delegates=delegates,
    )


def open_plain(
    content: bytes, kernels: Kernels, threads: int = 1, host: ModuleType = litert
) -> Interpreter:
    interpreter = _construct(content, kernels, threads, host, delegates=[])
    interpreter.allocate_tensors()
    return interpreter


def open_delegated(
    content: bytes,
    threads: int = 1,
    host: ModuleType = litert,
    rest: Kernels = Kernels.BUILTIN,
    **options: object,
) -> tuple[Interpreter, list[SubgraphReport]]:
    """An interpreter in which `rest` runs what we leave, and a report for each subgraph."""
    delegate = nnapi_shim.load_delegate(**options)
    with collect_reports() as reports:
        interpreter = _construct(content, rest, threads, host, [delegate])
    interpreter.allocate_tensors()
    return interpreter, reports


def open_claimed(
    content: bytes, threads: int, **options: object
) -> tuple[Interpreter, list[Claim]]:
    """As `open_delegated`, with the delegate's own record of each subgraph."""
    interpreter, claims = offer(content, threads, options)
    interpreter.allocate_tensors()
    return interpreter, claims


def offer(
    content: bytes, threads: int, options: Mapping[str, object], rest: Kernels = Kernels.BUILTIN
) -> tuple[Interpreter, list[Claim]]:
    """Shows the delegate a model, which the host need not be able to run.

    The claims are good for as long as the interpreter lives.
    """
    claims: list[Claim] = []

    def keep(claim: Claim) -> None:
        _ = claim.subgraph.index  # The host tells it only now.
        claims.append(claim)

    with watch_claims(keep):
        delegates = [nnapi_shim.load_delegate(**options)]
        return _construct(content, rest, threads, litert, delegates), claims


def subgraph_digests(content: bytes) -> list[str]:
    """By which a schedule knows the model, in the order of the claims."""
    digests: list[str] = []
    delegate = nnapi_shim.load_delegate(accelerator_name=CPU, schedule="")
    with watch_claims(lambda claim: digests.append(claim.subgraph.digest)):
        _construct(content, Kernels.BUILTIN, 1, litert, [delegate])
    return digests


def set_inputs(interpreter: Interpreter, inputs: Sequence[Array]) -> None:
    """Resizes the inputs whose shapes differ."""
    details = interpreter.get_input_details()
    resized = [
        (detail["index"], value.shape)
        for detail, value in zip(details, inputs, strict=True)
        if tuple(detail["shape"]) != value.shape
    ]
    for index, shape in resized:
        interpreter.resize_tensor_input(index, np.array(shape, np.int32))
    if resized:
        interpreter.allocate_tensors()
    for detail, value in zip(details, inputs, strict=True):
        interpreter.set_tensor(detail["index"], value)


def run(interpreter: Interpreter, inputs: Sequence[Array]) -> list[Array]:
    set_inputs(interpreter, inputs)
    interpreter.invoke()
    return get_outputs(interpreter)


def get_outputs(interpreter: Interpreter) -> list[Array]:
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]
