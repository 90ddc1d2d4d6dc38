"""Whatever lies in the cache folder, a compilation gives the right answer."""

import numpy as np
import pytest

from nnapi_shim.client import Compilation
from nnapi_shim.runtime import planner
from tests.support.caching import overwrite
from tests.support.models import dense

TOKEN = bytes(range(32))
RANDOM = np.random.default_rng(0)
WEIGHTS, OTHER_WEIGHTS = RANDOM.integers(-9, 9, (2, 24, 40)).astype(np.float32)
X = RANDOM.integers(-9, 9, (1, 40)).astype(np.float32)


def check(folder, weights=WEIGHTS, devices=None):
    [y] = Compilation(dense(weights), devices, cache=(folder, TOKEN)).run(X)
    np.testing.assert_array_equal(y, X @ weights.T)


def entries(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def flip(data, position):
    return data[:position] + bytes([data[position] ^ 0x40]) + data[position + 1 :]


def test_a_warm_compilation_leaves_its_entry_alone(tmp_path):
    check(tmp_path)
    written = {path: (path.stat().st_ino, data) for path, data in entries(tmp_path).items()}
    check(tmp_path)
    assert written
    assert {p: (p.stat().st_ino, data) for p, data in entries(tmp_path).items()} == written


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: b"", id="emptied"),
        pytest.param(lambda data: data[: len(data) // 2], id="cut short"),
        pytest.param(lambda data: data[:-1], id="last byte lost"),
        pytest.param(lambda data: bytes(len(data)), id="zeroed"),
        pytest.param(lambda data: b"some other program's file", id="foreign"),
        *[
            pytest.param(lambda data, n=n: flip(data, (len(data) - 1) * n // 8), id=f"bit at {n}/8")
            for n in range(9)
        ],
    ],
)
def test_a_damaged_entry_is_rebuilt(tmp_path, monkeypatch, capfd, damage):
    check(tmp_path)
    damaged = {path: damage(data) for path, data in entries(tmp_path).items()}
    for path, data in damaged.items():
        overwrite(path, data)
    check(tmp_path)
    mended = entries(tmp_path)
    monkeypatch.delattr(planner, "lower")
    check(tmp_path)
    assert entries(tmp_path) == mended
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("weights", [OTHER_WEIGHTS, WEIGHTS[:5]], ids=["values", "shape"])
def test_another_model_under_the_same_token_gets_its_own_answer(tmp_path, weights):
    check(tmp_path)
    check(tmp_path, weights)
    check(tmp_path)


def test_an_entry_does_not_cross_to_another_cpu_or_device(tmp_path, monkeypatch):
    check(tmp_path)
    monkeypatch.setenv("NNAPI_SHIM_ISA", "portable")
    check(tmp_path)
    check(tmp_path, devices=["nnapi-reference"])


@pytest.mark.parametrize("name", ["missing/folder", "file"])
def test_an_unusable_folder_only_costs_the_caching(tmp_path, name):
    (tmp_path / "file").write_text("kept")
    check(tmp_path / name)
    assert (tmp_path / "file").read_text() == "kept"
