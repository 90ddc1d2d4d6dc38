"""Recognising a write to a tensor array, as in the loop of a Keras GRU that returns sequences.

The converter spells `array[i] = row` as `concatenate(array[:i], row, array[i + 1:])`. Taken
literally, those slices have new shapes at every turn of the loop, and each needs a new plan.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim._record import NamedTuple
from nnapi_shim.tflite.mapping.builder import Builder
from nnapi_shim.tflite.model.graph import Node, Tensor

_MAX_INDEX_DEPTH = 8


class _Term(NamedTuple):
    """A constant, plus the one element of `unknown` if there is one."""

    unknown: Tensor | None
    constant: int


class RowWrite(NamedTuple):
    head: Node
    tail: Node
    join: Node

    def fits(self, builder: Builder) -> bool:
        """Whether the row has the size of one of the array's.

        Either answer may rest on a placeholder, so a resize builds the model anew.
        """
        array, row = self.tail.required(0), self.join.required(1)
        if not (builder.knows_shape(array) and builder.knows_shape(row)):
            return False
        return builder.fixed_shape(row) == (1, *builder.fixed_shape(array)[1:])

    def emit(self, builder: Builder) -> None:
        array, row, after = self.tail.required(0), self.join.required(1), self.tail.required(1)
        one_row = np.eye(1, array.rank, dtype=np.int32)[0]
        start = builder.compute(Op.SUB, [after, one_row, 0], after)
        builder.emit(Op.DYNAMIC_UPDATE_SLICE, [array, row, start], self.join.outputs)


def find_row_writes(nodes: Sequence[Node], outputs: Sequence[Tensor]) -> list[RowWrite]:
    """Those whose slices serve nothing else, whatever their sizes."""
    producers = {tensor: node for node in nodes for tensor in node.outputs}
    uses = Counter([*outputs, *(tensor for node in nodes for tensor in node.inputs)])
    writes = []
    for join in nodes:
        if (
            not _is(join, "CONCATENATION", 3)
            or join.params.axis
            or join.params.fused_activation_function
        ):
            continue
        before, _, after = join.inputs
        head, tail = producers.get(before), producers.get(after)
        if head and tail and uses[before] == uses[after] == 1:
            write = RowWrite(head, tail, join)
            if _replaces_one_row(write, producers):
                writes.append(write)
    return writes


def _is(node: Node, name: str, input_count: int) -> bool:
    return node.name == name and node.custom_options is None and len(node.inputs) == input_count


def _replaces_one_row(write: RowWrite, producers: dict[Tensor, Node]) -> bool:
    head, tail, join = write
    if not (_is(head, "SLICE", 3) and _is(tail, "SLICE", 3) and head.inputs[0] is tail.inputs[0]):
        return False
    array = head.inputs[0]
    kinds = {(t.dtype, t.scales, t.zero_points) for t in (array, *join.inputs, *join.outputs)}
    bounds = [_terms(tensor, producers) for tensor in (*head.inputs[1:], *tail.inputs[1:])]
    if len(kinds) > 1 or not bounds[1]:
        return False
    index, zero, rest = bounds[1][0], _Term(None, 0), _Term(None, -1)
    following = index._replace(constant=index.constant + 1)
    firsts_and_others = [(zero, zero), (index, rest), (following, zero), (rest, rest)]
    expected = [[first] + [other] * (len(bounds[0]) - 1) for first, other in firsts_and_others]
    return index.unknown is not None and bounds == expected


def _terms(tensor: Tensor, producers: dict[Tensor, Node], depth: int = 0) -> list[_Term]:
    """The elements of an int32 scalar or vector. Too few if some cannot be told."""
    if tensor.dtype != np.int32 or tensor.rank > 1:
        return []
    if tensor.is_constant:
        return [_Term(None, value) for value in tensor.value.ravel().tolist()]
    node = producers.get(tensor)
    if node and node.custom_options is None and depth < _MAX_INDEX_DEPTH:
        parts = [_terms(part, producers, depth + 1) for part in node.inputs]
        if node.name in ("EXPAND_DIMS", "RESHAPE"):
            return parts[0]
        if node.name in ("CONCATENATION", "PACK"):
            return [term for part in parts for term in part]
        if (
            node.name == "ADD"
            and not node.params.fused_activation_function
            and list(map(len, parts)) == [1, 1]
        ):
            [a], [b] = parts
            if not (a.unknown and b.unknown):
                return [_Term(a.unknown or b.unknown, a.constant + b.constant)]
    return [_Term(tensor, 0)] if math.prod(tensor.shape) == 1 else []
