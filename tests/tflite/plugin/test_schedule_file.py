"""The schedule file, as the delegate's option and as the variable."""

import json

import numpy as np
import pytest

from nnapi_shim.tflite.plugin import description
from nnapi_shim.toolkit.interpreters import open_claimed, open_delegated, run, subgraph_digests
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from tests.support.caching import open_cached
from tests.support.shared import ROOT
from tests.support.tflite import HOSTS

# The schedule for `convolution()`.
STORED = (ROOT / "tests/released/package/metadata/schedule.json").read_text()


def convolution(weight=1.0, size=4):
    """Too small for Winograd's method to be the usual one."""
    graph, shape = GraphWriter(), (1, size, size, 1)
    x = graph.add("ABS", [graph.input(TensorSpec(shape))], TensorSpec(shape))
    operands = [x, constant(np.full((1, 3, 3, 1), weight, np.float32)), constant(np.float32([2]))]
    y = graph.add("CONV_2D", operands, TensorSpec(shape), padding="SAME", stride_w=1, stride_h=1)
    return write_model(graph.returning(y))


def method(content=None, **options):
    interpreter, [claim] = open_claimed(content or convolution(), 1, **options)
    (y,) = run(interpreter, [np.zeros(interpreter.get_input_details()[0]["shape"], np.float32)])
    np.testing.assert_allclose(y, 2)
    [decision] = description.describe(claim.partitions[0]).decisions
    return decision.chosen


@pytest.fixture
def saved(tmp_path):
    def save(text=STORED, name="mon plan é.json"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_stored_file_applies_however_it_was_saved(saved, encoding):
    assert method() == "direct"
    assert method(schedule=saved(STORED.replace("\n", "\r\n").encode(encoding))) == "winograd"


def test_it_suits_any_input_size_and_either_host(saved):
    assert method(convolution(size=5), schedule=saved()) == "winograd"
    for host in HOSTS.values():
        _, [report] = open_delegated(convolution(), host=host, schedule=saved())
        assert [node.device for node in report.nodes] == ["shim-cpu"] * 2


def test_what_a_later_release_may_add_is_passed_over(saved):
    later = STORED.replace('"algorithms": {}', '"note": 1, "algorithms": {"tiling": "fine"}')
    assert method(schedule=saved(later)) == "winograd"
    assert method(schedule=saved(STORED.replace("winograd", "fourier"))) == "direct"


@pytest.mark.parametrize("host", HOSTS)
def test_one_for_another_model_is_refused(saved, host):
    with pytest.raises((RuntimeError, ValueError), match=r"plan é\.json is for another model"):
        open_delegated(convolution(weight=0.5), host=HOSTS[host], schedule=saved())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (STORED[:200], "is cut short, damaged or not JSON: .* line 6"),
        (b"\xff\x00\xfe", "is cut short, damaged or not JSON"),
        ("[" * 100_000, "is cut short, damaged or not JSON"),
        (convolution(), "is a TFLite model"),
        ("[]", "is not a schedule"),
        (STORED.replace('"version": 1', '"version": 2'), "has version 2, which needs a later"),
        (STORED.replace('"version": 1', '"version": true'), 'needs "version" to be a whole'),
        (STORED.replace('"digest": "', '"digest": "0'), "digest of subgraph 0 is malformed"),
        (STORED.replace('"nodes"', '"node"'), 'subgraph 0 needs "nodes" to be a list'),
        (STORED.replace('"index": 1', '"index": 0'), "lists node 0 twice"),
        (STORED.replace('"index": 1', '"index": 7'), "the model has no node 7"),
        (STORED.replace('"winograd"', "3"), 'node 1 of subgraph 0 needs "convolution" to be text'),
        (STORED.replace("shim-cpu", "npu"), "puts node 0 on 'npu'"),
    ],
    ids=lambda value: f"{len(value)}",
)
def test_a_bad_file_is_refused_with_the_cause(saved, text, cause):
    with pytest.raises((RuntimeError, ValueError), match=f"option schedule: .*json.* {cause}"):
        method(schedule=saved(text))


def test_a_missing_file_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("NNAPI_SHIM_SCHEDULE", str(tmp_path / "none.json"))
    with pytest.raises(ValueError, match=r"NNAPI_SHIM_SCHEDULE: .*none\.json: No such file"):
        method()


def test_the_variable_reaches_each_model_that_it_has_a_file_for(saved, monkeypatch, capfd):
    second, third = convolution(weight=2.0), convolution(weight=3.0)
    document = json.loads(STORED)
    [document["subgraphs"][0]["digest"]] = subgraph_digests(second)
    monkeypatch.setenv("NNAPI_SHIM_SCHEDULE", f"{saved()}:{saved(json.dumps(document), 'b.json')}")
    assert (method(), method(second), method(schedule="")) == ("winograd", "winograd", "direct")
    assert capfd.readouterr().err == ""
    assert method(third) == "direct"
    assert "b.json are for other models, so this one runs unscheduled" in capfd.readouterr().err


def test_the_option_comes_before_the_variable(saved, monkeypatch):
    monkeypatch.setenv("NNAPI_SHIM_SCHEDULE", str(saved("damaged", "other.json")))
    assert method(schedule=saved()) == "winograd"


def test_another_device_takes_no_schedule(saved, monkeypatch):
    with pytest.raises(ValueError, match="is for shim-cpu and shim-cuda, not for nnapi-reference"):
        method(schedule=saved(), accelerator_name="nnapi-reference")
    monkeypatch.setenv("NNAPI_SHIM_SCHEDULE", str(saved()))
    _, [report] = open_delegated(convolution(), accelerator_name="nnapi-reference")
    assert report.nodes[1].device == "nnapi-reference"


def test_naming_the_cpu_keeps_a_schedule_off_the_gpu(saved):
    file = saved(STORED.replace("shim-cpu", "shim-cuda", 1))
    assert method(schedule=file, accelerator_name="shim-cpu") == "winograd"


def test_a_cached_plan_is_not_taken_for_a_scheduled_one(saved, tmp_path):
    x = [np.random.default_rng(0).uniform(-1, 1, (1, 4, 4, 1)).astype(np.float32)]

    def result(folder="", **options):
        return run(open_cached(convolution(), folder, **options), x)[0].tobytes()

    usual, scheduled = result(), result(schedule=saved())
    assert usual != scheduled
    for _ in range(2):
        assert result(tmp_path) == usual
        assert result(tmp_path, schedule=saved()) == scheduled
        assert result(tmp_path, schedule=saved(STORED.replace("winograd", "direct"))) == usual


@pytest.mark.parametrize("is_variable", [False, True])
def test_a_warm_start_keeps_the_schedule_that_it_found(saved, tmp_path, monkeypatch, is_variable):
    x = [np.random.default_rng(0).uniform(-1, 1, (1, 6, 6, 1)).astype(np.float32)]
    monkeypatch.chdir(tmp_path)
    file = saved()
    expected = run(open_cached(convolution(), "", schedule=file), x)[0].tobytes()
    monkeypatch.setenv("NNAPI_SHIM_SCHEDULE", file.name if is_variable else "")
    options = {} if is_variable else {"schedule": file.name}
    _, warm = (open_cached(convolution(), "cache", **options) for _ in range(2))
    file.unlink()
    monkeypatch.chdir("/")
    assert run(warm, x)[0].tobytes() == expected
