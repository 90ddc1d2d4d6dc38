"""Follows the arithmetic that a graph does on shapes, which is folded at the bounds.

A size that is used as data is computed again when the plan runs.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from nnapi_shim import ops
from nnapi_shim._enums import BinaryFunction
from nnapi_shim._enums import OperationCode as Code
from nnapi_shim.compiler.extents import algebra
from nnapi_shim.compiler.extents.site import Site
from nnapi_shim.compiler.lowering.builder import Builder
from nnapi_shim.compiler.lowering.compose import binary, cast
from nnapi_shim.compiler.lowering.movement import concatenate
from nnapi_shim.graph import Array, Element, Tensor, TensorType
from nnapi_shim.graph.extents import Size, Sizes, extents_of, product, scale_of
from nnapi_shim.ops.defs.reduction import reduced_axes
from nnapi_shim.ops.schema.slots import Role, same
from nnapi_shim.primitives.padding import ExtentValue

MAX_COMPUTED_SIZES = 16  # In a tensor. Each takes a step to compute.

_INTEGERS = (Element.INT32, Element.INT64)
_MOVES = {
    *(Code.RESHAPE, Code.SQUEEZE, Code.EXPAND_DIMS, Code.CAST, Code.TRANSPOSE, Code.REVERSE),
    *(Code.SLICE, Code.STRIDED_SLICE, Code.GATHER, Code.SPLIT, Code.SPLIT_V, Code.UNPACK),
    *(Code.CONCATENATION, Code.PACK, Code.SELECT, Code.TILE, Code.BROADCAST_TO),
}
_FUNCTIONS: dict[Code, Callable[[Size, Size], Size]] = {
    Code.ADD: algebra.add,
    Code.SUB: algebra.subtract,
    Code.MUL: algebra.multiply,
    Code.DIV: algebra.divide,
    Code.FLOOR_DIV: algebra.divide,
    Code.MINIMUM: algebra.minimum,
    Code.MAXIMUM: algebra.maximum,
    Code.EQUAL: partial(algebra.compare, operator.eq),
    Code.NOT_EQUAL: partial(algebra.compare, operator.ne),
    Code.LESS: partial(algebra.compare, operator.lt),
    Code.LESS_EQUAL: partial(algebra.compare, operator.le),
    Code.GREATER: partial(algebra.compare, operator.gt),
    Code.GREATER_EQUAL: partial(algebra.compare, operator.ge),
}


def _array(sizes: Sizes) -> Array:
    return np.array(sizes, object)


def _moved(site: Site) -> list[Array]:
    """The reference moves a number for each element, by which the element is then looked up."""
    node, pool = site.node, list[Size]()
    inputs = list(node.inputs)
    for i, (slot, x) in enumerate(zip(node.op.input_slots, node.inputs, strict=True)):
        if slot.role is Role.DATA and slot.types is same:
            inputs[i] = x.with_value(len(pool) + np.arange(x.size, dtype=x.dtype).reshape(x.shape))
            pool += np.ravel(site.value(x)).tolist()
    return [_array(tuple(pool))[y.array] for y in ops.evaluate(replace(node, inputs=tuple(inputs)))]


def _applied(site: Site, function: Callable[[Size, Size], Size]) -> Array:
    def apply(a: Size, b: Size, at_bounds: int) -> Size:
        return at_bounds if isinstance(a, int) and isinstance(b, int) else function(a, b)

    call = site.call
    operands = site.value(call.a), site.value(call.b), site.value(call.output)
    return np.asarray(np.frompyfunc(apply, 3, 1)(*operands), object)


def output_values(site: Site) -> list[Array] | None:
    """Of a folded node, as arrays of sizes. None if it is no arithmetic on shapes."""
    code, call = site.node.op.code, site.call
    if code == Code.SHAPE:
        return [_array(site.sizes(call.input))]
    if not site.open_values or site.open_sizes:
        return None
    if code == Code.BROADCAST_ARGS:
        return [_array(algebra.broadcast(site.vector("first"), site.vector("second")))]
    if code == Code.RANGE and site.node.output.element in _INTEGERS:
        (start,), (limit,) = site.vector("start"), site.vector("limit")
        if extents_of(start):  # The positions of a few new tokens.
            algebra.fixed(algebra.subtract(limit, start), *site.vector("step"))
            positions = site.node.output.array.tolist()
            algebra.require(len(positions) <= MAX_COMPUTED_SIZES, start)
            return [_array(tuple(algebra.add(start, n - positions[0]) for n in positions))]
    if code in _FUNCTIONS and not vars(call).get("activation"):
        return [_applied(site, _FUNCTIONS[code])]
    if code == Code.REDUCE_PROD and call.input.rank == len(reduced_axes(call)):
        return [_array((product(*np.ravel(site.value(call.input))),))]
    slots = zip(site.node.op.input_slots, site.node.inputs, strict=True)
    are_moved = all(slot.types is same for slot, x in slots if x in site.open_values)
    if code in _MOVES and are_moved and site.node.outputs[0].element in _INTEGERS:
        return _moved(site)
    return None


def compute_size(b: Builder, size: Size, like: TensorType) -> Tensor:
    """As a vector of one element."""
    result = Tensor.of(np.array([scale_of(size)], like.dtype))
    for extent in extents_of(size):
        factor = b.add(ExtentValue(extent), [], TensorType(Element.INT32))
        result = binary(b, BinaryFunction.MUL, cast(b, factor, result.type), result)
    return result


def compute_sizes(b: Builder, sizes: Array, like: TensorType) -> Tensor:
    parts = [compute_size(b, size, like) for size in sizes.flat]
    return b.retype(concatenate(b, parts, 0), like)
