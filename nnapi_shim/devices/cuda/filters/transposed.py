"""A transposed convolution as a plain one, which gives a block of pixels at each place."""

import numpy as np

from nnapi_shim.devices.cuda.filters.layers import FilterStrides, Layer
from nnapi_shim.graph import Array, Tensor, derive
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.primitives import Window


def _by_phase(weights: Tensor, down: int, across: int) -> Array:
    outputs, height, width, inputs = weights.shape
    padding = (0, 0), (0, -height % down), (0, -width % across), (0, 0)
    taps = np.pad(weights.array, padding, constant_values=weights.type.zero_point)
    taps = taps.reshape(outputs, -1, down, ceil_div(width, across), across, inputs)
    return taps[:, ::-1, :, ::-1].transpose(2, 4, 0, 1, 3, 5)


def gathering(layer: Layer) -> tuple[Layer, dict[str, int]]:
    """The plain layer, and the macros with which `gemm.cu` places its results.

    A pixel's phase is its position in the block. It meets every stride-th tap, last to first.
    """
    images, height, width, outputs = layer.target
    down, across = layer.rows.stride, layer.columns.stride
    (rows, places_down), (columns, places_across) = (
        _gathered(layer.rows, height),
        _gathered(layer.columns, width),
    )
    shape = down * across * outputs, rows.size * columns.size * layer.b.shape[-1]
    plain = layer._replace(
        b=derive(layer.b.type.with_shape(shape), _by_phase, layer.b, down, across),
        bias=layer.bias.with_value(np.tile(layer.bias.array, down * across)),
        target=(images, places_down, places_across, shape[0]),
        strides=FilterStrides(shape[1], 1),
        rows=rows,
        columns=columns,
        transposed=False,
    )
    return plain, {
        "SPREAD_HEIGHT": height,
        "SPREAD_WIDTH": width,
        "OUTPUTS": outputs,
        "Y_PHASES": down,
        "X_PHASES": across,
        "Y_CROPPED": layer.rows.before % down,
        "X_CROPPED": layer.columns.before % across,
    }


def _gathered(window: Window, outputs: int) -> tuple[Window, int]:
    """The plain window, and the number of its places."""
    size, (first, cropped) = (
        ceil_div(window.size, window.stride),
        divmod(window.before, window.stride),
    )
    return Window(size, before=size - 1 - first), ceil_div(cropped + outputs, window.stride)
