"""Layers as an implicit GEMM, on tensor cores wherever their precision allows."""

import math
from typing import Any, NamedTuple

import numpy as np

from nnapi_shim.devices.cuda.access import Access
from nnapi_shim.devices.cuda.emitter import VECTOR_BYTES, Emitter
from nnapi_shim.devices.cuda.filters.costs import quickest
from nnapi_shim.devices.cuda.filters.layers import Layer
from nnapi_shim.devices.cuda.filters.packing import packed
from nnapi_shim.devices.cuda.filters.tiles import SECTOR_BYTES, Method, Product, Tile
from nnapi_shim.devices.cuda.filters.transposed import gathering
from nnapi_shim.devices.cuda.source import Defines, Value
from nnapi_shim.devices.cuda.target import WARPGROUP_CAPABILITY
from nnapi_shim.graph import Array, Tensor
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.primitives import Window

# Where tensor cores do three TF32 products sooner than the other units do one in float32.
_QUICK_TF32 = (80, 90, 100, 103)
_TILES_OFFERED = 3
_MIN_STREAMED_BYTES = 64 << 10
_STREAMED_UNIT = 64  # Bytes that a warp must take from each line, for none to be fetched twice.
_MIN_GROUP_OUTPUTS = 4  # Below this, nearly all of a tile would be wasted.


class _Operand(NamedTuple):
    run: int  # The elements that one load moves.
    run_bytes: int
    ref: Ref | None  # None if it comes through a reader.
    is_streamed: bool = False  # Whether its copies bypass L1.


def suits(layer: Layer) -> bool:
    if layer.a.dtype == np.int32 or not layer.a.size:
        return False
    if layer.transposed:
        return layer.has_constant_filter
    return layer.groups == 1 or layer.outputs >= _MIN_GROUP_OUTPUTS


def run(emit: Emitter, layer: Layer, access: Access) -> None:
    method = _method(emit, layer)
    element = method.element
    layer, placing = gathering(layer) if layer.transposed else (layer, {})
    images, height, width, outputs = layer.target
    depth, columns = layer.depth, layer.outputs
    if layer.strides.image:
        matrices, rows = images, height
        a_stride, y_stride = rows * depth, rows * columns
    else:
        matrices, rows = layer.groups, images * height * width
        a_stride, y_stride = layer.inputs, columns

    a = _operand(emit, access, "a", layer.a, layer.inputs, element)
    layer = packed(layer, matrices, element) if layer.has_constant_filter else layer
    strides = layer.strides
    b_depth = layer.b.size // (matrices * columns)
    b = _operand(emit, access, "b", layer.b, b_depth if strides.depth == 1 else 1, element)
    y_item_bytes = access.result(layer.y).dtype.itemsize
    product = Product(
        *(method, matrices, rows, columns, depth * element.itemsize, a.run_bytes, b.run_bytes),
        y_run=math.gcd(placing.get("OUTPUTS", outputs), columns, 4 if y_item_bytes >= 4 else 8),
        y_item_bytes=y_item_bytes,
        is_copied=a.ref is not None and b.ref is not None,
        suits_warpgroups=_suits_warpgroups(emit, layer, method),
    )
    tile = _tile(emit, product)
    access.writer("y", layer.y, width=tile.y_run(product))
    defines: Defines = {
        **_flattened(layer, rows, placing).defines(),
        **placing,
        **_tiling(product, tile, a, b),
        "METHOD": method.name,
        "ELEMENT_TYPE": element,
        "ROWS": rows,
        "COLUMNS": columns,
        "DEPTH": depth,
        "PADDED": _is_padded(layer),
        "PACKED": layer.has_constant_filter,
        "A_MATRIX_STRIDE": a_stride,
        "B_MATRIX_STRIDE": strides.image or columns * strides.output,
        "B_COLUMN_STRIDE": strides.output,
        "B_DEPTH_STRIDE": strides.depth,
        "B_DEPTH": b_depth,
        "Y_MATRIX_STRIDE": y_stride,
        **access.defines,
    }
    arguments = [a.ref, b.ref, *layer.finishing(emit), *access.arguments]
    sizes = tile.blocks(product), tile.threads, tile.shared_bytes, tile.blocks_deep
    emit.launch("gemm", defines, arguments, *sizes)


def _method(emit: Emitter, layer: Layer) -> Method:
    if not layer.a.type.is_float:
        return Method.INT8
    if emit.relaxed or (_fits_half(layer.a) and _fits_half(layer.b)):
        return Method.HALF
    if emit.gpu.capability < 80:
        return Method.FMA
    default = Method.SPLIT if emit.gpu.capability in _QUICK_TF32 else Method.FMA
    return Method(emit.choose("float32", [Method.SPLIT.value, Method.FMA.value], default.value))


def _fits_half(x: Tensor) -> bool:
    return x.dtype == np.float16 or (x.is_constant and x.summary(_is_exact_in_half))


def _is_exact_in_half(values: Array) -> bool:
    with np.errstate(all="ignore"):
        return np.array_equal(values.astype(np.float16), values)


def _suits_warpgroups(emit: Emitter, layer: Layer, method: Method) -> bool:
    """Their sums cannot allow for a zero point that packing has not taken into the biases."""
    a_zero = 0 if layer.has_constant_filter else layer.a.type.zero_point
    is_plain = method in (Method.HALF, Method.INT8) and not (a_zero or layer.b.type.zero_point)
    return is_plain and emit.gpu.capability == WARPGROUP_CAPABILITY


def _tile(emit: Emitter, product: Product) -> Tile:
    tiles = quickest(product, emit.gpu)
    names = list(tiles)[:_TILES_OFFERED]
    return tiles[emit.choose("tile", names, names[0])]


def _operand(
    emit: Emitter, access: Access, name: str, x: Tensor, adjoining: int, element: np.dtype[Any]
) -> _Operand:
    """`adjoining` elements of the depth lie together, at multiples of as many."""
    run = math.gcd(adjoining, VECTOR_BYTES // max(x.dtype.itemsize, element.itemsize))
    size = run * element.itemsize
    if x.dtype == element and size >= 4 and access.is_stored(x):
        # L1 slows a copy, but without it all blocks would queue in L2 for a small operand.
        is_large = x.type.nbytes >= _MIN_STREAMED_BYTES
        is_streamed = is_large and adjoining * element.itemsize % SECTOR_BYTES == 0
        return _Operand(run, size, emit.ref(x), is_streamed)
    access.reader(name, x, width=run)
    return _Operand(run, size, None)


def _tiling(product: Product, tile: Tile, a: _Operand, b: _Operand) -> Defines:
    defines: dict[str, Value] = {
        "TILE_ROWS": tile.rows,
        "TILE_COLUMNS": tile.columns,
        "TILE_DEPTH": tile.depth_bytes // product.method.element.itemsize,
        "TILES": tile.count(product),
        "WARP_ROWS": tile.warp_rows,
        "WARP_COLUMNS": tile.warp_columns,
        "WARPS_DEEP": tile.warps_deep,
        "STAGES": tile.stages,
        "AHEAD": tile.ahead(product),
        "LAG": tile.lag(product),
        "BLOCKS_DEEP": tile.blocks_deep,
        "WARPGROUPS": tile.has_warpgroups,
        "DIRECT": tile.is_direct,
        "Y_RUN": tile.y_run(product),
        "SHARED_BYTES": tile.shared_bytes,
    }
    if tile.has_warpgroups:
        operands = range(3, tile.warp_columns // 2 + 2)
        defines["FOR_LATER_SUMS(X)"] = " ".join(f"X({n})" for n in operands)
    for name, operand, lines in (("A", a, tile.rows), ("B", b, tile.columns)):
        defines |= {
            f"{name}_RUN": operand.run,
            f"{name}_LANES": tile.lanes(lines, operand.run_bytes),
            f"{name}_COPIED": operand.ref is not None,
            f"{name}_STREAMED": operand.is_streamed and tile.depth_bytes >= _STREAMED_UNIT,
        }
    return defines


def _is_padded(layer: Layer) -> bool:
    axes = zip((layer.rows, layer.columns), layer.source[1:3], layer.target[1:3], strict=True)
    return any(
        w.before > 0 or (count - 1) * w.stride + w.span - w.before > size for w, size, count in axes
    )


def _flattened(layer: Layer, rows: int, placing: Defines) -> Layer:
    """A pointwise layer has no use for its pixels' coordinates."""
    if placing or not layer.rows == layer.columns == Window():
        return layer
    return layer._replace(
        source=(1, rows, 1, layer.source[-1]), target=(1, rows, 1, layer.target[-1])
    )
