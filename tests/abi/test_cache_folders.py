"""A killed writer, a full disk and a read-only folder cost only a recompile."""

import os
import resource
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from nnapi_shim.client import Compilation
from nnapi_shim.runtime import cache
from tests.support.models import dense

WEIGHTS = np.arange(64 * 64, dtype=np.float32).reshape(64, 64) % 7
NOBODY = 65534


def check(folder):
    [y] = Compilation(dense(WEIGHTS), cache=(folder, bytes(32))).run(np.ones((1, 64)))
    np.testing.assert_array_equal(y[0], WEIGHTS.sum(axis=1))


def suffixes(folder):
    return [path.suffix for path in folder.iterdir()]


def status_of_child(prepare, folder):
    """Of a process that compiles after `prepare()`: its exit code, or the signal negated."""
    if (child := os.fork()) == 0:
        status = 1
        try:
            prepare()
            check(folder)
            status = 0
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("writes", [0, 1, 5])
def test_a_writer_that_is_killed_leaves_nothing_for_long(tmp_path, writes):
    left = iter(range(writes))

    def die_at_a_write(_frame, event, function):
        is_write = event == "c_call" and function.__qualname__ == "BufferedWriter.write"
        if is_write and next(left, None) is None:
            function.__self__.flush()
            os.kill(os.getpid(), signal.SIGKILL)

    assert status_of_child(lambda: sys.setprofile(die_at_a_write), tmp_path) == -signal.SIGKILL
    assert suffixes(tmp_path) == [".tmp"]
    check(tmp_path)
    assert suffixes(tmp_path) == [".plan"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_limit_on_the_size_of_files_does_not_kill_the_host(tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # As in a C program.
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert status_of_child(limit_files, tmp_path) == 0
    assert suffixes(tmp_path) == []


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_no_descriptor_left(tmp_path):
    def use_up_descriptors():
        cache._build.cache_clear()  # It lists the package's files.
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))

    check(tmp_path / "absent")  # Imports all that it needs.
    assert status_of_child(use_up_descriptors, tmp_path) == 0
    assert suffixes(tmp_path) == []


def test_a_full_disk(tmp_path, monkeypatch, capfd):
    real_open, opened = os.open, []

    def open_on_full_disk(path, flags, mode):
        opened.append(path)
        os.close(real_open(path, flags, mode))
        return real_open("/dev/full", os.O_WRONLY)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", open_on_full_disk)
        check(tmp_path)
    assert opened
    assert (suffixes(tmp_path), capfd.readouterr().err) == ([], "")
    check(tmp_path)
    assert suffixes(tmp_path) == [".plan"]


@contextmanager
def read_only(folder):
    """Root may write anywhere, so it acts as another user meanwhile."""
    user = os.geteuid()
    folder.chmod(0o555)
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)
        folder.chmod(0o755)


def test_a_read_only_folder(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)  # Another user cannot reach it from the root.
    folder = Path()
    check(folder)
    [entry] = folder.iterdir()
    entry.write_bytes(b"stale")
    with read_only(folder):
        check(folder)
    assert (list(folder.iterdir()), entry.read_bytes()) == ([entry], b"stale")
    assert capfd.readouterr().err == ""
