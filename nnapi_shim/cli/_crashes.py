"""TFLite trusts a model's shapes and indices, and a damaged one can kill the process.

So the command goes on in a child, and the parent stays behind to say which model it died of.
"""

import ctypes
import mmap
import os
import signal
import sys

from nnapi_shim.cli._console import InputError, err

_PR_SET_PDEATHSIG = 1
_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT}
_FAULTS |= {signal.SIGTRAP}
_GRACE_SECONDS = 1  # For the child to tidy up after Ctrl-C, which it cannot in native code.

_suspect = mmap.mmap(-1, mmap.PAGESIZE)  # Shared with the child: a name, ended by a zero.


def suspect(model: str) -> None:
    """It stays the suspect until the next, as a spoiled heap may only show when it is freed."""
    name = os.fsencode(model)[: len(_suspect) - 1] + b"\0"
    _suspect[: len(name)] = name


def continue_in_child() -> None:
    """Returns only in the child."""
    child = os.fork()
    if child == 0:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        return
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.signal(signal.SIGINT, lambda *_: signal.alarm(_GRACE_SECONDS))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status >= 0:
        sys.exit(status)
    err.show_cursor()
    model = os.fsdecode(_suspect[: _suspect.find(b"\0")])
    if model and -status in _FAULTS:
        fault = signal.strsignal(-status)
        raise InputError(f"{model} is probably damaged: it crashed the interpreter ({fault})")
    sys.exit(128 - status)
