"""The subcommands that take a TFLite model: demo and inspect."""

import json
from functools import partial

import pytest

from nnapi_shim.tflite import samples, timing
from nnapi_shim.tflite.writer import TensorSpec, constant, write_model
from tests.support.commands import run_command
from tests.support.tflite import GraphWriter, keep_on_host, one_op, tensor


@pytest.fixture
def command(capsys, monkeypatch):
    monkeypatch.setattr(timing, "race_model", partial(timing.race_model, rounds=2, block_seconds=0))
    return partial(run_command, capsys)


@pytest.fixture
def model(tmp_path):
    graph = GraphWriter()
    x = graph.add("TANH", [graph.input(tensor([4]))], TensorSpec((4,)))
    path = tmp_path / "mon [bold]modèle.tflite"
    path.write_bytes(write_model(graph.returning(keep_on_host(graph, x, TensorSpec((4,))))))
    return path


def test_demo_says_that_its_samples_are_seeded(command, monkeypatch):
    monkeypatch.setattr(samples, "mobilenet_v2", partial(samples.mobilenet_v2, size=32))
    monkeypatch.setattr(samples, "lstm", partial(samples.lstm, steps=5, units=16))
    status, out, _ = command("demo")
    assert status == 0
    assert out.count("seeded random weights") == out.count("agreement  yes") == 2
    assert "64 of 64 nodes" in out
    assert "3 of 3 nodes" in out


def test_demo_of_the_users_model(command, model):
    status, out, _ = command("demo", model, "--threads", 1)
    assert status == 0
    assert str(model) in out
    assert "1 of 2 nodes; `nnapi-shim inspect`" in out


@pytest.mark.parametrize(("span", "agreement"), [(3, "yes"), (300, "unknown")])
def test_demo_of_a_model_with_open_sizes(command, tmp_path, span, agreement):
    """At the placeholder of 1 there is nothing to compare."""
    graph = GraphWriter()
    x = graph.input(TensorSpec((1, 1), signature=(-1, -1)))
    bounds = map(constant, ([0, span], [0, 0], [1, 1]))
    graph.returning(graph.add("STRIDED_SLICE", [x, *bounds], TensorSpec((1, 1)), end_mask=3))
    (tmp_path / "open.tflite").write_bytes(write_model(graph))
    status, out, _ = command("demo", tmp_path / "open.tflite", "--threads", 1)
    assert status == 0
    assert "256 for each size" in out
    assert f"agreement  {agreement}" in out


def test_inspect(command, model):
    status, out, _ = command("inspect", model)
    assert status == 0
    assert "partition 0: 1 node on shim-cpu" in out
    assert "node 1 (ADD) stays with the host: it has a fused TANH" in out


def test_inspect_as_json(command, model):
    _, out, _ = command("inspect", model, "--json", "--option", "accelerator_name=nnapi-reference")
    [subgraph] = json.loads(out)["subgraphs"]
    taken, left = subgraph["nodes"]
    assert subgraph["partitions"] == 1
    assert (taken["op"], taken["partition"], taken["device"]) == ("TANH", 0, "nnapi-reference")
    assert (left["partition"], left["index"]) == (None, 1)
    assert "fused TANH" in left["reason"]


def test_an_op_that_the_host_lacks_can_be_inspected_but_not_run(command, model):
    model.write_bytes(write_model(one_op("Mine", [tensor([3])], TensorSpec(), custom_options=b"")))
    assert "(Mine) stays with the host" in command("inspect", model)[1]
    status, _, err = command("demo", model)
    assert (status, "Mine" in err) == (2, True)


@pytest.mark.parametrize(("option", "words"), [("fast", "KEY=VALUE"), ("fast=1", "unknown option")])
def test_a_bad_option(command, model, option, words):
    status, _, err = command("inspect", model, "--option", option)
    assert (status, words in err) == (2, True)


@pytest.mark.parametrize("subcommand", ["demo", "inspect"])
@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("absent.tflite", None, "No such file"),
        ("empty.tflite", b"", "is empty"),
        ("photo.jpg", b"\xff\xd8\xff" * 9, "not a TFLite model"),
        ("model.onnx", b"\x08\x07\x12\x07pytorch", "an ONNX model"),
        ("lfs.tflite", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("cut.tflite", samples.lstm(2, 4)[:2000], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model(command, tmp_path, subcommand, name, content, words):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    status, _, err = command(subcommand, tmp_path / name)
    [line] = err.splitlines()
    assert (status, name in line, words in line) == (2, True, True)
