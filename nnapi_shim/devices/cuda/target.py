"""What kernels are chosen and compiled for."""

from typing import NamedTuple

# These two hold for every compute capability from 7.5 on.
REGISTERS = 65536  # Of a multiprocessor. One block may have them all.
THREAD_REGISTERS = 255
CLUSTER_BLOCKS = 8  # The most that CUDA calls portable.
WARPGROUP_CAPABILITY = 90  # Only Hopper has `wgmma`.


class Gpu(NamedTuple):
    capability: int  # 90 for compute capability 9.0.
    multiprocessors: int
    shared_bytes: int  # The most that one block may have.
    reserved_shared_bytes: int  # What the driver takes besides, for each block.
    resident_threads: int  # The most that a multiprocessor holds at once.
    resident_blocks: int

    @property
    def has_clusters(self) -> bool:
        """Those of CLUSTER_BLOCKS, for which a GPU or a MIG slice of one may be too small."""
        return self.capability >= 90 and self.multiprocessors >= CLUSTER_BLOCKS

    def occupancy(self, threads: int, thread_registers: int, shared_bytes: int) -> int:
        """How many such blocks a multiprocessor holds at once."""
        reserved = self.reserved_shared_bytes
        return min(
            (self.shared_bytes + reserved) // (shared_bytes + reserved),
            REGISTERS // (threads * thread_registers),
            self.resident_threads // threads,
            self.resident_blocks,
        )


class GpuTarget(NamedTuple):
    gpu: Gpu
    relaxed: bool = False  # Whether float32 may be computed with less precision.
