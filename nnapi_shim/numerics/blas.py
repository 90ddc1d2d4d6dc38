"""Matrix products that are safe where NumPy's are not: out of memory, and during an exit."""

import mmap

import numpy as np

from nnapi_shim._native import ExitDelay
from nnapi_shim.graph import Array

# OpenBLAS maps a buffer of up to this size for a product, and exits or spins if it cannot.
_BUFFER_BYTES = 129 << 20


def matmul(a: Array, b: Array) -> Array:
    """`a @ b`, for a `b` of rank 2 or more."""
    batches = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    result = np.empty((*batches, *a.shape[-2:-1], b.shape[-1]), np.result_type(a, b))
    try:
        mmap.mmap(-1, _BUFFER_BYTES, mmap.MAP_PRIVATE).close()
    except OSError:
        raise MemoryError from None
    with ExitDelay() as has_blas:
        if has_blas:
            np.matmul(a, b, out=result)
            return result
    rows = "i" if a.ndim > 1 else ""
    np.einsum(f"...{rows}j,...jk->...{rows}k", a, b, out=result)
    return result
