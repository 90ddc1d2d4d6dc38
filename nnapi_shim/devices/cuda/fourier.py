"""The Fourier transform as a launch."""

import numpy as np

from nnapi_shim.devices.cuda.emitter import THREADS, Emitter, emits
from nnapi_shim.devices.cuda.thread_groups import WARP
from nnapi_shim.devices.emitting import Args
from nnapi_shim.graph import Node
from nnapi_shim.primitives.fourier import Fourier


@emits(Fourier)
def _fourier(emit: Emitter, node: Node[Fourier]) -> None:
    (x,), y = node.inputs, node.output
    parts, length, lines = x.shape
    roots = np.exp(-2j * np.pi * np.arange(length) / length).astype(np.complex64)
    args: Args = [x, emit.constant(roots), emit.temporary(roots.nbytes * lines), y]
    defines = {"PARTS": parts, "LENGTH": length, "KEPT": y.shape[1], "LINES": lines}
    emit.launch("fourier", defines, args, lines, min(max(length // 2, WARP), THREADS))
