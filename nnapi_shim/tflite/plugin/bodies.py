"""Which tensors of a composite's body are its inputs and outputs, and in what order.

The host's C API does not tell, so we read the lists by which its own kernel makes the call: the
host_subgraph of delegate/host.h. A wrong order would be a wrong answer, so any doubt declines.
"""

from collections.abc import Sequence
from typing import Any

from nnapi_shim._ffi import ffi
from nnapi_shim.tflite.model.graph import Body, Node, Tensor, free_tensors
from nnapi_shim.tflite.model.refusals import Unsupported

_Indices = tuple[int, ...]


def read_ends(
    context: Any, first_node: Any, input_count: int, output_count: int
) -> tuple[_Indices, _Indices]:
    """Follows no pointer until all that surrounds it is as expected. -1 is an unread input."""
    members = ffi.cast("host_subgraph*", context)
    lists = (members.inputs, input_count), (members.outputs, output_count)
    is_known = members.nodes.begin == ffi.cast("char*", first_node) and members.is_consistent == 1
    if is_known and all(_holds(vector, count) for vector, count in lists):
        inputs, outputs = (tuple(ffi.cast("int32_t*", v.begin)[0:count]) for v, count in lists)
        if all(-1 <= index < context.tensor_count for index in inputs + outputs):
            return inputs, outputs
    raise Unsupported("the host does not show a body with so many inputs and outputs")


def _holds(vector: Any, count: int) -> bool:
    is_ordered = ffi.NULL < vector.begin < vector.end <= vector.limit
    return bool(is_ordered and vector.end - vector.begin == count * ffi.sizeof("int32_t"))


def checked_body(
    nodes: Sequence[Node], inputs: Sequence[Tensor | None], outputs: Sequence[Tensor | None]
) -> Body:
    """Declines unless these are the ends of a pure function that the nodes compute."""
    given = [tensor for tensor in inputs if tensor]
    results = tuple(tensor for tensor in outputs if tensor)
    written = {tensor for node in nodes for tensor in node.outputs}
    needed = {*free_tensors(nodes), *(t for t in results if not t.is_constant)} - written
    if any(tensor.is_variable for tensor in (*needed, *written)):
        raise Unsupported("its body keeps state")
    free = {tensor for tensor in given if not tensor.is_constant} - written
    if len(free) < len(given) or len(results) < len(outputs) or not needed <= free:
        raise Unsupported("the inputs and outputs of its body do not fit the body's nodes")
    return Body(tuple(nodes), tuple(inputs), results)
