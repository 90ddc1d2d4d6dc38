"""Importing the package."""

import shutil
import sys

import nnapi_shim
from tests.support.hosts import run


def test_an_unbuilt_clone_that_hides_the_installed_copy_says_so(tmp_path):
    (tmp_path / "nnapi_shim").mkdir()
    shutil.copy(nnapi_shim.__file__, tmp_path / "nnapi_shim")
    result = run(sys.executable, "-c", "import nnapi_shim", PYTHONPATH=tmp_path)
    assert "is a source folder that has not been built" in result.stderr
