import json
from importlib.util import find_spec

import numpy as np
import pytest

from benchmarks import decoding, openvino, race, start, training
from benchmarks.report import publish
from nnapi_shim.toolkit import samples
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from tests.support.llm import language_model

QUICK = ["--rounds", "2", "--seconds", "0"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "llm.tflite").write_bytes(language_model())
    (tmp_path / "cnn.tflite").write_bytes(samples.mobilenet_v2(size=32))
    monkeypatch.setattr(race, "MODERN", tmp_path)
    return tmp_path


def rows(capsys):
    lines = capsys.readouterr().out.splitlines()
    return [line.strip("| ").split(" | ") for line in lines if line.startswith("| `")]


def test_the_modern_set_is_raced_and_published_by_signature(folder, capsys):
    with pytest.raises(SystemExit, match="0"):
        race.main(["--modern", *QUICK, "--starts", "0", "--json"])
    document = json.loads(capsys.readouterr().out)
    raced = [(result["signature"], result["nodes_left"]) for result in document["results"]]
    assert raced == [(None, 0), ("prefill_8", 0), ("decode", 0)]
    publish("modern", document, folder / "page.md")
    page = (folder / "page.md").read_text()
    assert all(f"| `{name}` |" in page for name in ("cnn", "llm:prefill_8", "llm:decode"))


@pytest.mark.parametrize("host", [[], ["--session"]])
def test_decoding_is_raced_with_the_cache_half_full(host, folder, capsys, monkeypatch):
    monkeypatch.setattr(decoding, "BEYOND_CACHES", 1 << 20)
    decoding.main([str(folder / "llm.tflite"), "--threads", "1", "2", *host, *QUICK])
    assert [row[:4] for row in rows(capsys)] == [["`llm`", "16", n, "0"] for n in "12"]


@pytest.mark.slow
def test_starts_and_resizes_are_timed(folder, capsys, monkeypatch):
    monkeypatch.setattr(race, "benchmark_models", list)
    monkeypatch.setattr(start, "RESIZABLE", ["cnn"])
    start.main(["--only", "cnn", "--starts", "1"])
    [name, *figures], [_, resize] = rows(capsys)
    assert (name, len(figures)) == ("`cnn`", 5) and min(map(float, [*figures, resize])) > 0


def test_a_token_reads_each_weight_once_and_no_table():
    graph, weights = GraphWriter(), constant(np.zeros((4, 4), np.float32))
    table = constant(np.zeros((99, 4), np.float32))
    x = graph.add("GATHER", [table, graph.input(TensorSpec((1,), "int32"))], TensorSpec((1, 4)))
    for _ in range(2):
        x = graph.add("FULLY_CONNECTED", [x, weights, None], TensorSpec((1, 4)))
    assert decoding.weight_bytes(write_model(graph.returning(x))) == 64


@pytest.mark.skipif(not find_spec("openvino"), reason="needs openvino")
def test_openvino_is_a_peer(folder, capsys):
    openvino.main(["--modern", "--only", "cnn", *QUICK])
    [[name, threads, _, speedup, _]] = rows(capsys)
    assert (name, threads) == ("`cnn`", "1") and float(speedup.removesuffix("x")) > 0


@pytest.mark.slow
def test_the_engines_of_the_training_race_make_the_same_updates(capsys, monkeypatch):
    monkeypatch.setattr(training, "TASKS", {"cnn": training.Task(training.cnn, (4, 8, 8, 1))})
    training.main(QUICK)
    [[name, threads, times, _, _, losses]] = rows(capsys)
    ours, *theirs = map(float, losses.split(" / "))
    assert (name, threads, len(theirs)) == ("`cnn`", "1", bool(find_spec("torch")))
    assert min(map(float, times.split(" / "))) > 0 and theirs == pytest.approx(
        [ours] * len(theirs), abs=2e-4
    )
