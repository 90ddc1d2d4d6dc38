"""The cache of NVRTC's results. It needs no GPU."""

import subprocess
import sys

import pytest

from nnapi_shim.devices.base import GpuError
from nnapi_shim.devices.cuda import cubins
from nnapi_shim.devices.cuda.cubins import cubins as real_cubins  # The emulator replaces it.
from tests.support.cuda import copying


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "nnapi-shim" / "cubins"


@pytest.fixture
def compiled(monkeypatch):
    """What has been compiled, by a compiler that takes no time."""
    calls = []

    def compile_kernel(kernel, capability):
        calls.append((kernel, capability))
        return f"{kernel.source} for {capability}".encode()

    monkeypatch.setattr(cubins, "compile_kernel", compile_kernel)
    return calls


def test_an_error_names_the_kernel_and_the_cause(folder):
    with pytest.raises(GpuError, match=r"copy\.cu.*nonsense"):
        real_cubins([copying(1, "nonsense")], 75)


@pytest.mark.slow
def test_a_thread_that_outlives_the_main_one_can_compile(folder):
    script = f"""
import threading
from nnapi_shim.devices.cuda.cubins import cubins
from nnapi_shim.plan.gpu_steps import Kernel

def serve():
    threading.main_thread().join()
    print(len(cubins([{copying(1)!r}], 75)))

threading.Thread(target=serve).start()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_a_kernel_is_compiled_once_for_each_gpu(folder, compiled):
    one, two = copying(1), copying(2)
    first = real_cubins([one, two, one], 90)
    assert real_cubins([two, one], 90) == first
    assert real_cubins([one], 75)[one] != first[one]
    assert sorted(compiled) == [(one, 75), (one, 90), (two, 90)]


@pytest.mark.parametrize("kept", [0, 10, -1])
def test_a_damaged_entry_is_made_again(folder, compiled, kept):
    first = real_cubins([copying(1)], 90)
    [entry] = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:kept])
    assert real_cubins([copying(1)], 90) == first == real_cubins([copying(1)], 90)
    assert len(compiled) == 2


def test_a_folder_that_cannot_be_written_costs_only_time(folder, compiled, capfd):
    folder.parent.touch()
    assert real_cubins([copying(1)], 90) == real_cubins([copying(1)], 90)
    assert (len(compiled), capfd.readouterr().err) == (2, "")


def test_the_cache_is_bounded(folder, compiled, monkeypatch):
    monkeypatch.setattr(cubins, "_MAX_ENTRIES", 4)
    assert len(real_cubins(map(copying, range(5)), 90)) == 5
    assert len(list(folder.iterdir())) == 2
