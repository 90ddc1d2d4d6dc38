"""The constants of all plans, by what they were made from, so that each is held once."""

from collections.abc import Callable, Hashable
from weakref import WeakValueDictionary

import numpy as np

from nnapi_shim._native import Blob
from nnapi_shim.graph import Tensor

_BLOBS: WeakValueDictionary[Hashable, Blob] = WeakValueDictionary()


def shared_blob(key: Hashable, size: int, fill: Callable[[Blob], None]) -> Blob:
    """It is made and filled only if no plan holds one with this key."""
    blob = _BLOBS.get(key)
    if blob is None:
        blob = Blob(size)
        fill(blob)
        _BLOBS[key] = blob
    return blob


def aligned_copy(constant: Tensor) -> Blob:
    def fill(blob: Blob) -> None:
        np.asarray(blob)[:] = constant.stored_bytes

    return shared_blob(constant.data_key, constant.type.nbytes, fill)
