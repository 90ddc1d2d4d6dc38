import json

import pytest

from tests.support.commands import assert_refused, run_command
from tests.support.tflite import GraphWriter, TensorSpec, keep_on_host, write_model

QUICK = ("--rounds", 2, "--seconds", 0)


@pytest.fixture
def model(tmp_path):
    graph = GraphWriter()
    x = graph.add("RELU", [graph.input(TensorSpec((4,)))], TensorSpec((4,)))
    path = tmp_path / "[red]two nodes.tflite"
    path.write_bytes(write_model(graph.returning(keep_on_host(graph, x, TensorSpec((4,))))))
    return path


@pytest.mark.parametrize(
    "words", [("--threads", 1, 2, 3), ("--threads=1", 2, "--threads", 3), ("--threads", 1, 2, 3, 1)]
)
def test_thread_counts_may_follow_each_other_or_repeat_the_option(capfd, model, words):
    status, out, _ = run_command(capfd, "bench", *words, model, "--json", "--starts", 0, *QUICK)
    assert status == 0
    assert [result["threads"] for result in json.loads(out)["results"]] == [1, 2, 3]


def test_each_side_is_also_measured_in_a_process_of_its_own(capfd, model):
    _, out, _ = run_command(capfd, "bench", model, "--json", "--starts", 1, *QUICK)
    [result] = json.loads(out)["results"]
    assert (result["model"], result["nodes_left"]) == (str(model), 1)
    assert result["quartiles"][0] <= result["speedup"] <= result["quartiles"][1]
    for side in (result["ours"], result["theirs"]):
        assert side["seconds"] > 0 and side["first_result_seconds"] > 0
        assert side["peak_bytes"] > 1 << 20


def test_those_processes_import_nothing_from_the_working_directory(capfd, model, monkeypatch):
    (model.parent / "nnapi_shim.py").write_text("raise ImportError('this clone is not built')")
    monkeypatch.chdir(model.parent)
    status, _, err = run_command(capfd, "bench", model.name, "--starts", 1, *QUICK)
    assert status == 0, err


def test_the_table_has_a_line_for_each_model_and_their_mean(capfd, model):
    twin = model.with_name("twin.tflite")
    twin.write_bytes(model.read_bytes())
    _, out, _ = run_command(capfd, "bench", model, twin, "--starts", 0, *QUICK)
    names = [line.split("  ")[0] for line in out.splitlines()[2:]]
    assert names == ["[red]two nodes (nodes left: 1)", "twin (nodes left: 1)", "geometric mean"]


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (("--threads", 1, 0), "--threads"),
        (("--threads", "many"), "--threads"),
        (("--rounds", 1), "--rounds"),
        (("--seconds", "nan"), "--seconds"),
        (("/no/such.tflite",), "/no/such.tflite"),
        ((__file__,), "not a TFLite, circle or ONNX model"),
    ],
)
def test_bad_input_is_refused_before_any_race(capfd, model, words, named):
    assert_refused(run_command(capfd, "bench", model, *words), named)
