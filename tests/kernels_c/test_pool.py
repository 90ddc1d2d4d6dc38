"""The pool's workers, as the system sees them."""

import os
import time
from pathlib import Path

import numpy as np
import pytest

from nnapi_shim.client import Compilation
from tests.support.models import doubler

CORES = os.sched_getaffinity(0)
pytestmark = pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")


def compute(threads):
    size = 1 << 20
    assert (Compilation(doubler(size), threads=threads).run(np.ones(size, "f"))[0] == 2).all()


def wait_for(condition):
    while not (result := condition()):  # The tests have a time limit.
        time.sleep(0.005)
    return result


def workers():
    def named():
        tasks = Path("/proc/self/task").iterdir()
        return [task for task in tasks if (task / "comm").read_text() == "nnapi-shim\n"]

    return wait_for(named)


def is_asleep(worker):
    return "State:\tS" in (worker / "status").read_text()


def test_there_are_no_more_threads_than_cores():
    compute(threads=4 * len(CORES))
    assert len(workers()) < len(CORES)


def test_idle_workers_sleep_and_nothing_wakes_them():
    def switches():
        return [(worker / "status").read_text().split("voluntary", 1)[1] for worker in workers()]

    compute(threads=2)
    wait_for(lambda: all(map(is_asleep, workers())))
    before = switches()
    time.sleep(0.1)
    assert switches() == before


def test_workers_follow_the_callers_affinity():
    compute(threads=2)
    for cores in ({max(CORES)}, CORES):
        os.sched_setaffinity(0, cores)
        try:
            compute(threads=2)
        finally:
            os.sched_setaffinity(0, CORES)
        assert all(os.sched_getaffinity(int(worker.name)) == cores for worker in workers())
