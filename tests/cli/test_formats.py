"""The commands on circle and ONNX models, which a Session runs."""

import json
from importlib.util import find_spec

import numpy as np
import pytest

from nnapi_shim.cli import profile
from nnapi_shim.toolkit.runners.hostless import SessionSource
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant
from tests.support.circle import write_circle
from tests.support.commands import assert_refused
from tests.support.libraries import wrapped_library
from tests.support.model_files import MAKERS, expected, from_onnx_text
from tests.support.packages import chain_files, identity, write_folder
from tests.support.shared import shared

OPERATOR = {"circle": "RMS_NORM", "onnx": "Sqrt"}


@pytest.fixture(params=MAKERS)
def format(request):
    return request.param


@pytest.fixture
def model(format, save):
    return save("model.bin", MAKERS[format]())


@pytest.fixture
def package(format, tmp_path):
    files = chain_files(models=["first", "plus one.tflite"], model_types=[format, "tflite"])
    second = identity((1, 1, 4), signature=(1, -1, 4))
    return write_folder(
        tmp_path / "p", files | {"first": MAKERS[format](), "plus one.tflite": second}
    )


def test_run(report, model, tmp_path):
    np.save(tmp_path / "in.npy", [6, 0, 2])
    document = report("run", model, "-i", tmp_path / "in.npy", "-o", tmp_path / "out.npy")
    assert (document["nodes_left"], document["devices"]) == (0, ["shim-cpu"])
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected([[6, 0, 2]]), rtol=1e-5)


def test_random_tokens_span_their_table(report, package):
    [fed] = report("run", package, "--device", "nnapi-reference")["inputs"]
    assert (fed["shape"], fed["changes"][-1]) == ([1, 256], "integers from 0 to 6")


def test_compare_with_the_reference(report, model):
    document = report("compare", model, "--runs", 2)
    assert (document["against"], document["agrees"]) == ("nnapi-reference", True)


def test_a_package_is_held_to_its_golden_files(report, package, tmp_path):
    goldens = package / "metadata/tc"
    assert report("golden", package, "-o", goldens)["kernels"] == "nnapi-reference"
    assert report("compare", package)["against"] == "golden files"
    report("golden", package, "-o", tmp_path, "--integers", "0..0")
    report("golden", package, "-o", goldens, "--integers", "6..6")
    (tmp_path / "input.h5").replace(goldens / "input.h5")
    assert not report("compare", package, status=1)["agrees"]


def test_the_golden_files_of_a_circle_package(report):
    assert report("compare", shared("circle/decoder_nnpackage"))["against"] == "golden files"


@pytest.mark.slow
def test_compare_finds_a_librarys_wrong_answer(report, tmp_path):
    library = wrapped_library(tmp_path, Execution_compute="return 0;")
    model = shared("circle/tico_mlp.circle")
    assert report("compare", model, "--library", library, status=1)["conclusion"] == "They differ."


def make_wrong(monkeypatch, error):
    start = SessionSource.start

    def start_wrong(*arguments):
        runner = start(*arguments)
        results = runner.results
        runner.results = lambda: [y * (1 + error) for y in results()]
        return runner

    monkeypatch.setattr(SessionSource, "start", start_wrong)


@pytest.mark.parametrize(("error", "status"), [(0, 0), (0.004, 0), (0.05, 1)])
def test_a_quantised_models_limit_is_what_its_roundings_do(
    report, save, monkeypatch, error, status
):
    text = """
        <ir_version: 8, opset_import: ["" : 13]>
        main (float[1, 64] x) => (float[1, 64] y) {
            steps = QuantizeLinear(x, scale, zero)
            y = DequantizeLinear(steps, scale, zero)
        }"""
    content = from_onnx_text(text, scale=np.array(1 / 128, np.float32), zero=np.array(0, np.int8))
    make_wrong(monkeypatch, error)
    document = report("compare", save("model.onnx", content), "--runs", 2, status=status)
    assert document["agrees"] == (status == 0)


@pytest.mark.parametrize(("error", "status"), [(0.002, 0), (0.01, 1)])
def test_a_float16_token_model_is_allowed_less_than_a_quantised_one(
    report, save, monkeypatch, error, status
):
    text = """
        <ir_version: 8, opset_import: ["" : 13]>
        main (int64[1, 8] tokens) => (float[1, 8, 16] y) {
            rows = Gather(table, tokens)
            y = Cast<to = 1>(rows)
        }"""
    table = np.random.default_rng(0).normal(size=(50, 16)).astype(np.float16)
    make_wrong(monkeypatch, error)
    model = save("model.onnx", from_onnx_text(text, table=table))
    assert report("compare", model, "--runs", 2, status=status)["agrees"] == (status == 0)


@pytest.mark.parametrize(("error", "status"), [(0, 0), (0.002, 0), (0.04, 1)])
def test_a_quantised_token_models_limit_is_what_its_roundings_do(
    report, save, monkeypatch, format, error, status
):
    rng = np.random.default_rng(0)
    table = np.rint(rng.normal(size=(50, 64)) * 32).astype(np.float32) / 32  # As in bfloat16.
    weights = rng.integers(-127, 128, (64, 64), np.int8)
    if format == "onnx":
        text = """
            <ir_version: 8, opset_import: ["" : 13, "com.microsoft" : 1]>
            main (int64[1, 8] tokens) => (float[1, 8, 64] y) {
                rows = Gather(table, tokens)
                y = com.microsoft.DynamicQuantizeMatMul(rows, weights, scale)
            }"""
        content = from_onnx_text(text, table=table, weights=weights, scale=np.float32(0.25))
    else:
        g = GraphWriter()
        tokens = g.input(TensorSpec((8,), "int32"))
        rows = g.add("GATHER", [constant(table), tokens], TensorSpec((8, 64)))
        operands = [rows, constant(weights, scale=0.25), None]
        content = write_circle(g.returning(g.add("FULLY_CONNECTED", operands, TensorSpec((8, 64)))))
    make_wrong(monkeypatch, error)
    model = save("model.bin", content)
    assert report("compare", model, "--runs", 2, status=status)["agrees"] == (status == 0)


def test_float16_may_round_otherwise_than_on_the_reference(report, save):
    text = """
        <ir_version: 8, opset_import: ["" : 13]>
        main (float[4, 64] x) => (float[4, 64] y) {
            half = Cast<to = 10>(x)
            product = MatMul(half, weights)
            bent = Tanh(product)
            again = MatMul(bent, weights)
            shares = Softmax(again)
            y = Cast<to = 1>(shares)
        }"""
    weights = np.random.default_rng(0).normal(0, 0.125, (64, 64)).astype(np.float16)
    assert report("compare", save("model.onnx", from_onnx_text(text, weights=weights)))["agrees"]


def test_float16_with_one_axis_and_no_constants_may_round_too(report, save):
    text = """
        <ir_version: 8, opset_import: ["" : 13]>
        main (float16[999] x) => (float16[999] y) { a = Tanh(x) b = Mul(a, x) y = Softmax(b) }"""
    assert report("compare", save("model.onnx", from_onnx_text(text)), "--runs", 2)["agrees"]


def test_inspect(report, format, model, tmp_path):
    document = report("inspect", model, "--dot", tmp_path / "graph.dot")
    [signature], [subgraph] = document["signatures"], document["subgraphs"]
    assert signature["inputs"][0]["shape"][1] == -1
    assert (OPERATOR[format], "shim-cpu") in [(n["op"], n["device"]) for n in subgraph["nodes"]]
    assert "Norm" in (tmp_path / "graph.dot").read_text()


def test_profile(report, format, model, monkeypatch):
    monkeypatch.setattr(profile, "_SECONDS", 0)
    assert OPERATOR[format] in json.dumps(report("profile", model)["steps"])


@pytest.mark.parametrize(
    ("format", "starts"),
    [("circle", 0), ("onnx", 0), pytest.param("onnx", 1, marks=pytest.mark.slow)],
)
def test_bench(report, format, model, starts):
    [result] = report("bench", model, "--rounds", 2, "--seconds", 0, "--starts", starts)["results"]
    assert result["ours"]["seconds"] > 0 and bool(result["ours"]["peak_bytes"]) == bool(starts)
    if format == "onnx" and find_spec("onnxruntime"):
        assert result["peer"].startswith("ONNX Runtime") and result["speedup"] > 0
    else:
        assert (result["peer"], result["speedup"], result["theirs"]) == (None, None, None)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["demo"], "takes only TFLite"),
        (["run", "--option", "allow_fp16=true"], "option allow_fp16 is the delegate's"),
        (["run", "--signature", "other"], "no signature other; its signatures are main"),
        (["run", "--integers", "tokens=7..7"], "model.bin"),
    ],
)
def test_refusals(command, model, words, named):
    assert_refused(command(words[0], model, *words[1:]), named)


@pytest.mark.parametrize("name", ["run", "bench", "inspect"])
def test_a_file_that_is_cut_short(command, model, name):
    model.write_bytes(model.read_bytes()[:150])
    result = command(name, model)
    assert_refused(result, f"{model}: it is cut short or damaged")
    assert result[2].count(model.name) == 1
