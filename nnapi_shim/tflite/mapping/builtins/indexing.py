"""Ops that address elements by data."""

from dataclasses import replace

import numpy as np

from nnapi_shim._enums import FuseCode
from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.mapping.builder import Builder
from nnapi_shim.tflite.mapping.builtins.stored import emit_move, is_rescaled, narrowed, number
from nnapi_shim.tflite.mapping.builtins.table import builtin, direct
from nnapi_shim.tflite.model.constants import reshaped
from nnapi_shim.tflite.model.graph import Node, Tensor, constant
from nnapi_shim.tflite.model.refusals import Unsupported

direct("ONE_HOT", "axis")
direct("SCATTER_ND")
direct("SPARSE_TO_DENSE")


def _cast(builder: Builder, tensor: Tensor, dtype: type[np.generic]) -> Tensor:
    result = builder.temporary(dtype)
    builder.emit(Op.CAST, [tensor], [result], extended=True)
    return result


def _indices(builder: Builder, tensor: Tensor) -> Tensor:
    tensor = narrowed(tensor)
    return _cast(builder, tensor, np.int32) if tensor.dtype == np.int16 else tensor


@builtin("GATHER")
def gather(builder: Builder, node: Node) -> None:
    operands = [node.required(0), node.params.axis, _indices(builder, node.required(1))]
    batch_axes = [node.params.batch_dims] if node.params.batch_dims else []
    emit_move(builder, Op.GATHER, operands + batch_axes, node, extended=bool(batch_axes))


@builtin("GATHER_ND")
def gather_nd(builder: Builder, node: Node) -> None:
    emit_move(builder, Op.GATHER_ND, [node.required(0), _indices(builder, node.required(1))], node)


@builtin(
    "STABLEHLO_SCATTER",
    limits="a computation other than replacing; a window along an indexed axis",
)
def scatter(builder: Builder, node: Node) -> None:
    """PyTorch's `index_copy` and `index_put`, by which most caches are written."""
    (x, indices, updates), p = map(node.required, range(3)), node.params
    axes, window = p.scatter_dims_to_operand_dims, list(p.update_window_dims)
    if node.callees[0].nodes:
        raise Unsupported("it computes with the values that it replaces")
    if sorted(axes) != list(p.inserted_window_dims) or window != sorted(window):
        raise Unsupported("its windows are not the axes that it does not index")
    if not (builder.knows_shape(indices) and builder.knows_shape(updates)):
        raise Unsupported("the ranks of its indices and updates depend on data")

    def put_last(tensor: Tensor, last: list[int]) -> Tensor:
        order = [*(axis for axis in range(tensor.rank) if axis not in last), *last]
        if order == list(range(tensor.rank)):
            return tensor
        return builder.compute(Op.TRANSPOSE, [tensor, np.array(order, np.int32)], tensor)

    if p.index_vector_dim == indices.rank:
        indices = builder.compute(Op.EXPAND_DIMS, [indices, -1], indices)
    operands = put_last(indices, [p.index_vector_dim]), put_last(updates, window)
    builder.emit(Op.SCATTER, [x, *operands, np.array(axes, np.int32)], node.outputs)


@builtin("EMBEDDING_LOOKUP", limits="a dynamic-range table that is not constant")
def embedding_lookup(builder: Builder, node: Node) -> None:
    lookups, table, (output,) = node.required(0), node.required(1), node.outputs
    if table.packed_bits == 2 and np.prod(table.shape[1:]) % 4:
        builder.host_differs("the host misreads rows that end within a byte")
    if table.block_scales:
        _look_up_blocks(builder, lookups, table, table.block_scales, output)
        return
    if table.is_float or not output.is_float:
        extended = is_rescaled(table, [output])
        builder.emit(Op.EMBEDDING_LOOKUP, [lookups, table], [output], extended=extended)
        return
    if not table.is_constant:
        raise Unsupported("its quantised table has to be a constant")
    if table.dtype.itemsize != 1 or not table.scales or any(table.zero_points) or table.axis:
        raise Unsupported("its table is not symmetric 8-bit with one scale, or one for each row")

    def look_up(rows: Tensor) -> Tensor:
        found = builder.temporary(rows, lookups.shape[:1] + rows.shape[1:])
        builder.emit(Op.EMBEDDING_LOOKUP, [lookups, rows], [found])
        return found

    # Only the rows that are asked for become floats. The host reads a uint8 table as int8 too.
    signed = table if table.dtype == np.int8 else table.with_value(table.value.view(np.int8))
    steps = look_up(replace(signed, scales=(table.scale or 1.0,), zero_points=(0,)))
    if table.scale:
        builder.emit(Op.DEQUANTIZE, [steps], [output])
    else:
        scales = np.array(table.scales, output.dtype).reshape(-1, *[1] * (table.rank - 1))
        operands = [builder.compute(Op.DEQUANTIZE, [steps], output), look_up(constant(scales))]
        builder.emit(Op.MUL, [*operands, FuseCode.NONE], [output])


def _look_up_blocks(
    builder: Builder, lookups: Tensor, table: Tensor, scales: Tensor, output: Tensor
) -> None:
    """Finds the rows' steps and their scales where they lie, and multiplies the two."""
    if output.dtype != np.float32 or not builder.has_only_our_devices:
        raise Unsupported("a table in blocks needs a float32 result, and this package's devices")
    steps = replace(table, scales=(1.0,), zero_points=(0,), block_scales=None)
    factors = []
    for rows, size, op in ((steps, table.block_size, Op.DEQUANTIZE), (scales, 1, Op.CAST)):
        blocks = reshaped(rows, (*scales.shape, size))
        found = builder.compute(Op.EMBEDDING_LOOKUP, [lookups, blocks], blocks)
        factors.append(builder.compute(op, [found], output))
    reals = builder.compute(Op.MUL, [*factors, FuseCode.NONE], output)
    builder.emit(Op.RESHAPE, [reals, np.array([-1, table.shape[1]], np.int32)], [output])


@builtin("HASHTABLE_LOOKUP")
def hashtable_lookup(builder: Builder, node: Node) -> None:
    extended = is_rescaled(node.required(2), node.outputs[:1])
    builder.emit(Op.HASHTABLE_LOOKUP, node.inputs, node.outputs, extended=extended)


@builtin("REVERSE_SEQUENCE")
def reverse_sequence(builder: Builder, node: Node) -> None:
    """The host takes a negative length for 0."""
    x, given, p = node.required(0), node.required(1), node.params
    lengths = builder.compute(Op.MAXIMUM, [given, np.zeros(1, given.dtype)], given)
    builder.emit(Op.REVERSE_SEQUENCE, [x, lengths, p.seq_dim, p.batch_dim], node.outputs)


@builtin("TOPK_V2")
def top_k(builder: Builder, node: Node) -> None:
    """Android puts equal elements in the opposite order."""
    x, k, (values, indices) = node.required(0), node.required(1), node.outputs
    found = indices if indices.dtype == np.int32 else builder.temporary(np.int32)
    operands = [x, number(_indices(builder, k))]
    builder.emit(Op.TOPK_V2, operands, [values, found], dialect=True)
    if found is not indices:
        builder.emit(Op.CAST, [found], [indices], extended=True)


@builtin("WHERE")
def where(builder: Builder, node: Node) -> None:
    condition = node.required(0)
    if condition.dtype != np.bool_:
        condition = _cast(builder, condition, np.bool_)
    padded, extent = builder.temporary(np.int64), builder.temporary(np.int32)
    builder.emit(Op.WHERE, [condition], [padded, extent])
    builder.emit(Op.SLICE, [padded, np.zeros(2, np.int32), extent], node.outputs, extended=True)
