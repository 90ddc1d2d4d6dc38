"""Recurrent layers. Their state lives in the host's variable tensors."""

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.builder import Builder
from nnapi_shim.tflite.builtins.table import Activation, builtin
from nnapi_shim.tflite.graph import Declined, Node

_OUTPUT_STATE, _CELL_STATE = 18, 19
_LAYER_NORM_WEIGHTS = range(20, 24)


@builtin("UNIDIRECTIONAL_SEQUENCE_LSTM", limits="diagonal recurrent weights")
def sequence_lstm(builder: Builder, node: Node) -> None:
    params = node.params
    if params.diagonal:
        raise Declined("its recurrent weights are diagonal")
    scalars = [Activation(params.activation), params.cell_clip, params.proj_clip, params.time_major]
    operands = [*node.operands[:20], *scalars, *map(node.optional, _LAYER_NORM_WEIGHTS)]
    states = [builder.next_state(node.required(i)) for i in (_OUTPUT_STATE, _CELL_STATE)]
    builder.emit(Op.UNIDIRECTIONAL_SEQUENCE_LSTM, operands, [*node.outputs, *states])
