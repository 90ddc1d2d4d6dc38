"""The steps around a product of int16: splitting its input into bytes, and rescaling its sums."""

from nnapi_shim.devices.cpu.emit.selection import POLYNOMIAL, STREAMING
from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.tiling import Tileable
from nnapi_shim.devices.emitting import Args
from nnapi_shim.graph import Node
from nnapi_shim.numerics.quantization import stored_bounds
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives.fixed_point import RescaleSums, SplitBytes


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
