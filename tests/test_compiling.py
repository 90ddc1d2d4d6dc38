import gc
import os
import threading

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


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("was_enabled", [True, False])
def test_a_child_has_the_hosts_setting_though_a_thread_was_compiling(was_enabled):
    barrier = threading.Barrier(2, timeout=60)
    thread = threading.Thread(target=compiling, args=[lambda: (barrier.wait(), barrier.wait())])
    (gc.enable if was_enabled else gc.disable)()
    try:
        thread.start()
        barrier.wait()
        if (child := os.fork()) == 0:
            os._exit(gc.isenabled())
        barrier.wait()
        thread.join()
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == was_enabled
    finally:
        gc.enable()
