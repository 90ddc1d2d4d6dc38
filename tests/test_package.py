"""Importing the package."""

import shutil
import sys

import pytest

import nnapi_shim
from tests.support.hosts import run
from tests.support.packages import elementwise


def test_an_unbuilt_clone_that_hides_the_installed_copy_says_so(tmp_path):
    (tmp_path / "nnapi_shim").mkdir()
    shutil.copy(nnapi_shim.__file__, tmp_path / "nnapi_shim")
    result = run(sys.executable, "-c", "import nnapi_shim", PYTHONPATH=tmp_path)
    assert "is a source folder that has not been built" in result.stderr


@pytest.mark.parametrize(
    ("work", "module"),
    [
        ("nnapi_shim.Session", "nnapi_shim._native"),
        ("nnapi_shim.Session", "nnapi_shim.session.engine"),
        ("nnapi_shim.Session(sys.argv[2])", "nnapi_shim.tflite.file.reader"),
        ("nnapi_shim.litert_environment()", "nnapi_shim._litert_locks"),
        ("nnapi_shim.load_delegate()", "ai_edge_litert.interpreter"),
    ],
)
def test_a_child_forked_during_our_imports_can_do_the_same_work(work, module, tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(elementwise("NEG"))
    script = f"""if True:
        import os, signal, sys, threading, time
        import nnapi_shim

        def pause(event, arguments):
            if event == "import" and arguments[0] == sys.argv[1]:
                is_importing.set()
                time.sleep(0.2)

        is_importing = threading.Event()
        sys.addaudithook(pause)
        threading.Thread(target=lambda: {work}).start()
        assert is_importing.wait(60)
        if (child := os.fork()) == 0:
            signal.alarm(20)
            {work}
            os._exit(0)
        sys.exit(os.waitpid(child, 0)[1] != 0)
    """
    result = run(sys.executable, "-c", script, module, path)
    assert result.returncode == 0, result.stderr[-2000:]
