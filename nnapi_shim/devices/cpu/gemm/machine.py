"""What the kernels and the cost model need to know of the processor."""

import os
from contextlib import suppress
from functools import cache

from nnapi_shim import _native
from nnapi_shim._enums import Format, Isa
from nnapi_shim._record import NamedTuple
from nnapi_shim.numerics.rounding import ceil_div, round_up

_SC_LEVEL2_CACHE_SIZE = 191  # glibc's number, for which Python has no name.
# K and M of one AMX instruction.
AMX_STEP, AMX_PIXELS = 64, 16
# It reads pixels in place if they are no further apart than this.
AMX_MAX_STRIDE = 2
CACHE_LINE = 64
# What a core reads in a cycle from beyond its own cache.
FAR_BYTES_PER_CYCLE = 12
# A filter this small stays in the first-level cache.
SMALL_FILTER = 16 << 10


class Machine(NamedTuple):
    lanes: int
    panel: int  # NR: the output channels of a GEMM's register tile.
    depth: int  # The 8-bit products that a lane sums at once.
    isa: Isa
    cache: int  # Bytes that a core has to itself.

    @property
    def widens_bytes(self) -> bool:
        """Whether the int8 GEMM multiplies in 16 bits, for want of a dot product of bytes."""
        return self.depth == 2

    @property
    def max_unprefetched_filter(self) -> int:
        """In bytes. With AVX2's vectors, the second-level cache keeps up with the GEMM unasked."""
        return self.cache // 2 if self.isa in (Isa.AVX2, Isa.AVXVNNI) else SMALL_FILTER

    def element_size(self, format: Format) -> int:
        return 1 if format == Format.INT8 else 4 // self.depth if format == Format.OPERAND else 4

    def vectors(self, channels: int) -> int:
        return ceil_div(channels, self.lanes)

    def padded(self, channels: int) -> int:
        return round_up(channels, self.lanes)


@cache
def machine(isa: Isa) -> Machine:
    level2 = 0
    with suppress(OSError):
        level2 = os.sysconf(_SC_LEVEL2_CACHE_SIZE)
    tiles = (_native.find_kernel(name, isa) for name in ("depthwise", "gemm_f32", "pack_a_i8"))
    lanes, panel, depth = (kernel.tile_channels for kernel in tiles)
    return Machine(lanes, panel, depth, isa, max(level2, 256 << 10))
