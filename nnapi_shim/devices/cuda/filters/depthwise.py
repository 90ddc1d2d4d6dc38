"""Depthwise convolution, which gives tensor cores nothing to do."""

import math
from typing import NamedTuple

from nnapi_shim.devices.cuda.access import Access
from nnapi_shim.devices.cuda.emitter import Emitter
from nnapi_shim.devices.cuda.filters.layers import Layer
from nnapi_shim.numerics.rounding import ceil_div

_MAX_WEIGHTS = 100  # In a thread's registers.
_THREADS = 128
# A larger patch reads less, but only pays while every multiprocessor has this many threads.
_THREADS_TO_FILL = 320


class Patch(NamedTuple):
    """The results that a thread computes."""

    height: int
    width: int
    channels: int

    def count(self, layer: Layer) -> int:
        images, *sizes = layer.target
        return images * math.prod(map(ceil_div, sizes, self))

    def fitted(self, layer: Layer) -> "Patch":
        """Without the pixels whose windows share nothing, and the channels that do not fit."""
        windows = zip(self[:2], (layer.rows, layer.columns), strict=True)
        height, width = (n if w.dilation == 1 and w.stride < w.size else 1 for n, w in windows)
        channels = math.gcd(layer.groups, self.channels) if layer.outputs == 1 else 1
        while channels * layer.taps > _MAX_WEIGHTS:
            channels //= 2
        return Patch(height, width, channels)


_PATCHES = (Patch(1, 1, 2), Patch(1, 1, 4), Patch(2, 2, 2), Patch(4, 2, 4))


def suits(layer: Layer) -> bool:
    is_by_tap = layer.strides == (1, layer.target[-1], 0)
    return (
        layer.inputs == 1
        and is_by_tap
        and not layer.transposed
        and layer.a.size > 0
        and layer.taps <= _MAX_WEIGHTS
    )


def run(emit: Emitter, layer: Layer, access: Access) -> None:
    patch = _patch(emit, layer)
    access.reader("a", layer.a, width=patch.channels)
    access.reader("b", layer.b, width=patch.channels)
    access.writer("y", layer.y, width=patch.channels)
    defines = {
        **layer.defines(),
        "COUNT": patch.count(layer),
        "PATCH_HEIGHT": patch.height,
        "PATCH_WIDTH": patch.width,
        "RUN": patch.channels,
        "CONSTANT_FILTER": layer.has_constant_filter,
        **access.defines,
    }
    arguments = [*layer.finishing(emit), *access.arguments]
    emit.launch("depthwise", defines, arguments, ceil_div(patch.count(layer), _THREADS), _THREADS)


def _patch(emit: Emitter, layer: Layer) -> Patch:
    fitted = (each.fitted(layer) for each in _PATCHES)
    patches = {"x".join(map(str, patch)): patch for patch in fitted}
    enough, names = _THREADS_TO_FILL * emit.gpu.multiprocessors, list(patches)
    filling = [name for name in names if patches[name].count(layer) >= enough]
    return patches[emit.choose("patch", names, filling[-1] if filling else names[0])]
