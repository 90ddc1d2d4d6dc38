"""What we ask of our own library beyond NNAPI: the calls of csrc/bridge/client_calls.h."""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache
from typing import Any

from nnapi_shim._ffi import ffi
from nnapi_shim.client import Compilation, Library, Memory, Model, Operand
from nnapi_shim.tflite.model.graph import Shape
from nnapi_shim.tflite.model.refusals import Unsupported

_MAX_RANK = ffi.integer_const("SHIM_MAX_RANK")
_OPERAND_SHAPES = ffi.typeof("shim_operand_shape[]")


@cache
def own_library() -> Library:
    return Library()


def private_calls() -> Any:
    """The shim_client_calls."""
    return own_library()._private


def refusals_muted() -> AbstractContextManager[None]:
    """Our library's refusals are answers to our questions, so they stay out of its log."""
    return own_library()._muted()


def check_answer(code: int) -> None:
    """Declines, for the library's reason, if a private call has failed."""
    if code:
        raise Unsupported(own_library()._last_reason())


def c_shape(shape: Shape | None) -> tuple[int, Shape]:
    """The fields of a shim_shape."""
    if shape is None:
        return -1, ()
    if len(shape) > _MAX_RANK:
        raise Unsupported(f"a tensor has rank {len(shape)}; the limit is {_MAX_RANK}")
    return len(shape), shape


def c_small_value(value: bytes) -> tuple[int, list[int]]:
    """Its length, and what initialises a shim_small_value."""
    return len(value), memoryview(value + bytes(-len(value) % 8)).cast("q").tolist()


def begin_node(model: Model, index: int) -> None:
    """Has the library's messages about the next operations name this node."""
    private_calls().begin_node(model._handle, index)


def expect_shapes(model: Model, shapes: Sequence[Shape]) -> None:
    """Of a finished model's inputs, with 0 for each size that is expected to vary."""
    given = ffi.new("shim_shape[]", list(map(c_shape, shapes)))
    check_answer(private_calls().expect_shapes(model._handle, given))


def infer_shapes(
    model: Model, inputs: Sequence[tuple[Operand, Shape]], wanted: Sequence[Operand]
) -> list[Shape | None]:
    """None for a shape that depends on data. Declines if an operation cannot take its inputs."""
    given = [(operand.index, c_shape(shape)) for operand, shape in inputs]
    return [_read_shape(each.shape) for each in _infer(model, given, wanted)]


def infer_outputs(
    model: Model, shapes: Sequence[Shape], values: Sequence[bytes]
) -> list[tuple[Shape | None, bytes]]:
    """With the values of small integer inputs and outputs, each empty where it is not known."""
    given = [
        (operand.index, c_shape(shape), *c_small_value(value))
        for operand, shape, value in zip(model.inputs, shapes, values, strict=True)
    ]
    found = _infer(model, given, model.outputs)
    return [
        (_read_shape(each.shape), ffi.buffer(each.value, each.value_bytes)[:]) for each in found
    ]


def _infer(model: Model, given: Sequence[object], wanted: Sequence[Operand]) -> Any:
    found = ffi.new(_OPERAND_SHAPES, [(operand.index,) for operand in wanted])
    check_answer(private_calls().infer_shapes(model._handle, len(given), given, len(found), found))
    return found


def _read_shape(shape: Any) -> Shape | None:
    return None if shape.rank < 0 else tuple(ffi.unpack(shape.sizes, shape.rank))


def is_standard(
    model: Model, op: int, inputs: Sequence[Operand], outputs: Sequence[Operand]
) -> bool:
    """Whether the standard form takes these operands. Declines if the extended one does not."""
    answer, lists = ffi.new("bool*"), (*model._list(inputs), *model._list(outputs))
    check_answer(private_calls().is_standard(model._handle, op, *lists, answer))
    return bool(answer[0])


def plan_ahead(compilation: Compilation, inputs: Sequence[Shape]) -> None:
    """Does now what the first execution with these shapes would. Declines if that fails."""
    check_answer(private_calls().plan_ahead(compilation._handle, list(map(c_shape, inputs))))


@cache
def start_gpu() -> None:
    """Starts CUDA beside the caller's work, since that takes longer than building most models."""
    with suppress(RuntimeError):  # No thread is to be had.
        threading.Thread(target=private_calls().start_gpu).start()


def create_state(size: int) -> Memory:
    """Zeros, which follow their users between the host and the GPU."""
    handle = ffi.new("ANeuralNetworksMemory**")
    if private_calls().create_state(size, handle):
        raise MemoryError
    return Memory._adopt(own_library(), handle[0], size)


def planned_shapes(compilation: Compilation, inputs: Sequence[Shape]) -> list[Shape | None] | None:
    """Those of the outputs, if the compilation already has a plan for such inputs."""
    found = ffi.new("shim_shape[]", len(compilation._output_types))
    if private_calls().planned_shapes(compilation._handle, list(map(c_shape, inputs)), found):
        return list(map(_read_shape, found))
    return None
