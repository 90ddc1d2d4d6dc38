"""Ops that write the diagonals of matrices."""

import numpy as np

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.mapping.builder import Builder
from nnapi_shim.tflite.mapping.builtins.stored import is_rescaled
from nnapi_shim.tflite.mapping.builtins.table import builtin
from nnapi_shim.tflite.model.graph import Node
from nnapi_shim.tflite.model.refusals import Unsupported


@builtin("MATRIX_DIAG", "MATRIX_SET_DIAG", limits="tensors of different scales")
def set_diagonal(builder: Builder, node: Node) -> None:
    diagonal, (output,) = node.inputs[-1], node.outputs
    if is_rescaled(output, node.inputs):
        raise Unsupported("its tensors have different scales, which the host ignores")
    if node.name == "MATRIX_DIAG":
        rest = output.with_value(np.zeros(1, output.dtype))  # Stored, whatever the zero point.
        rows = columns = builder.fixed_shape(diagonal)[-1]
    else:
        rest = node.required(0)
        rows, columns = builder.fixed_shape(rest)[-2:]
    # The diagonal is as long as the shorter side, and is repeated along the other.
    spread = builder.compute(Op.EXPAND_DIMS, [diagonal, -1 if rows <= columns else -2], diagonal)
    builder.emit(
        Op.SELECT, [np.eye(rows, columns, dtype=bool), spread, rest], [output], extended=True
    )
