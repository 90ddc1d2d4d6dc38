import gc

import numpy as np
import pytest

from nnapi_shim._compiling import compiling


def conditions():
    return gc.isenabled(), np.geterr()["over"]


@pytest.mark.parametrize("was_enabled", [True, False])
def test_the_hosts_settings_are_restored(was_enabled):
    def nested():
        assert compiling(conditions) == conditions() == (False, "ignore")
        raise KeyboardInterrupt

    (gc.enable if was_enabled else gc.disable)()
    try:
        before = conditions()
        with pytest.raises(KeyboardInterrupt):
            compiling(nested)
        assert conditions() == before
        assert compiling(conditions) == (False, "ignore")
    finally:
        gc.enable()
