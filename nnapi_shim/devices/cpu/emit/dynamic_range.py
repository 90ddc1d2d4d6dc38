"""Dense layers with dynamic-range weights: the rows are quantised at run time."""

from dataclasses import replace

import numpy as np

from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.gemm import gemv
from nnapi_shim.devices.cpu.gemm.layers import Layer
from nnapi_shim.devices.cpu.tiling import Tileable
from nnapi_shim.devices.emitting import Args
from nnapi_shim.graph import ABSENT, Element, Node, PerTensor, Tensor, TensorType
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.dynamic_range import weight_sums
from nnapi_shim.numerics.quantization import scales
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives.convolution import MatMul


def dynamic_work(emit: Emitter, node: Node[MatMul]) -> Tileable:
    (x, weights, bias), (_, m, n, k) = node.inputs, node.op.sizes(node)
    stored = Tensor(TensorType(Element.INT8, (m, k), PerTensor(1.0)))
    sums = Tensor(TensorType(Element.INT32, (m, n)))
    product = Node(replace(node.op, clamp=Clamp()), (stored, weights, ABSENT), (sums,))
    totals = emit.constant(weight_sums(weights, node.op.transpose_b))
    units = emit.constant(np.resize(scales(weights.type), n))
    bias = Tensor.of(np.zeros(n, np.float32)) if bias.omitted else bias
    layer, clamp = Layer.of(emit, product), node.op.clamp._asdict()
    if gemv.suits(emit, layer, m):
        args: Args = [x, units, totals, bias, node.output]
        return gemv.dynamic_work(emit, layer, weights, m, args, **clamp)
    rows = emit.temporary(4 * m), emit.temporary(4 * m)
    layout = params("nk_quantize_rows_params", length=k)
    emit.run(emit.call("quantize_rows", layout, [x, stored, *rows], m, cycles=k))
    emit.node(product)
    layout = params("nk_dequantize_sums_params", length=n, **clamp)
    args = [sums, *rows, totals, units, bias, node.output]
    return emit.call("dequantize_sums", layout, args, m, n, cycles=0.3)
