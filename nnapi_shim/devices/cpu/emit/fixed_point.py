"""Arithmetic on int16 as steps."""

from nnapi_shim.devices.cpu.emit.broadcast import line_up
from nnapi_shim.devices.cpu.emit.elementwise import POLYNOMIAL, STREAMING
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.tiling import Tileable
from nnapi_shim.devices.emitting import Args
from nnapi_shim.graph import Node
from nnapi_shim.numerics.quantization import stored_bounds
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives.fixed_point import Int16Binary, RescaleSums, SplitBytes


@emits(SplitBytes)
def _split(emit: Emitter, node: Node[SplitBytes]) -> Tileable:
    (x,) = node.inputs
    packed = params("nk_split_bytes_params")
    return emit.call("split_bytes", packed, [x, *node.outputs], 1, x.size, STREAMING)


@emits(RescaleSums)
def _rescale(emit: Emitter, node: Node[RescaleSums]) -> Tileable:
    op, y = node.op, node.output
    length = y.shape[-1]
    low, high = stored_bounds(op.clamp, y.type)
    fields = {"count": len(op.weights), "weights": op.weights, "low": low, "high": high}
    packed = params("nk_rescale_sums_params", length=length, **fields)
    args: Args = [emit.constant(op.table(length)), y, *node.inputs]
    return emit.call("rescale_sums", packed, args, y.size // length, length, POLYNOMIAL)


@emits(Int16Binary)
def _binary(emit: Emitter, node: Node[Int16Binary]) -> Tileable:
    op, lined = node.op, line_up(node.inputs)
    low, high = stored_bounds(op.clamp, node.output.type)
    fields = {"result": op.result, "operands": op.operands, "low": low, "high": high}
    packed = params(
        "nk_int16_binary_params", broadcast=lined.fields, function=op.function, **fields
    )
    args = [*lined.inputs, node.output]
    return emit.call("binary_i16", packed, args, lined.rows, lined.channels, POLYNOMIAL)
