"""Writing the user's files whole, or not at all."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path


def replace_files(contents: Mapping[Path, bytes]) -> None:
    """No file is replaced until all have been written. An OSError names the user's file."""
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            if path.exists() and not path.is_file():  # A pipe or a device.
                path.write_bytes(content)
                continue
            drafts[path] = path.resolve().with_name(f".nnapi-shim-{os.urandom(8).hex()}")
            with drafts[path].open("wb") as file:
                if path.exists():
                    shutil.copymode(path, drafts[path])
                file.write(content)
                file.flush()
                os.fsync(file.fileno())  # Else a power cut could leave neither version.
        for path, draft in drafts.items():
            draft.replace(path.resolve())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        for draft in filter(Path.exists, drafts.values()):
            draft.unlink()
