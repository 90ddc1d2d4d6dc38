"""The subcommands that take a model: what they share, and demo and inspect."""

import json
import shutil
from functools import partial

import pytest

from nnapi_shim.tflite.plugin.schedule_file import IN_PACKAGE, format_schedule
from nnapi_shim.toolkit import samples, timing
from nnapi_shim.toolkit.writer import TensorSpec, constant, write_model
from tests.support.commands import assert_refused
from tests.support.packages import chain_files, write_folder
from tests.support.tflite import GraphWriter, keep_on_host, one_op, tensor

MODEL_COMMANDS = ["demo", "inspect", "run", "compare", "golden", "bench", "profile"]


@pytest.fixture(autouse=True)
def short_races(monkeypatch):
    race = timing.race
    monkeypatch.setattr(timing, "race", lambda ours, theirs, *_: race(ours, theirs, 2, 0))


@pytest.fixture(params=MODEL_COMMANDS)
def subcommand(request, command, tmp_path):
    """Each command that takes a model, with what it needs besides to be done quickly."""
    needs = {"golden": ["-o", tmp_path], "bench": ["--rounds", 2, "--seconds", 0, "--starts", 0]}
    return partial(command, request.param, *needs.get(request.param, ()))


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
    assert "1 of 2 nodes on shim-cpu; `nnapi-shim inspect`" in out


def test_demo_as_json(report, model):
    [result] = report("demo", model)["results"]
    assert (result["model"], result["nodes_left"], result["agrees"]) == (str(model), 1, True)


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


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["--option", "fast"], "KEY=VALUE"),
        (["--option", "fast=1"], "unknown option"),
        (["--device", "npu"], "'npu'"),
        (["--library", "/no/such.so"], "/no/such.so"),
        (["--threads", 1, "--option", "num_threads=2"], "contradicts"),
    ],
)
def test_a_bad_option(subcommand, model, words, named):
    assert_refused(subcommand(model, *words), named)


def test_a_package_on_a_named_device(subcommand, tmp_path):
    words = ["--device", "nnapi-reference", "--threads", 1, "--option", "allow_fp16=no"]
    status, _, err = subcommand(write_folder(tmp_path / "p", chain_files()), *words)
    assert (status, err) == (0, "")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("absent.tflite", None, "No such file"),
        ("empty.tflite", b"", "is empty"),
        ("photo.jpg", b"\xff\xd8\xff" * 9, "not a TFLite, circle or ONNX model"),
        ("page.tflite", b"\n\n<!DOCTYPE html>", "a web page"),
        ("lfs.tflite", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("cut.tflite", samples.lstm(2, 4)[:2000], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model(tmp_path, subcommand, name, content, words):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    status, _, err = subcommand(tmp_path / name)
    [line] = err.splitlines()
    assert (status, name in line, words in line) == (2, True, True)


def test_inspect_says_which_nodes_are_each_models(report, tmp_path):
    parts = report("inspect", write_folder(tmp_path, chain_files()))["parts"]
    assert [[*part.values()] for part in parts] == [
        ["double.tflite", 0, 1],
        ["plus one.tflite", 1, 1],
    ]


@pytest.mark.parametrize("is_zipped", [False, True])
def test_a_packages_schedule_applies_unless_an_option_says_otherwise(command, tmp_path, is_zipped):
    package = write_folder(
        tmp_path / "p", chain_files() | {IN_PACKAGE: format_schedule({}, {}, "")}
    )
    package = shutil.make_archive(package, "zip", package) if is_zipped else package
    refusal = command("run", package)
    assert_refused(refusal, "schedule.json is for another model\n")
    assert refusal[2].count("nnapi-shim: ") == 1
    assert command("run", package, "--option", "schedule=")[0] == 0
    assert command("run", package, "--device", "nnapi-reference")[0] == 0


def test_a_damaged_schedule_is_named_by_its_place_in_the_zip(command, tmp_path):
    package = write_folder(tmp_path / "p", chain_files() | {IN_PACKAGE: b"{"})
    refusal = command("run", shutil.make_archive(package, "zip", package))
    assert_refused(refusal, "p.zip")
    assert "metadata/schedule.json is cut short" in refusal[2]
