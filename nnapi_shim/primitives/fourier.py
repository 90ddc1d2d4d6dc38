"""The discrete Fourier transform."""

from __future__ import annotations

import numpy as np

from nnapi_shim.graph import Array, Element, Node
from nnapi_shim.numerics.quantization import real
from nnapi_shim.primitives.base import Primitive
from nnapi_shim.primitives.type_rules import Inputs, Types, expect, require


class Fourier(Primitive):
    """(x [parts, N, lines]) -> the first M frequencies along N, [2, M, lines], all float32.

    The parts are the real one and, if there is a second, the imaginary. N is a power of two.
    """

    def infer(self, inputs: Inputs, like: Types) -> Types:
        (x,) = inputs
        (parts, length, lines), kept = x.shape, like[0].shape[1]
        expect(x, Element.FLOAT32)
        require(parts in (1, 2) and length.bit_count() == 1 and kept <= length, "wrong sizes")
        return [x.type.with_shape((2, kept, lines))]

    def reference(self, node: Node[Primitive]) -> Array:
        x = real(node.inputs[0])
        spectrum = np.fft.fft(x[0] + 1j * x[1:].sum(0), axis=0)[: node.output.shape[1]]
        return np.stack([spectrum.real, spectrum.imag])
