"""TFLite trusts a model's shapes and indices, and a damaged one can kill the process.

So the command goes on in a child, and the parent stays behind to say which file it died of.
"""

import ctypes
import mmap
import os
import re
import signal
import sys

from nnapi_shim._printable import printable
from nnapi_shim.cli._console import InputError, err

_PR_SET_PDEATHSIG = 1
_FAULTS = {
    signal.SIGSEGV,
    signal.SIGBUS,
    signal.SIGFPE,
    signal.SIGILL,
    signal.SIGABRT,
    signal.SIGTRAP,
}
_STDERR = 2
_NOISE = re.compile("INFO: |$")  # TFLite announces XNNPACK, with no way to ask it not to.
_GRACE_SECONDS = 1  # For the child to tidy up after Ctrl-C, which it cannot in native code.

_suspect = mmap.mmap(-1, mmap.PAGESIZE)  # Shared with the child: a name, ended by a zero.


def suspect(file: str) -> None:
    """It stays the suspect until the next, as a spoiled heap may only show when it is freed."""
    name = os.fsencode(file)[: len(_suspect) - 1] + b"\0"
    _suspect[: len(name)] = name


def suspected() -> str:
    return os.fsdecode(_suspect[: _suspect.find(b"\0")])


def continue_in_child() -> None:
    """Returns only in the child."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it is ignored, the status is lost.
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Else `| head` gives a mismatch's status.
        # Python keeps the terminal. What native code prints goes through the parent.
        sys.stderr = os.fdopen(os.dup(_STDERR), "w", 1, errors="backslashreplace")
        os.dup2(writer, _STDERR)
        os.close(reader)
        os.close(writer)
        return
    os.close(writer)
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(128 + signal.SIGINT))
    signal.signal(signal.SIGINT, lambda *_: signal.alarm(_GRACE_SECONDS))
    with os.fdopen(reader, errors="backslashreplace") as lines:
        for line in lines:
            if not _NOISE.match(line):
                print(printable(line.removesuffix("\n")), file=sys.stderr)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.alarm(0)  # Python drops its handlers as it exits, and the alarm would then kill it.
    if status >= 0:
        sys.exit(status)
    err.show_cursor()
    file = suspected()
    if file and -status in _FAULTS:
        cause = "it is probably damaged, or has an op that TFLite's own kernels mishandle"
        raise InputError(f"{file} caused a crash ({signal.strsignal(-status)}): {cause}")
    if file and -status == signal.SIGKILL:
        raise InputError(f"{file}: killed, probably for want of memory")
    sys.exit(128 - status)
