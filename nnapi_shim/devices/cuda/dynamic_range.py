"""Dynamic range by int8 weights that `dense.cu` does not take: a product of bytes.

Rows are quantised by the rule of `numerics.dynamic_range`. Dequantising is element-wise, so it ends
up in the GEMM's epilogue.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nnapi_shim.devices.cuda.emitter import Emitter, emits
from nnapi_shim.devices.cuda.fusion import expression_of
from nnapi_shim.devices.cuda.routine import Routine, Run, Values
from nnapi_shim.devices.cuda.source import literal
from nnapi_shim.devices.cuda.thread_groups import launch_groups
from nnapi_shim.graph import ABSENT, Array, Element, Graph, Node, PerTensor, Tensor, TensorType
from nnapi_shim.graph.rewrite import replace_nodes
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.quantization import scales, stored_form
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import MatMul, is_dynamic_range


class QuantizeRows(Primitive):
    """(x float32 [..., K]) -> int8 [..., K], float32 scales [M], int32 zero points [M]."""


class DequantizeSums(Primitive):
    """(sums [..., N], scales [M], zero points [M], weight sums [N], weight scales [N], bias [N])
    -> `(sums - zero point * weight sum) * scale * weight scale + bias`, in float32.
    """

    clamp: Clamp

    def aligned_inputs(self, node: Node[Any]) -> Sequence[int]:
        return (0,)


def quantize_activations(graph: Graph[Primitive]) -> Graph[Primitive]:
    return replace_nodes(graph, lambda n: _in_integers(n) if _applies(n) else [n])


def _applies(node: Node[Any]) -> bool:
    return is_dynamic_range(node) and stored_form(node.inputs[1]).element is Element.INT8


def _sums(matrix: Array, axis: int, zero_point: int) -> Array:
    return np.asarray(matrix.sum(axis, np.int32) - matrix.shape[axis] * zero_point, np.int32)


def _in_integers(node: Node[Any]) -> list[Node[Any]]:
    op: MatMul = node.op
    (x, weights, bias), (_, m, n, _) = node.inputs, op.sizes(node)
    stored = Tensor(TensorType(Element.INT8, x.shape, PerTensor(1.0)))
    sums = Tensor(TensorType(Element.INT32, node.output.shape))
    by_row = [Tensor(TensorType(element, (m,))) for element in (Element.FLOAT32, Element.INT32)]
    by_column = [
        Tensor.of(weights.summary(_sums, int(op.transpose_b), weights.type.zero_point)),
        Tensor.of(np.resize(scales(weights.type), n)),
        Tensor.of(np.zeros(n, np.float32)) if bias.omitted else bias,
    ]
    return [
        Node(QuantizeRows(), (x,), (stored, *by_row), node.origin),
        Node(replace(op, clamp=Clamp()), (stored, weights, ABSENT), (sums,), node.origin),
        Node(DequantizeSums(op.clamp), (sums, *by_row, *by_column), node.outputs, node.origin),
    ]


@emits(QuantizeRows)
def _quantize(emit: Emitter, node: Node[QuantizeRows]) -> None:
    rows, length = node.outputs[1].size, node.inputs[0].shape[-1]
    launch_groups(emit, "quantize_rows", {}, [*node.inputs, *node.outputs], rows, length)


@expression_of(DequantizeSums)
def _dequantize(code: Routine, node: Node[DequantizeSums], run: Run) -> Values:
    shape = node.inputs[1].size, node.output.shape[-1]
    bounds = literal(list(map(float, node.op.clamp)))

    def compute(total: str, scale: str, zero: str, weight_sum: str, unit: str, bias: str) -> str:
        exact = f"(int32_t)((uint32_t){total} - (uint32_t){zero} * {weight_sum})"
        return f"clamp_float((float){exact} * ({scale} * {unit}) + {bias}, {bounds})"

    by_row = (code.view(x, shape, (1, 0), run) for x in node.inputs[1:3])
    by_unit = (code.view(x, shape, (0, 1), run) for x in node.inputs[3:])
    return list(map(compute, code.values(node.inputs[0], run), *by_row, *by_unit))
