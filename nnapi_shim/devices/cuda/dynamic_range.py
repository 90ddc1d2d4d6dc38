"""Quantisation of activations at run time."""

from nnapi_shim.devices.cuda.emitter import Emitter, emits
from nnapi_shim.devices.cuda.fusion import formula
from nnapi_shim.devices.cuda.routine import Routine, Run, Values
from nnapi_shim.devices.cuda.source import literal
from nnapi_shim.devices.cuda.teams import launch_teams
from nnapi_shim.graph import Node
from nnapi_shim.primitives.dynamic_range import DequantizeSums, QuantizeRows


@emits(QuantizeRows)
def _quantize(emit: Emitter, node: Node[QuantizeRows]) -> None:
    launch_teams(emit, "quantize_rows", {}, [*node.inputs, *node.outputs], *node.inputs[0].shape)


@formula(DequantizeSums)
def _dequantize(code: Routine, node: Node[DequantizeSums], run: Run) -> Values:
    y, bounds = node.output, literal(list(map(float, node.op.clamp)))

    def compute(total: str, scale: str, zero: str, weight_sum: str, unit: str, bias: str) -> str:
        exact = f"(int32_t)((uint32_t){total} - (uint32_t){zero} * {weight_sum})"
        return f"clamp_float((float){exact} * ({scale} * {unit}) + {bias}, {bounds})"

    by_row = (code.view(x, y.shape, (1, 0), run) for x in node.inputs[1:3])
    by_unit = (code.view(x, y.shape, (0, 1), run) for x in node.inputs[3:])
    return list(map(compute, code.values(node.inputs[0], run), *by_row, *by_unit))
