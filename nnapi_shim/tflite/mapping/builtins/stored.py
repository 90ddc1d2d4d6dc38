"""What the mappings of ops that pass stored values on have in common."""

from collections.abc import Callable, Sequence

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.mapping.builder import Argument, Builder
from nnapi_shim.tflite.mapping.builtins.table import builtin
from nnapi_shim.tflite.model.graph import Node, Tensor


def is_rescaled(source: Tensor, results: Sequence[Tensor]) -> bool:
    return any((t.scale, t.zero_point) != (source.scale, source.zero_point) for t in results)


def emit_move(
    builder: Builder,
    op: Op,
    operands: Sequence[Argument],
    node: Node,
    *,
    extended: bool = False,
    if_extended: Sequence[Argument] = (),
) -> None:
    """Emits an operation whose first operand's stored values go to the node's outputs.

    The host copies them whatever the outputs' scales are. Only the extended form allows that.
    """
    source = operands[0]
    assert isinstance(source, Tensor)
    extended = extended or is_rescaled(source, node.outputs)
    builder.emit(op, operands, node.outputs, extended=extended, if_extended=if_extended)


def mover(name: str, others: Callable[[Node], Sequence[Argument]], *, op: Op | None = None) -> None:
    """Enters a builtin that is one such operation, on its first input and these other operands."""

    @builtin(name)
    def mapping(builder: Builder, node: Node) -> None:
        emit_move(builder, Op[name] if op is None else op, [node.required(0), *others(node)], node)


def narrowed(tensor: Tensor) -> Tensor:
    """A constant of integers as int32, which is all that the standard forms take."""
    if not tensor.is_constant or tensor.dtype == np.int32:
        return tensor
    value = tensor.value.astype(np.int32)
    fits = np.array_equal(value, tensor.value)
    return tensor.with_value(value, scales=(), zero_points=()) if fits else tensor


def number(tensor: Tensor) -> Argument:
    """A constant of one element as a scalar operand, where NNAPI has a scalar for its type."""
    if not tensor.is_constant or tensor.value.size != 1:
        return tensor
    if tensor.is_float:
        scalar: np.generic = tensor.value.flat[0]
        return scalar
    small = narrowed(tensor)
    return int(small.value.item()) if small.dtype == np.int32 else tensor


def from_zero(axis: int, rank: int) -> int:
    """An axis that counts from the end, counted from the start. A rank of 0 leaves it as it is."""
    return axis + rank if -rank <= axis < 0 else axis


def axes_from_zero(axes: Tensor, rank: int) -> Tensor:
    if not axes.is_constant:
        return axes
    counted = [from_zero(axis, rank) for axis in axes.value.ravel().tolist()]
    return narrowed(axes.with_value(np.array(counted, np.int64)))
