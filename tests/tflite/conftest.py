import pytest

from tests.support.libraries import counter, partial_library
from tests.support.tflite import raising_faults


@pytest.fixture(autouse=True)
def faults():
    """A test that provokes one clears this list."""
    with raising_faults() as found:
        yield found


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """A vendor's NNAPI, of feature level 3."""
    path = partial_library(tmp_path_factory.mktemp("vendor"))
    yield path
    assert counter(path, "calls_beyond_level_3") == 0
