"""What kernels are chosen and compiled for."""

from typing import NamedTuple


class Gpu(NamedTuple):
    capability: int  # 90 for compute capability 9.0.
    multiprocessors: int
    shared_bytes: int  # The most that one block may have.

    @property
    def has_clusters(self) -> bool:
        return self.capability >= 90


class Target(NamedTuple):
    gpu: Gpu
    relaxed: bool = False  # Whether float32 may be computed with less precision.
