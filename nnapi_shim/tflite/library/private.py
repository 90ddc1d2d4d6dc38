"""What we ask of our own library beyond NNAPI: the calls of csrc/bridge/client_calls.h."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from nnapi_shim._ffi import ffi
from nnapi_shim.client import Compilation, Library, Model, Operand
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


def begin_node(model: Model, index: int) -> None:
    """Has the library's messages about the next operations name this node."""
    private_calls().begin_node(model._handle, index)


def infer_shapes(
    model: Model, inputs: Sequence[tuple[Operand, Shape]], wanted: Sequence[Operand]
) -> list[Shape | None]:
    """None for a shape that depends on data. Declines if an operation cannot take its inputs."""
    given = [(operand.index, c_shape(shape)) for operand, shape in inputs]
    found = ffi.new(_OPERAND_SHAPES, [(operand.index,) for operand in wanted])
    check_answer(private_calls().infer_shapes(model._handle, len(given), given, len(found), found))
    shapes = (each.shape for each in found)
    return [None if s.rank < 0 else tuple(s.sizes[0 : s.rank]) for s in shapes]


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
