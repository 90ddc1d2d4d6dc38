"""Makes memory run out."""

import mmap
import resource
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.hosts import output_of
from tests.support.shared import ROOT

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


def in_a_process(function, *arguments, **environment):
    """Calls a test module's function where the heap has no room left over from other tests.

    Returns the words that it printed.
    """
    file = function.__code__.co_filename
    code = f"import runpy; runpy.run_path({file!r})[{function.__name__!r}](*{arguments})"
    settings = {"PYTHONPATH": str(ROOT), "NNAPI_SHIM_LOG": "off", **environment}
    return set(output_of(sys.executable, "-c", code, **settings).split())
