"""Arrays next to an unmapped page, so that touching one byte too many is a crash."""

import ctypes
import mmap

import numpy as np

_LIBC = ctypes.CDLL(None)


def guarded(array, side="end"):
    """A copy of `array` whose "start" or "end" touches a page that may not be read."""
    array = np.asarray(array)
    usable = array.nbytes + -array.nbytes % mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, usable + 2 * mmap.PAGESIZE), np.uint8)
    for page in (0, mmap.PAGESIZE + usable):
        assert _LIBC.mprotect(ctypes.c_void_p(pages.ctypes.data + page), mmap.PAGESIZE, 0) == 0
    start = mmap.PAGESIZE + (usable - array.nbytes if side == "end" else 0)
    copy = pages[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
