"""The discrete Fourier transform."""

from nnapi_shim.primitives.base import Primitive


class Fourier(Primitive):
    """(x [parts, N, lines]) -> the first M frequencies along N, [2, M, lines], all float32.

    The parts are the real one and, if there is a second, the imaginary. N is a power of two.
    """
