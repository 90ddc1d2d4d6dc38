"""GEMV: calls of the `dense_rows` kernels, for 8-bit dense layers with a small M."""

from typing import Any

import numpy as np

from nnapi_shim._enums import Isa
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.gemm.images import Image
from nnapi_shim.devices.cpu.gemm.layers import FilterStrides, Layer
from nnapi_shim.devices.cpu.tiling import Tileable
from nnapi_shim.devices.emitting import Args
from nnapi_shim.graph import Array, Tensor, TensorType, derive
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.plan.steps import params

# With a larger M the GEMM is quicker, even though it has to pack A first.
_MAX_ROWS = {Isa.AVX2: 8, Isa.AVX512: 2, Isa.AMX: 2}
_PRODUCTS_PER_CYCLE = 24


def suits(emit: Emitter, layer: Layer, rows: int) -> bool:
    """Whether a GEMV can and should apply this pointwise layer to so many rows."""
    weights = layer.weights.buffer.data
    if rows > _MAX_ROWS.get(emit.isa, 0) or not isinstance(weights, Tensor):
        return False
    if layer.element != "i8" or layer.groups > 1 or layer.zero_point or layer.residual:
        return False
    # AVX2's kernel negates weights.
    return emit.isa != Isa.AVX2 or weights.summary(_extremes)[0] > -128


def _extremes(weights: Array) -> tuple[int, int]:
    return int(weights.min(initial=0)), int(weights.max(initial=0))


def _in_halves(matrix: Tensor) -> Array:
    """A matrix of weights from -8 to 7, as `dense_rows_dynamic_i4` reads it."""
    weights = matrix.array.reshape(matrix.shape[0], -1)
    stored = np.pad((weights + 8).view(np.uint8), ((0, 0), (0, -weights.shape[1] % 8)))
    words = stored.view(np.uint32)
    return np.asarray(words[:, ::2] | words[:, 1::2] << 4)


def dynamic_work(
    emit: Emitter, layer: Layer, weights: Tensor, rows: int, args: Args, **fields: Any
) -> Tileable:
    """Fetching a large filter takes longer than multiplying, so one of 4 bits is kept in 4."""
    low, high = weights.summary(_extremes)
    if emit.isa != Isa.AVX2 or not weights.size or low < -8 or high > 7:
        return _work(emit, "dense_rows_dynamic", layer, layer, rows, args, **fields)
    size = 4 * ceil_div(layer.inputs, 8)
    halves = layer._replace(
        weights=emit.ref(
            derive(TensorType.of(np.uint8, (layer.outputs, size)), _in_halves, weights)
        ),
        strides=FilterStrides(0, size, 0, 0, 1),
        inputs=size,
    )
    return _work(emit, "dense_rows_dynamic_i4", layer, halves, rows, args, **fields)


def _work(
    emit: Emitter, kernel: str, layer: Layer, stored: Layer, rows: int, args: Args, **fields: Any
) -> Tileable:
    """`args` lack the filter and the scratch. `stored` is `layer` with its inputs in bytes."""
    size = 4 + 4 * ceil_div(stored.inputs, 4)
    packed = stored.pack(emit, "pack_dense_rows", emit.kernel(kernel).tile_channels, size)
    layout = params("nk_dense_rows_params", inputs=layer.inputs, outputs=layer.outputs, **fields)
    args = [args[0], packed, *args[1:], emit.scratch(rows * layer.inputs + 7)]
    work = emit.call(kernel, layout, args, rows, layer.outputs, layer.inputs / _PRODUCTS_PER_CYCLE)
    return work._replace(written=lambda tile: (tile.rows, tile.channels))


def int8_work(emit: Emitter, layer: Layer, source: Image, target: Image) -> Tileable:
    """Both images are matrices without gaps."""
    low, high = layer.bounds
    args = [source.ref, layer.scale_table(emit), None, None, target.ref]
    fields = {"low": low, "high": high, "zero_point": target.zero_point}
    return _work(emit, "dense_rows_i8", layer, layer, target.height, args, **fields)
