"""A file of each released format still opens. These files never change."""

import lzma
from pathlib import Path

import numpy as np
import pytest

from nnapi_shim.tflite.plugin import description
from nnapi_shim.toolkit.interpreters import open_claimed, run
from nnapi_shim.train import Adam, Trainer
from tests.support.commands import run_command

HERE = Path(__file__).parent


@pytest.mark.parametrize("version", [1, 2])
def test_a_case_file(capfd, tmp_path, version):
    """The second passes only with its slack."""
    text = (HERE / f"cases-{version}.json").read_bytes()
    (tmp_path / "sum.json.xz").write_bytes(lzma.compress(text))
    options = ["--cases", tmp_path, "--mode", "sync", "--jobs", 1]
    status, out, _ = run_command(capfd, "conformance", *options)
    assert (status, "1 passed" in out) == (0, True)


def test_a_schedule():
    """Its model is too small for Winograd's method to be the usual one."""
    package = HERE / "package"
    content = (package / "convolution.tflite").read_bytes()
    interpreter, [claim] = open_claimed(content, 1, schedule=package / "metadata/schedule.json")
    np.testing.assert_allclose(run(interpreter, [np.zeros((1, 4, 4, 1), np.float32)]), 2)
    assert [d.chosen for d in description.describe(claim.partitions[0]).decisions] == ["winograd"]


def test_a_package_with_golden_files(capfd):
    status, out, _ = run_command(capfd, "compare", HERE / "package")
    assert (status, "golden" in out) == (0, True)


def test_a_checkpoint():
    """Its third epoch depends on the weights, the moments, the whitening and the shuffling."""
    options = {"classes": 2, "trainable": "all", "optimizer": Adam(0.05)}
    trainer = Trainer(HERE / "checkpoint/model.tflite", **options)
    trainer.load_checkpoint(HERE / "checkpoint/checkpoint-1.npz")
    x, y = np.sin(np.arange(40) ** 2).reshape(8, 5), np.arange(8) // 2 % 2
    trainer.fit(x, y, epochs=1, batch_size=3)
    losses = [epoch.loss for epoch in trainer.history]
    np.testing.assert_allclose(losses, [0.686055, 0.530331, 0.359950], atol=1e-5)
    assert trainer.labels == ["even", "odd"]
