"""Reductions over fixed groups of rows. Converters use them to compute an einsum's shapes."""

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.mapping.builder import Builder
from nnapi_shim.tflite.mapping.builtins.table import builtin
from nnapi_shim.tflite.model.graph import Node
from nnapi_shim.tflite.model.refusals import Unsupported

_REDUCTIONS = {
    f"UNSORTED_SEGMENT_{kind}": Op[f"REDUCE_{kind}"] for kind in ("MAX", "MIN", "PROD", "SUM")
}
_MAX_SEGMENTS = 16  # Each costs two operations.


@builtin(
    *_REDUCTIONS,
    limits=f"ids that are not a constant vector; an empty segment; over {_MAX_SEGMENTS} segments",
)
def reduce_segments(builder: Builder, node: Node) -> None:
    rows, ids, count = node.required(0), node.required(1).value, node.required(2).value.item()
    if ids.ndim != 1 or not 0 < count <= _MAX_SEGMENTS:
        raise Unsupported(f"it needs an id for each row, and at most {_MAX_SEGMENTS} segments")
    if set(ids[ids >= 0].tolist()) != set(range(count)):
        raise Unsupported("its ids do not name each segment, or name others")
    # One part of this size, so that the library refuses any other number of rows.
    rows = builder.compute(Op.SPLIT_V, [rows, np.array(ids.shape, np.int32), 0], rows)
    first_axis = np.zeros(1, np.int32)
    segments = []
    for segment in range(count):
        members = np.flatnonzero(ids == segment).astype(np.int32)
        picked = builder.compute(Op.GATHER, [rows, 0, members], rows)
        segments.append(builder.compute(_REDUCTIONS[node.name], [picked, first_axis, True], rows))
    builder.emit(Op.CONCATENATION, [*segments, 0], node.outputs)
