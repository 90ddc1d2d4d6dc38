"""The work in a canonical node by its definition, against which a profile measures the kernels."""

from typing import Any

from nnapi_shim.devices.cpu.passes.attention import StridedMatMul, strided
from nnapi_shim.devices.cpu.passes.fusions import fused_nodes
from nnapi_shim.graph import Node, Tensor
from nnapi_shim.primitives import Work
from nnapi_shim.primitives.control import If, While
from nnapi_shim.primitives.convolution import Conv, DepthwiseConv, MatMul, TransposedConv
from nnapi_shim.primitives.elementwise import Lookup
from nnapi_shim.primitives.indexing import Gather
from nnapi_shim.primitives.movement import Extract
from nnapi_shim.primitives.recurrent import Gates, Lstm, Rnn, Svdf
from nnapi_shim.primitives.storage import Rearrange


def work_of(node: Node[Any]) -> Work:
    if isinstance(node.op, If | While):
        return Work()  # It depends on data.
    products = [pair for part in fused_nodes(node) for pair in _products(part)]
    return Work(
        float_macs=sum(count for factor, count in products if factor.type.is_float),
        integer_macs=sum(count for factor, count in products if not factor.type.is_float),
        bytes=_bytes(node),
    )


def _products(node: Node[Any]) -> list[tuple[Tensor, int]]:
    """Each tensor of weights, and the multiply-accumulates that it takes part in."""
    inputs = node.inputs
    match node.op:
        case Conv() | DepthwiseConv() | Gates():
            return [(inputs[1], _vectors(node.outputs[0]) * inputs[1].size)]
        case TransposedConv() | Svdf():
            return [(inputs[1], _vectors(inputs[0]) * inputs[1].size)]
        case MatMul() | StridedMatMul():
            return [(inputs[1], node.output.size * strided(node).a.shape[-1])]
        case Rnn() | Lstm():
            matrices = [inputs[1], inputs[7]] if isinstance(node.op, Lstm) else [inputs[1]]
            return [(m, _vectors(inputs[0]) * m.size) for m in matrices if not m.omitted]
    return []


def _vectors(tensor: Tensor) -> int:
    return tensor.size // max(tensor.shape[-1], 1)


def _bytes(node: Node[Any]) -> int:
    read = [tensor.type.nbytes for tensor in dict.fromkeys(node.inputs) if not tensor.omitted]
    written = sum(tensor.type.nbytes for tensor in node.outputs)
    if isinstance(node.op, Extract | Gather | Lookup | Rearrange):  # They read what they pick.
        source = 1 if isinstance(node.op, Lookup) else 0
        read[source] = min(read[source], written)
    return sum(read) + written
