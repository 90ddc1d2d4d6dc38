"""Which of a model's inputs are indices, and of how large a table.

What each operand may hold is worked out from the outputs back to the inputs.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from nnapi_shim.toolkit.editing import Model, op_name, stored_values, type_name


class Bounds(NamedTuple):
    """The values that keep every look-up inside its table, both ends included."""

    low: float = -math.inf
    high: float = math.inf
    has_other_use: bool = False  # As a size or a count, say, for which a large value is unsafe.
    cache_length: float = math.inf  # Finite for a position at which a slice is updated.

    @property
    def is_index(self) -> bool:
        return self.low <= self.high < math.inf

    def __and__(self, other: "Bounds") -> "Bounds":
        low, high = max(self.low, other.low), min(self.high, other.high)
        length = min(self.cache_length, other.cache_length)
        return Bounds(low, high, self.has_other_use or other.has_other_use, length)


_FREE, _OTHER_USE = Bounds(), Bounds(has_other_use=True)

# The operands whose values these ops pass on, or keep in the same range.
_PASSED_ON = {
    name: operands
    for names, operands in (
        ("BROADCAST_TO CAST EXPAND_DIMS GATHER GATHER_ND MIRROR_PAD PAD PADV2", slice(1)),
        ("RESHAPE REVERSE_V2 SLICE SPLIT_V SQUEEZE STRIDED_SLICE TILE TRANSPOSE UNPACK", slice(1)),
        ("FLOOR_MOD REDUCE_MAX REDUCE_MIN RELU", slice(1)),
        ("CONCATENATION MAXIMUM MINIMUM PACK", slice(None)),
        ("SELECT SELECT_V2 SPLIT", slice(1, None)),
        ("DYNAMIC_UPDATE_SLICE", slice(2)),
        ("STABLEHLO_SCATTER", slice(0, 3, 2)),
    )
    for name in names.split()
}
# No value makes these fail.
_HARMLESS = {
    *("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"),
    *("ARG_MAX", "ARG_MIN", "SHAPE"),
}


def input_bounds(model: Model) -> list[Bounds]:
    graph = model.subgraphs[0]
    # The host will say what is wrong with a damaged model.
    with suppress(LookupError, AttributeError, TypeError, ValueError, RecursionError):
        return _graph_bounds(model, graph, [_FREE] * len(graph.outputs))
    return [_FREE] * len(graph.inputs)


def _graph_bounds(model: Model, graph: Any, of_outputs: Sequence[Bounds]) -> list[Bounds]:
    bounds: dict[int, Bounds] = defaultdict(Bounds)
    for index, each in zip(graph.outputs, of_outputs, strict=True):
        bounds[index] &= each
    for op in reversed(graph.operators):
        for index, each in _operand_bounds(model, graph, op, [bounds[i] for i in op.outputs]):
            dtype = type_name(graph.tensors[index])
            if index >= 0 and dtype != "bool":
                is_number = dtype.startswith("float") and each is _OTHER_USE
                bounds[index] &= _FREE if is_number else each
    return [bounds[index] for index in graph.inputs]


def _operand_bounds(
    model: Model, graph: Any, op: Any, of_outputs: Sequence[Bounds]
) -> Iterator[tuple[int, Bounds]]:
    name, inputs = op_name(model, op), op.inputs
    tensors = [graph.tensors[index] for index in inputs]
    if name == "STABLEHLO_COMPOSITE":
        body = model.subgraphs[op.builtinOptions2.decompositionSubgraphIndex]
        yield from zip(inputs, _graph_bounds(model, body, of_outputs), strict=True)
    elif name == "IF":
        for number in (op.builtinOptions.thenSubgraphIndex, op.builtinOptions.elseSubgraphIndex):
            branch = model.subgraphs[number]
            yield from zip(inputs[1:], _graph_bounds(model, branch, of_outputs), strict=True)
    elif name in ("ADD", "SUB") and (shift := _shifted(model, name, tensors, of_outputs[0])):
        yield inputs[shift[0]], shift[1]
    else:
        looked_up = _look_up(model, name, op, tensors)
        passed_on = range(len(inputs))[_PASSED_ON.get(name, slice(0))]
        for position, index in enumerate(inputs):
            if looked_up and position == looked_up[0]:
                yield index, Bounds(0, looked_up[1] - 1)
            elif (name, position) == ("DYNAMIC_UPDATE_SLICE", 2):
                sizes = zip(tensors[0].shape, tensors[1].shape, strict=True)
                lengths = (int(whole) for whole, part in sizes if part < whole)
                yield index, Bounds(cache_length=min(lengths, default=math.inf))
            elif (name, position) == ("STABLEHLO_SCATTER", 1):
                length = int(min(tensors[0].shape[op.builtinOptions2.scatterDimsToOperandDims]))
                yield index, Bounds(0, length - 1, cache_length=length)
            elif position in passed_on:
                yield from ((index, each) for each in of_outputs)
            elif name not in _HARMLESS:
                yield index, _OTHER_USE


def _look_up(model: Model, name: str, op: Any, tensors: Sequence[Any]) -> tuple[int, int] | None:
    """The position of the indices among the operands, and the length of their table."""
    if name == "EMBEDDING_LOOKUP":
        return 0, int(tensors[1].shape[0])
    if name == "GATHER":
        return 1, int(tensors[0].shape[op.builtinOptions.axis if op.builtinOptions else 0])
    if name == "GATHER_ND":
        return 1, int(min(tensors[0].shape[: tensors[1].shape[-1]], default=1))
    if name == "ONE_HOT" and _is_constant(model, tensors[1]):
        return 0, int(stored_values(model, tensors[1]).item())
    return None


def _shifted(
    model: Model, name: str, tensors: Sequence[Any], result: Bounds
) -> tuple[int, Bounds] | None:
    """Of a sum or difference with a constant: the other operand's position, and its bounds."""
    for position in (0, 1) if name == "ADD" else (0,):
        other = tensors[1 - position]
        if type_name(other) in ("int32", "int64") and _is_constant(model, other):
            offsets = stored_values(model, other) * (1.0 if name == "ADD" else -1.0)
            low, high = result.low - offsets.min(), result.high - offsets.max()
            # Converters add the table's length to an index, and select that if it was negative.
            return position, _FREE if high < 0 else result._replace(low=low, high=high)
    return None


def _is_constant(model: Model, tensor: Any) -> bool:
    data = model.buffers[tensor.buffer].data
    return data is not None and len(data) > 0
