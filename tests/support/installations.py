"""Made-up installations of the package."""

import shutil
import sys
from pathlib import Path

import _cffi_backend
import numpy as np

import nnapi_shim

PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
SITE = Path("lib", PYTHON, "site-packages")


def install(folder, *, dependencies=True):
    """Copies the package there as pip would. Returns the folder of its library."""
    package = folder / "nnapi_shim"
    shutil.copytree(nnapi_shim.library_path().parents[1], package)
    if dependencies:
        install_dependencies(folder)
    return package / "lib"


def install_dependencies(folder):
    """Those of the C library."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in (Path(np.__file__).parent, Path(_cffi_backend.__file__)):
        (folder / path.name).symlink_to(path)
