"""The delegate in a real TFLite host that has no Python of its own."""

import importlib.util
from pathlib import Path

import pytest

import nnapi_shim
from nnapi_shim.toolkit import samples
from tests.support.hosts import build_with_cmake, run
from tests.support.shared import ROOT

LITERT_LM = importlib.util.find_spec("litert_lm")


@pytest.mark.slow
@pytest.mark.skipif(LITERT_LM is None, reason="needs litert-lm-api, for TFLite's C API")
def test_it_delegates_whole_models_and_agrees_with_the_host(tmp_path):
    build_with_cmake(
        ROOT / "examples" / "cpp",
        tmp_path,
        nnapi_shim_DIR=nnapi_shim.library_path().parent / "cmake" / "nnapi_shim",
        TFLITE_LIBRARY=Path(LITERT_LM.origin).with_name("liblitert-lm.so"),
        CMAKE_CXX_FLAGS="-Wall -Wextra -Werror",
    )
    for model in (samples.mobilenet_v2(size=64), samples.lstm(steps=5, units=32)):
        (tmp_path / "model.tflite").write_bytes(model)
        result = run(tmp_path / "run_model", tmp_path / "model.tflite", NNAPI_SHIM_LOG="info")
        assert result.returncode == 0, result.stderr
        assert "nodes delegated" in result.stderr and "stays with the host" not in result.stderr
        figures = dict(line.split(": ") for line in result.stdout.splitlines())
        assert float(figures["difference"]) < 1e-4 * float(figures["largest"])

    settings = {"NNAPI_SHIM_CACHE_DIR": str(tmp_path / "cache")}
    for python in ("", "/nowhere"):  # Once the cache is warm, none is needed.
        again = run(
            tmp_path / "run_model", tmp_path / "model.tflite", NNAPI_SHIM_PYTHON=python, **settings
        )
        assert (again.returncode, again.stdout) == (0, result.stdout), again.stderr
