import importlib.util
import subprocess
import sys

import pytest

from tests.support.shared import ROOT


def run_example(name):
    command = [sys.executable, ROOT / "examples" / name]
    result = subprocess.run(command, text=True, capture_output=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "nnapi-shim:" not in result.stderr
    return dict(line.split(": ", 1) for line in result.stdout.splitlines())


def test_the_client_example_gives_the_same_classes_both_ways():
    lines = run_example("client.py")
    assert lines["as a batch"] == lines["one by one"]


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
def test_pytorch_matches_eager_mode():
    lines = run_example("pytorch_nnapi.py")
    assert list(lines) == ["float32 NCHW", "float32 NHWC", "uint8 NCHW", "uint8 NHWC"]
