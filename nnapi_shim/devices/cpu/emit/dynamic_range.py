"""Quantisation of activations at run time."""

from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.gemm import dense_rows
from nnapi_shim.devices.cpu.gemm.layers import Layer
from nnapi_shim.devices.cpu.passes.dynamic_dense import DynamicDense
from nnapi_shim.devices.cpu.tiling import Tileable
from nnapi_shim.graph import Node
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives.dynamic_range import DequantizeSums, QuantizeRows


@emits(QuantizeRows)
def _quantize(emit: Emitter, node: Node[QuantizeRows]) -> Tileable:
    rows, length = node.inputs[0].shape
    fields = params("nk_quantize_rows_params", length=length)
    return emit.call("quantize_rows", fields, [*node.inputs, *node.outputs], rows, cycles=length)


@emits(DequantizeSums)
def _dequantize(emit: Emitter, node: Node[DequantizeSums]) -> Tileable:
    rows, length = node.output.shape
    fields = params("nk_dequantize_sums_params", length=length, **node.op.clamp._asdict())
    return emit.call(
        "dequantize_sums", fields, [*node.inputs, node.output], rows, length, cycles=0.3
    )


@emits(DynamicDense)
def _dense(emit: Emitter, node: Node[DynamicDense]) -> Tileable | None:
    quantize, _, product, _, dequantize = node.op.parts
    layer, (rows, _) = Layer.of(emit, product), node.output.shape
    if not dense_rows.suits(emit, layer, rows):
        for part in node.op.parts[:-1]:
            emit.node(part)
        return emit.tileable(dequantize)
    *_, weight_sums, weight_scales, bias = dequantize.inputs
    args = [*quantize.inputs, weight_scales, weight_sums, bias, node.output]
    fields = dequantize.op.clamp._asdict()
    return dense_rows.dynamic_work(emit, layer, product.inputs[1], rows, args, **fields)
