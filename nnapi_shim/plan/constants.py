"""Constants by their content, so that the plans for different shapes hold one copy of each."""

import hashlib
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from nnapi_shim._native import Blob
from nnapi_shim.graph import Array

_BLOBS: WeakValueDictionary[bytes, Blob] = WeakValueDictionary()


class Content(NamedTuple):
    data: Array  # Bytes.
    digest: bytes

    @staticmethod
    def of(data: Array) -> "Content":
        return Content(data, hashlib.sha256(data.data).digest())

    def blob(self) -> Blob:
        """A copy of the data, which is made only if no plan holds one."""
        blob = _BLOBS.get(self.digest)
        if blob is None:
            blob = Blob(self.data.size)
            np.asarray(blob)[:] = self.data
            _BLOBS[self.digest] = blob
        return blob
