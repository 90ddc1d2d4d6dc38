"""The Fourier transform as a step."""

import numpy as np

from nnapi_shim.devices.cpu.emitter import Emitter, emits
from nnapi_shim.devices.cpu.tiling import Tileable
from nnapi_shim.devices.emitting import Args
from nnapi_shim.graph import Node
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives.fourier import Fourier


@emits(Fourier)
def _fourier(emit: Emitter, node: Node[Fourier]) -> Tileable:
    (x,), y = node.inputs, node.output
    parts, length, lines = x.shape
    roots = np.exp(-2j * np.pi * np.arange(length) / length).astype(np.complex64)
    scratch = emit.scratch(roots.nbytes * emit.kernel("fourier_f32").tile_channels)
    args: Args = [x, emit.constant(roots[: (length + 1) // 2]), scratch, y]
    packed = params(
        "nk_fourier_params", parts=parts, length=length, kept=y.shape[1], channels=lines
    )
    return emit.call("fourier_f32", packed, args, 1, lines, length * length.bit_length() / 4)
