"""Writes the files of a cache, whose readers check what they read."""

import errno
import os
import resource
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path


def replace_file(path: Path, pieces: Sequence[bytes | memoryview]) -> None:
    """Raises OSError, and then leaves nothing behind.

    The draft's name is fixed, so what a killed process leaves is cleared by the next. A writer
    whose draft another has cleared puts that one's in place, which is whole a moment later.
    """
    limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    if limit != resource.RLIM_INFINITY and sum(map(len, pieces)) > limit:
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))  # SIGXFSZ would kill a C host.
    draft = path.with_name(f"{path.name}.tmp")
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600)) as file:
            for piece in pieces:
                file.write(piece)
        draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        raise
