"""A killed writer, a full disk and a read-only folder cost only a recompile."""

import ctypes
import fcntl
import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from nnapi_shim.client import Compilation, Execution
from nnapi_shim.runtime import planner
from tests.support.caching import overwrite
from tests.support.hosts import ROOT, output_of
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


def fail_each_write(folder):
    """In a process that has failing_disk.c."""
    left, kills = (ctypes.c_int.in_dll(ctypes.CDLL(None), n) for n in ("writes_left", "kills"))
    check(folder)
    [file] = folder.iterdir()
    whole = file.read_bytes()
    for kills.value, writes in product((0, 1), range(6)):
        file.unlink()
        status = status_of_child(partial(setattr, left, "value", writes), folder)
        assert (status, file.exists()) == ((-signal.SIGKILL, True) if kills else (0, False))
        check(folder)
        assert (list(folder.iterdir()), file.read_bytes()) == ([file], whole)


def test_a_full_disk_or_a_killed_writer_leaves_nothing_for_long(tmp_path):
    source, library = Path(__file__).with_name("failing_disk.c"), tmp_path / "disk.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    (folder := tmp_path / "cache").mkdir()
    code = f"from {__name__} import *; fail_each_write(Path({str(folder)!r}))"
    output_of(sys.executable, "-Wignore", "-c", code, LD_PRELOAD=str(library), PYTHONPATH=str(ROOT))


def test_a_writer_that_never_finishes_holds_nobody_up(tmp_path):
    check(tmp_path)
    [file] = tmp_path.iterdir()
    file.chmod(0o600)
    with file.open("wb", buffering=0) as writer:
        fcntl.flock(writer, fcntl.LOCK_EX)
        writer.write(bytes(100))
        check(tmp_path)
        assert file.read_bytes() == bytes(100)


def test_the_files_that_were_used_longest_ago_make_room(tmp_path):
    check(tmp_path)
    [used] = tmp_path.iterdir()
    files = [tmp_path / name for name in ("notes", *(f"{n:032}.nnapi-shim" for n in (2, 1, 3)))]
    os.utime(used, (0, 0))
    for age, file in enumerate(files, 1):
        with file.open("wb") as sparse:
            sparse.truncate(3 << 30)
        os.utime(file, (age, age))
    check(tmp_path)
    Compilation(dense(WEIGHTS), cache=(tmp_path, bytes(range(32))))
    assert [file.exists() for file in (used, *files)] == [True, True, False, True, True]


@pytest.mark.parametrize("kind", ["writable by all", "link", "pipe"])
def test_a_file_that_another_user_could_have_planted_is_not_used(tmp_path, monkeypatch, kind):
    check(tmp_path)
    [file] = tmp_path.iterdir()
    if kind == "writable by all":
        file.chmod(0o666)
    else:
        moved = file.rename(tmp_path / "moved")
        file.symlink_to(moved) if kind == "link" else os.mkfifo(file)
    lowered, lower = [], planner.lower
    monkeypatch.setattr(planner, "lower", lambda *a, **k: lowered.append(1) or lower(*a, **k))
    check(tmp_path)
    assert lowered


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
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))

    check(tmp_path / "absent")  # Imports all that it needs.
    assert status_of_child(use_up_descriptors, tmp_path) == 0
    assert suffixes(tmp_path) == []


@contextmanager
def as_owner_of(folder):
    """Root may write anywhere, so it acts as another user meanwhile."""
    user = os.geteuid()
    for path in (folder, *folder.iterdir()):
        os.chown(path, user or NOBODY, -1)
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.fixture
def folder():
    """Unlike `tmp_path`, it can be reached by another user."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def test_a_file_grows_but_cannot_be_opened_for_writing(folder):
    check(folder)
    [file] = folder.iterdir()
    size = file.stat().st_size
    file.chmod(0o644)  # As one that has been downloaded.
    with as_owner_of(folder):
        for weights in (WEIGHTS, -WEIGHTS):
            Compilation(dense(weights), cache=(folder, bytes(32)))
            with pytest.raises(PermissionError):
                file.open("r+b")
    assert file.stat().st_size > size


@pytest.mark.parametrize("filler", [b"", b"\x7f"], ids=["cut", "overwritten"])
def test_a_mapped_file_may_change_between_runs(tmp_path, filler):
    weights = np.tile(WEIGHTS, (16, 16))
    compile_it = partial(Compilation, dense(weights), cache=(tmp_path, bytes(32)))
    compile_it()
    fresh, reused = compile_it(), Execution(compile_it(), reusable=True)
    x, y = np.ones((1, 1024), np.float32), np.zeros((1, 1024), np.float32)
    reused.set_input(0, x)
    reused.set_output(0, y)
    reused.compute()
    [file] = tmp_path.iterdir()
    overwrite(file, filler * file.stat().st_size)
    y.fill(0)
    reused.compute()
    np.testing.assert_array_equal([y[0], fresh.run(x)[0][0]], [weights.sum(axis=1)] * 2)


def test_each_thread_notices_an_overwritten_file(tmp_path):
    """None may run on while the first is still checking the file."""
    weights = np.tile(WEIGHTS, (32, 32))
    compile_it = partial(Compilation, dense(weights), cache=(tmp_path, bytes(32)), threads=1)
    compile_it()
    warm, [file], together = compile_it(), tmp_path.iterdir(), threading.Barrier(4)
    whole = bytearray(file.read_bytes())
    whole[-(1 << 20) : -(1 << 19)] = bytes(1 << 19)
    overwrite(file, whole)

    def run(_):
        together.wait()
        return warm.run(np.ones((1, 2048)))[0][0]

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(run, range(4))), [weights.sum(axis=1)] * 4)


def test_a_read_only_folder(folder, capfd):
    check(folder)
    [entry] = folder.iterdir()
    stored = entry.read_bytes()
    folder.chmod(0o555)
    with as_owner_of(folder):
        check(folder)
        Compilation(dense(-WEIGHTS), cache=(folder, bytes(32)))
    folder.chmod(0o755)
    assert (list(folder.iterdir()), entry.read_bytes()) == ([entry], stored)
    assert capfd.readouterr().err == ""
