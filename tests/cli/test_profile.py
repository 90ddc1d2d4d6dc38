import json

import pytest

from nnapi_shim.toolkit.samples import Network
from tests.support.commands import assert_refused, run_command
from tests.support.tflite import TensorSpec, keep_on_host, write_model


@pytest.fixture
def model(tmp_path):
    net = Network()
    x = net.dense(net.graph.input(TensorSpec((8, 32))), 16)
    x = net.add("SOFTMAX", [keep_on_host(net.graph, x, TensorSpec(x.shape))], x.shape, beta=1.0)
    path = tmp_path / "model.tflite"
    path.write_bytes(write_model(net.graph.returning(x)))
    return path


def test_the_table_names_each_steps_nodes_and_kernels(capfd, model):
    status, out, err = run_command(capfd, "profile", model)
    assert (status, err) == (0, "")
    assert [line.split()[-3:] for line in out.splitlines()[1:3]] == [
        ["0", "FULLY_CONNECTED", "gemm_f32"],
        ["2", "SOFTMAX", "softmax_f32"],
    ]
    assert "Nodes left with the host: 1." in out


def test_json_and_trace_tell_of_the_same_steps(capfd, model, tmp_path):
    _, out, _ = run_command(capfd, "profile", model, "--json", "--trace", tmp_path / "trace.json")
    steps = json.loads(out)["steps"]
    assert [step["nodes"] for step in steps] == [
        [{"index": 0, "op": "FULLY_CONNECTED"}],
        [{"index": 2, "op": "SOFTMAX"}],
    ]
    assert steps[1]["limit"] == "memory"
    assert all(step["seconds"] > 0 and step["share_of_limit"] > 0 for step in steps)

    _, invoke, first, second, *_ = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert (first["name"], second["name"]) == ("0 FULLY_CONNECTED", "2 SOFTMAX")
    assert invoke["ts"] <= first["ts"] < second["ts"] < invoke["ts"] + invoke["dur"]


@pytest.mark.parametrize(
    ("words", "named"),
    [(("--threads", 0), "--threads"), (("--trace", "/no/such/t.json"), "/no/such")],
)
def test_a_wrong_option_is_refused(capfd, model, words, named):
    assert_refused(run_command(capfd, "profile", model, *words), named)


def test_a_file_that_is_no_model_is_refused(capfd):
    assert_refused(run_command(capfd, "profile", __file__), "not a TFLite, circle or ONNX model")
