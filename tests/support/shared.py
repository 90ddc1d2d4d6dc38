"""Test data that is not part of the repository."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TESTDATA = Path(os.environ.get("NNAPI_SHIM_TESTDATA", ROOT.parent / "shared"))


def shared(relative):
    """A path within the test data. Skips the test if it is absent."""
    path = TESTDATA / relative
    if not path.exists():
        pytest.skip(f"needs {relative} from NNAPI_SHIM_TESTDATA")
    return path
