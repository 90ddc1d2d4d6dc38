"""Which tensors of a body are its inputs and outputs, and in what order.

The host's C API does not tell, so we read the lists by which its own kernel makes the call: the
host_subgraph of delegate/host.h. A wrong order would be a wrong answer, so any doubt declines.
"""

from typing import Any

from nnapi_shim._ffi import ffi
from nnapi_shim.tflite.model.refusals import Unsupported

_Indices = tuple[int, ...]


def read_ends(
    context: Any, first_node: Any, input_count: int, output_count: int
) -> tuple[_Indices, _Indices]:
    """Follows no pointer until all that surrounds it is as expected. -1 is an unread input.

    `first_node` is None if the subgraph has no nodes.
    """
    members = ffi.cast("host_subgraph*", context)
    lists = (members.inputs, input_count), (members.outputs, output_count)
    first = members.nodes.end if first_node is None else ffi.cast("char*", first_node)
    is_known = members.nodes.begin == first and members.is_consistent == 1
    if is_known and all(_holds(vector, count) for vector, count in lists):
        inputs, outputs = (
            tuple(ffi.cast("int32_t*", vector.begin)[i] for i in range(count))
            for vector, count in lists
        )
        if all(-1 <= index < context.tensor_count for index in inputs + outputs):
            return inputs, outputs
    raise Unsupported("the host does not show a body with so many inputs and outputs")


def _holds(vector: Any, count: int) -> bool:
    is_ordered = vector.begin <= vector.end <= vector.limit and (vector.begin or not count)
    return bool(is_ordered and vector.end - vector.begin == count * ffi.sizeof("int32_t"))
