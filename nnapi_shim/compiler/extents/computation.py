"""The rules of operations that compute. One that combines elements first fills their padding."""

import math
from functools import partial

from nnapi_shim._enums import BinaryFunction, OperationCode, PaddingCode, ReduceFunction
from nnapi_shim.compiler.extents.algebra import (
    add,
    broadcast,
    divide,
    fixed,
    lone_extent,
    regroup,
    require,
    require_equal,
    same,
    unmerged,
)
from nnapi_shim.compiler.extents.buckets import needs_step
from nnapi_shim.compiler.extents.site import Site, limit_waste, require_fine, rule
from nnapi_shim.compiler.extents.values import compute_size
from nnapi_shim.compiler.lowering.builder import Builder
from nnapi_shim.compiler.lowering.compose import binary, reduce
from nnapi_shim.graph import Element, Tensor, with_size
from nnapi_shim.graph.extents import Product, Size, Sizes, extents_of, low_of, product
from nnapi_shim.numerics.windows import Window
from nnapi_shim.ops import Call
from nnapi_shim.ops.defs.convolution import filter_windows
from nnapi_shim.ops.defs.pooling import overhang, pool_windows
from nnapi_shim.ops.defs.products import is_dynamic_range
from nnapi_shim.ops.defs.recurrence import layers
from nnapi_shim.ops.defs.reduction import reduced_axes, single_axis
from nnapi_shim.ops.defs.windows import padded, spatial_axes
from nnapi_shim.ops.schema.slots import Role


@rule("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "ATAN2", "PRELU", "ADD_N")
@rule("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "SELECT")
@rule("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT", "CAST", "QUANTIZE", "DEQUANTIZE")
@rule("ABS", "NEG", "SIGN", "SQUARE", "FLOOR", "CEIL", "ROUND", "EXP", "SIN", "COS")
@rule("RELU", "RELU1", "RELU6", "RELU_0_TO_1", "LEAKY_RELU", "ELU", "GELU", "ERF")
@rule("LOGISTIC", "TANH", "HARD_SWISH", "REAL", "IMAG", "COMPLEX_ABS")
def _elementwise(site: Site) -> Sizes:
    slots = zip(site.node.op.input_slots, site.node.inputs, strict=True)
    return broadcast(*(site.sizes(x) for slot, x in slots if slot.role is Role.DATA))


@rule("DIV", "FLOOR_DIV", "FLOOR_MOD", "POW", "SQRT", "RSQRT", "LOG")
def _partial_function(site: Site) -> Sizes:
    """Some integers fail the run, so none may be left in the padding."""
    x = vars(site.call).get("b") or site.call.input
    if not x.type.is_float:
        site.guard(x, math.inf if x.type.is_quantized else 1)
    return _elementwise(site)


_IDENTITIES = {
    OperationCode.MEAN: 0,
    OperationCode.REDUCE_SUM: 0,
    OperationCode.REDUCE_PROD: 1,
    OperationCode.REDUCE_MAX: -math.inf,
    OperationCode.REDUCE_MIN: math.inf,
    OperationCode.REDUCE_ANY: 0,
    OperationCode.REDUCE_ALL: 1,
}


@rule(*(code.name for code in _IDENTITIES))
def _reduce(site: Site) -> Sizes:
    call, code = site.call, site.node.op.code
    sizes, axes = site.sizes(call.input), reduced_axes(call)
    reduced = [sizes[axis] for axis in axes]
    is_sum = code == OperationCode.REDUCE_SUM and not call.input.type.is_quantized
    require(is_sum or all(map(low_of, reduced)), *reduced)
    site.fill(call.input, axes, _IDENTITIES[code])
    if code == OperationCode.MEAN and extents_of(*reduced):
        require(call.input.type.is_float, *reduced)
        site.lowering = partial(_mean, product(*reduced))
    if call.keep_dims > 0:
        return tuple(1 if axis in axes else size for axis, size in enumerate(sizes))
    return tuple(size for axis, size in enumerate(sizes) if axis not in axes)


def _mean(count: Size, b: Builder, call: Call) -> Tensor:
    total = reduce(b, ReduceFunction.SUM, call.input, reduced_axes(call))
    return binary(b, BinaryFunction.DIV, total, compute_size(b, count, total.type))


@rule("ARGMAX", "ARGMIN")
def _index(site: Site) -> Sizes:
    sizes, axis = site.sizes(site.call.input), single_axis(site.call)
    fixed(sizes[axis])
    return with_size(sizes, axis)


@rule("TOPK_V2")
def _top_k(site: Site) -> list[Sizes]:
    *rows, length = site.sizes(site.call.input)
    fixed(length)
    return [(*rows, site.call.output.shape[-1])] * 2


@rule("CUMSUM", "L2_NORMALIZATION")
def _sum_along_axis(site: Site) -> Sizes:
    site.fill(site.call.input, [single_axis(site.call)], 0)
    return site.sizes(site.call.input)


@rule("LOCAL_RESPONSE_NORMALIZATION")
def _local_response_normalization(site: Site) -> Sizes:
    sizes = site.sizes(site.call.input)
    fixed(sizes[single_axis(site.call)])
    return sizes


@rule("SOFTMAX", "LOG_SOFTMAX")
def _softmax(site: Site) -> Sizes:
    call, axis, sizes = site.call, single_axis(site.call), site.sizes(site.call.input)
    require(call.beta > 0 and call.input.element is not Element.INT16, sizes[axis])
    site.fill(call.input, [axis], -math.inf)
    return sizes


@rule("FULLY_CONNECTED")
def _dense(site: Site) -> Sizes:
    call, sizes = site.call, site.sizes(site.call.input)
    (*shape, units), depth = call.output.shape, call.filter.shape[1]
    require(call.input.size % depth == 0, *sizes)
    *rows, length = regroup(sizes, (*shape, depth))
    fixed(length)
    limit_waste(*rows)
    return (*rows, units)


@rule("BATCH_MATMUL")
def _matmul(site: Site) -> Sizes:
    call = site.call
    a, b = site.sizes(call.a), site.sizes(call.b)
    (m, k), (j, n) = (
        (size - 2, size - 1)[:: -1 if transposes else 1]
        for size, transposes in ((len(a), call.transpose_a), (len(b), call.transpose_b))
    )
    require(low_of(same(a[k], b[j])), a[k])
    site.fill(call.a, [k], 0)
    site.fill(call.b, [j], 0)
    sizes = (*broadcast(a[:-2], b[:-2]), a[m], b[n])
    if call.b.is_constant:  # Other products are judged once attention has been found.
        limit_waste(*sizes)
    return sizes


def _slid(size: Size, window: Window, is_same: bool) -> Size:
    """The outputs along one axis."""
    if not isinstance(size, Product):
        return window.output_size(size)
    if not is_same:
        room = window.before + window.after - window.span + window.stride
        return divide(add(size, room), window.stride)
    extent = lone_extent(size)
    period = extent.divisor * window.stride  # After which the padding repeats.
    lengths = {extent.at(n) for n in extent.sizes[:period]}
    if any(padded(window, n, PaddingCode.SAME).before != window.before for n in lengths):
        raise needs_step(extent, period)
    return divide(add(size, window.stride - 1), window.stride)


def _windowed(site: Site, over: list[Window]) -> Sizes:
    """A picture's two sizes would cost more in padding than they save in planning."""
    call, sizes = site.call, site.sizes(site.call.input)
    axes, result = spatial_axes(call), list[Size](call.output.shape)
    height, width = (sizes[axis] for axis in axes)
    require(isinstance(height, int) or isinstance(width, int), height, width)
    fixed(sizes[1 if call.nchw else 3])
    result[0] = sizes[0]
    for axis, window in zip(axes, over, strict=True):
        result[axis] = _slid(sizes[axis], window, call.padding == PaddingCode.SAME)
    limit_waste(*result)
    return tuple(result)


@rule("CONV_2D", "GROUPED_CONV_2D", "DEPTHWISE_CONV_2D")
def _convolution(site: Site) -> Sizes:
    """Zeros are needed beyond any window too: Winograd's tiles and dynamic range mix pixels."""
    call, over = site.call, filter_windows(site.call)
    is_pointwise = all(window.size == 1 and not window.after for window in over)
    if not is_pointwise or is_dynamic_range(call.input, call.filter):
        site.fill(call.input, spatial_axes(call), 0)
    sizes = _windowed(site, over)
    if call.filter.shape[0] == 1:  # A depthwise layer skips whole rows or nothing.
        require_fine(sizes[spatial_axes(call)[1]])
    return sizes


@rule("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D")
def _pool(site: Site) -> Sizes:
    call, over = site.call, pool_windows(site.call)
    require(not any(overhang(call)), *site.sizes(call.input))
    axes = zip(spatial_axes(call), over, strict=True)
    past_end = [a for a, w in axes if w.after or (w.size > 1 and call.padding == PaddingCode.SAME)]
    if site.node.op.code != OperationCode.MAX_POOL_2D:  # They count the pixels in each window.
        fixed(*(site.sizes(call.input)[axis] for axis in past_end))
    site.fill(call.input, past_end, -math.inf)
    return _windowed(site, over)


@rule("TRANSPOSE_CONV_2D", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "INSTANCE_NORMALIZATION")
@rule("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def _each_image(site: Site) -> Sizes:
    batch, *others = site.sizes(site.call.input)
    fixed(*others)
    limit_waste(batch)
    if wanted := site.vector("output_shape"):
        require_equal(wanted[0], batch)
        fixed(*wanted[1:])
    return (batch, *site.call.output.shape[1:])


@rule("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM")
@rule("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN")
def _recurrent(site: Site) -> list[Sizes]:
    """A walk takes as many steps as there are, but computes every row of the batch."""
    first, *_ = both = layers(site.call)
    *rows, _ = site.sizes(site.call.input)
    for layer in both:
        for x in layer.feeds.values():
            *own, depth = site.sizes(x)
            rows = list(map(same, rows, own))
            fixed(depth)
    steps, batch = (rows if first.is_sequence else [1, *rows])[:: 1 if first.time_major else -1]
    for state in (state for layer in both for state in layer.states.values()):
        own_batch, *others = site.sizes(state)
        same(batch, own_batch)
        fixed(*others)
    if isinstance(steps, Product):
        site.steps = lone_extent(steps)
    require_fine(batch)
    limit_waste(*rows)
    slots = zip(site.node.op.output_slots, site.node.outputs, strict=True)
    return [
        (*(rows if slot.name.endswith("output") else [batch]), y.shape[-1]) for slot, y in slots
    ]


@rule("WHERE")
def _where(site: Site) -> list[Sizes]:
    """Its second output is the shape of the coordinates that it has found."""
    site.count_in(site.call.extent, site.call.input.size, site.call.input.rank)
    return []


@rule("NON_MAX_SUPPRESSION")
def _suppress(site: Site) -> list[Sizes]:
    call = site.call
    (boxes, corners), (scores,) = site.sizes(call.boxes), site.sizes(call.scores)
    unmerged(same(boxes, scores))
    fixed(corners)
    site.fill(call.scores, [0], -math.inf)
    site.count_in(call.count, call.indices.size)
    return []
