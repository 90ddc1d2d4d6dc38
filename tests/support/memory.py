"""Makes memory run out."""

import mmap
import resource
from contextlib import contextmanager
from pathlib import Path

GIGABYTE = 10**9


@contextmanager
def capped(room=GIGABYTE):
    """Lets this process map only so many more bytes."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
    resource.setrlimit(resource.RLIMIT_AS, (mapped + room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
