"""`--signature`, and the commands on a language model."""

import json

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from nnapi_shim.toolkit import timing
from nnapi_shim.toolkit.editing import pack, unpack
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, write_model
from tests.support.commands import assert_refused
from tests.support.llm import WIDTH, language_model

QUICK = "--rounds", 2, "--seconds", 0, "--starts", 0


@pytest.fixture(autouse=True)
def short_races(monkeypatch):
    race = timing.race
    monkeypatch.setattr(timing, "race", lambda ours, theirs, *_: race(ours, theirs, 2, 0))


@pytest.fixture
def llm(save):
    return save("llm.tflite", language_model(layers=1))


@pytest.mark.parametrize(
    "name", ["run", "compare", "golden", "demo", "bench", "profile", "schedule"]
)
def test_each_command_says_which_ran(name, llm, command, report, tmp_path):
    needs = {"golden": ["-o", tmp_path], "bench": QUICK, "schedule": ["-o", tmp_path / "s.json"]}
    words = name, llm, *needs.get(name, ())
    document = report(*words, "--signature", "decode")
    assert document.get("results", [document])[0]["signature"] == "decode"
    status, out, _ = command(*words)
    assert (status, "prefill_8" in out) == (0, True)
    assert_refused(command(*words, "--signature", "encode"), "signatures are prefill_8, decode")


def test_inputs_and_outputs_go_by_the_signatures_names(llm, report, tmp_path):
    caches = np.random.default_rng(0).random((2, 1, 32, WIDTH), np.float32)
    inputs = {"kv_cache_v_0": caches[0], "input_pos": np.int32([5])}
    inputs |= {"tokens": np.int32([[9]]), "kv_cache_k_0": caches[1]}
    files = tmp_path / "in.npz", tmp_path / "out.npz"
    np.savez(files[0], **inputs)
    document = report("run", llm, "--signature", "decode", "-i", files[0], "-o", files[1])
    assert document["nodes_left"] == 0
    assert {each["name"] for each in document["inputs"]} == inputs.keys()
    expected = Interpreter(str(llm)).get_signature_runner("decode")(**inputs)
    with np.load(files[1]) as saved:
        assert {*saved} == {each["name"] for each in document["outputs"]} == expected.keys()
        for name, value in expected.items():
            np.testing.assert_allclose(saved[name], value, atol=1e-5)


def test_without_the_option_a_report_keeps_the_tensors_names(llm, report):
    document = report("run", llm)
    assert (document["signature"], document["inputs"][0]["name"]) == ("prefill_8", "tensor0")


def test_reports_number_subgraphs_as_the_file_does(llm, report):
    assert {s["subgraph"] for s in report("profile", llm, "--signature", "decode")["steps"]} == {1}


def test_a_schedule_of_one_signature_fits_the_file(llm, report, tmp_path):
    file = tmp_path / "schedule.json"
    nodes = report("schedule", llm, "--signature", "decode", "-o", file)["nodes"]
    dense = [node["subgraph"] for node in nodes if node["op"] == "FULLY_CONNECTED"]
    assert sorted(dense) == [0, 0, 1, 1, 1]  # Only decode has logits.
    assert len(json.loads(file.read_text())["subgraphs"]) == 2
    assert report("run", llm, "--option", f"schedule={file}")["nodes_left"] == 0


def test_a_signature_may_call_the_first_subgraph(save, report):
    def function(name):
        graph = GraphWriter()
        return graph.returning(graph.add(name, [graph.input(TensorSpec((1,)))], TensorSpec((1,))))

    main = GraphWriter()
    inputs = main.input(TensorSpec((1,), "bool", key="flag")), main.input(TensorSpec((1,), key="x"))
    y = main.add("IF", inputs, TensorSpec((1,)), then_subgraph_index=0, else_subgraph_index=2)
    content = write_model(function("NEG"), main.returning(y), function("ABS"), signatures={"f": 1})
    words = "--signature", "f", "--integers", "flag=1..1", "--integers", "x=3..3"
    assert report("run", save("if.tflite", content), *words)["outputs"][0]["values"] == [-3]


def test_a_damaged_signature_is_no_signature(save, command):
    model = unpack(language_model(layers=1))
    model.signatureDefs[1].inputs[0].tensorIndex = 9999
    path = save("damaged.tflite", pack(model))
    assert_refused(command("run", path, "--signature", "decode"), "no signature decode")
    assert command("inspect", path)[0] == 0


def test_bench_races_every_signature(llm, report):
    results = report("bench", llm, *QUICK, "--signature", "*")["results"]
    assert [result["signature"] for result in results] == ["prefill_8", "decode"]


def test_inspect_lists_the_layers_caches_once(save, command, report):
    path = save("llm.tflite", language_model(layers=10))
    _, out, _ = command("inspect", path)
    _, summary, signatures, *rest = out.splitlines()
    assert summary.endswith("nodes, in 2 partitions on shim-cpu")
    assert signatures.endswith("prefill_8, decode") and len(rest) < 20
    assert "  input kv_cache_k_0 and 9 more: float32 [1, 32, 16]" in rest
    decode = report("inspect", path)["signatures"][1]
    assert (decode["name"], decode["subgraph"], len(decode["inputs"])) == ("decode", 1, 22)


def test_inspect_names_composites_and_lists_like_nodes_once(save, command, report):
    main, bodies = GraphWriter(), [GraphWriter() for _ in range(12)]
    x = main.input(TensorSpec((4,)))
    for body in bodies:
        body.returning(body.add("NEG", [body.input(TensorSpec((4,)))], TensorSpec((4,))))
        x = main.add("STABLEHLO_COMPOSITE", [x], TensorSpec((4,)))
        x = main.add("Mine", [x], TensorSpec((4,)), custom_options=b"")
    model = unpack(write_model(main.returning(x), *bodies))
    for number, op in enumerate(model.subgraphs[0].operators[::2], 1):
        op.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
        op.builtinOptions2 = schema.StableHLOCompositeOptionsT("test.negate", number, [0])
    path = save("composites.tflite", pack(model))
    _, out, _ = command("inspect", path)
    assert "composites 12 test.negate" in out and len(out.splitlines()) < 10
    assert "node 1 (Mine) and 11 more stay with the host" in out
    nodes = report("inspect", path)["subgraphs"][0]["nodes"]
    assert [node["composite"] for node in nodes] == ["test.negate", None] * 12
