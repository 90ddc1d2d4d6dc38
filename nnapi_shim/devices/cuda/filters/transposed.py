"""A transposed convolution as a plain one, which gives a block of pixels at each place."""

import numpy as np

from nnapi_shim.devices.cuda.filters.layers import FilterStrides, Layer
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.primitives import Window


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
    margins = rows.size * down - layer.rows.size, columns.size * across - layer.columns.size
    padding = (0, 0), (0, margins[0]), (0, margins[1]), (0, 0)
    taps = np.pad(layer.b.array, padding, constant_values=layer.b.type.zero_point)
    taps = taps.reshape(outputs, rows.size, down, columns.size, across, -1)[:, ::-1, :, ::-1]
    weights = taps.transpose(2, 4, 0, 1, 3, 5).reshape(down * across * outputs, -1)
    plain = layer._replace(
        b=layer.b.with_value(weights),
        bias=layer.bias.with_value(np.tile(layer.bias.array, down * across)),
        target=(images, places_down, places_across, len(weights)),
        strides=FilterStrides(weights.shape[1], 1),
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
