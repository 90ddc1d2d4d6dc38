"""Filters that read one channel each, which give tensor cores nothing to do."""

import math
from typing import NamedTuple

from nnapi_shim.devices.cuda.access import Access
from nnapi_shim.devices.cuda.emitter import Emitter, ceil_div
from nnapi_shim.devices.cuda.filters.layers import Layer

_MOST_WEIGHTS = 100  # In a thread's registers.
_THREADS = 128
# A larger patch reads less, but only pays while every multiprocessor has this many threads.
_THREADS_TO_FILL = 512
_PATCHES = ((1, 1), (2, 2), (4, 2))


class Patch(NamedTuple):
    """The results that a thread computes."""

    height: int
    width: int
    channels: int

    def count(self, layer: Layer) -> int:
        images, *sizes = layer.target
        return images * math.prod(map(ceil_div, sizes, self))


def suits(layer: Layer) -> bool:
    is_by_tap = layer.strides == (1, layer.target[-1], 0)
    return (
        layer.inputs == 1
        and is_by_tap
        and not layer.transposed
        and layer.a.size > 0
        and layer.taps <= _MOST_WEIGHTS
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
    channels = math.gcd(layer.groups, 4) if layer.outputs == 1 else 1
    while channels * layer.taps > _MOST_WEIGHTS:
        channels //= 2
    patches = {}
    for sizes in _PATCHES:
        windows = zip(sizes, (layer.rows, layer.columns), strict=True)
        height, width = (n if w.dilation == 1 and w.stride < w.size else 1 for n, w in windows)
        patches[f"{height}x{width}"] = Patch(height, width, channels)
    enough = _THREADS_TO_FILL * emit.gpu.multiprocessors
    filling = [name for name, patch in patches.items() if patch.count(layer) >= enough]
    return patches[emit.choose("patch", list(patches), filling[-1] if filling else "1x1")]
