import pytest

from tests.support.libraries import counter, partial_library


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """A vendor's NNAPI, of feature level 3."""
    path = partial_library(tmp_path_factory.mktemp("vendor"))
    yield path
    assert counter(path, "calls_beyond_level_3") == 0
