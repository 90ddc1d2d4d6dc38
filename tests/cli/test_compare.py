"""`compare`, and `golden`, whose files it reads."""

import io

import h5py
import numpy as np
import pytest
from rich.console import Console

from nnapi_shim.cli import _console, compare
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from tests.support.commands import assert_refused
from tests.support.libraries import wrapped_library
from tests.support.packages import chain_files, difference_and_product, elementwise, write_folder


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """Its TANH is a LOGISTIC."""
    fault = "if (type == ANEURALNETWORKS_TANH) type = ANEURALNETWORKS_LOGISTIC;"
    return wrapped_library(tmp_path_factory.mktemp("faulty"), Model_addOperation=fault)


@pytest.fixture
def package(command, tmp_path):
    folder = write_folder(tmp_path / "my package", chain_files())
    assert command("golden", folder, "-o", folder / "metadata/tc")[0] == 0
    return folder


def rewrite(path, change):
    with h5py.File(path, "r+") as file:
        value = change(file.pop("value/0")[()])
        file.pop("name")
        if value is not None:
            file["value/0"] = value


def test_agreement(report, save):
    document = report("compare", save("two.tflite", difference_and_product()))
    assert (document["agrees"], document["runs"], document["first_difference"]) == (True, 32, None)
    assert [v["output"] for v in document["verdicts"][::2]] == ["difference", "product"]


@pytest.mark.parametrize("budget", ["_MAX_SECONDS", "_MAX_BYTES"])
def test_a_costly_model_gets_fewer_runs_unless_they_are_asked_for(
    report, save, faulty, monkeypatch, budget
):
    monkeypatch.setattr(compare, budget, 0)
    model = save("m.tflite", elementwise("TANH"))
    assert report("compare", model, "--library", faulty, status=1)["runs"] == 1
    assert report("compare", model, "--runs", 5)["runs"] == 5


def test_dynamic_range_is_held_to_its_float_model_but_goldens_are_not(report, command, tmp_path):
    graph, rng = GraphWriter(), np.random.default_rng(0)
    weights = constant(rng.integers(-127, 128, (8, 64)), "int8", scale=np.full(8, 0.01))
    inputs = [graph.input(TensorSpec((1, 64))), weights, None]
    y = graph.add("FULLY_CONNECTED", inputs, TensorSpec((1, 8)), asymmetric_quantize_inputs=True)
    files = chain_files(models=["m.tflite"], model_types=["tflite"])
    write_folder(tmp_path, files | {"m.tflite": write_model(graph.returning(y))})
    document = report("compare", tmp_path)
    assert (document["against"], document["runs"] > 32) == ("float model", True)
    command("golden", tmp_path, "-o", tmp_path / "metadata/tc")
    assert report("compare", tmp_path)["against"] == "golden files"


def test_progress_shows_on_a_terminal(command, save, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    terminal = Console(file=io.StringIO(), force_terminal=True)
    monkeypatch.setattr(_console, "err", terminal)
    assert command("compare", save("m.tflite", elementwise("TANH")))[0] == 0
    assert all(text in terminal.file.getvalue() for text in ("Compiling", "Comparing", "50%"))


def test_a_log_gets_lines_of_progress_unless_it_is_for_a_program(
    command, report, save, monkeypatch
):
    monkeypatch.setattr(_console, "_LOG_SECONDS", 0)
    model = save("m.tflite", elementwise("TANH"))
    assert "Comparing: 50%" in command("compare", model)[2].splitlines()
    assert report("compare", model)["agrees"]


def test_each_file_of_a_model_with_one_input_is_a_run(report, save, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((1, 4)))
    model = save("m.tflite", elementwise("ABS"))
    assert report("compare", model, "--input", *[tmp_path / "x.npy"] * 3)["runs"] == 3


@pytest.mark.parametrize("position", range(5))
def test_the_first_node_that_differs(report, save, faulty, position):
    ops = [("ADD", 0.25)] * position + ["TANH"] + [("MUL", 2)] * (4 - position)
    model = save("m.tflite", elementwise(*ops))
    first = report("compare", model, "--library", faulty, "--runs", 2, status=1)["first_difference"]
    assert (first["index"], first["op"], first["output"] != "") == (position, "TANH", True)


def test_a_difference_in_a_branch_is_not_hidden_by_its_neighbour(report, save, faulty):
    graph = GraphWriter()
    x = graph.input(TensorSpec((4,)))
    branches = [graph.add(op, [x], TensorSpec((4,))) for op in ("TANH", "ABS", "RELU")]
    model = save("m.tflite", write_model(graph.returning(*branches)))
    assert report("compare", model, "--library", faulty, status=1)["first_difference"]["index"] == 0


def test_a_node_is_named_as_in_its_own_model(command, tmp_path, faulty):
    write_folder(tmp_path, chain_files() | {"plus one.tflite": elementwise("ABS", "TANH", "ABS")})
    command("golden", tmp_path, "-o", tmp_path / "metadata/tc")
    status, out, _ = command("compare", tmp_path, "--library", faulty)
    assert (status, "first at node 1 (TANH) of plus one.tflite" in out) == (1, True)


def test_goldens_have_ones_layout(command, save, tmp_path):
    graph = GraphWriter()
    x = graph.input(TensorSpec((2, 3)))
    types = ["bool", "int32", "int64", "uint8", "int8", *["float32"] * 6]
    graph.returning(*(graph.add("CAST", [x], TensorSpec((2, 3), dtype)) for dtype in types))
    np.save(tmp_path / "x.npy", given := np.arange(6).reshape(2, 3))
    folder = tmp_path / "metadata/tc"
    command("golden", save("m.tflite", write_model(graph)), "-i", tmp_path / "x.npy", "-o", folder)
    with h5py.File(folder / "input.h5") as inputs, h5py.File(folder / "expected.h5") as file:
        assert (inputs["value/0"].dtype, dict(inputs["name"].attrs)) == (">f4", {"0": "tensor0"})
        assert ([*file], len(file["name"]), file["name"].attrs["10"]) == (
            ["name", "value"],
            0,
            "tensor11",
        )
        stored = [file[f"value/{n}"].dtype.str for n in range(6)]
        assert stored == ["|u1", "<i4", "<i8", "|u1", "|i1", ">f4"]
        assert file["value/10"][()].tolist() == given.tolist()

    alone = chain_files(models=["mes modèles/m.tflite"], model_types=["tflite"])
    assert command("compare", write_folder(tmp_path, alone))[0] == 0


def test_a_package_is_held_to_its_goldens(report, package):
    with h5py.File(package / "metadata/tc/input.h5") as file:
        expected = 2 * file["value/0"][()] + 1
    rewrite(package / "metadata/tc/expected.h5", lambda _: np.float32(expected + 5e-4))
    assert report("compare", package)["against"] == "golden files"
    assert report("compare", package, "--runs", 2)["against"] == "reference kernels"


@pytest.mark.parametrize("change", [lambda y: y + np.float32(0.002), np.ravel])
def test_wrong_goldens_do_not_widen_their_own_limit(command, package, change):
    rewrite(package / "metadata/tc/expected.h5", change)
    status, out, _ = command("compare", package)
    assert (status, "the delegate agrees with TFLite's own kernels" in out) == (1, True)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("expected.h5", np.int32, "expected.h5: it holds int32 for the output"),
        ("expected.h5", lambda _: None, "expected.h5: it holds no arrays"),
        ("input.h5", np.transpose, "input.h5: float32 [4, 1] does not fit"),
    ],
)
def test_goldens_of_another_model(command, package, name, change, words):
    rewrite(package / "metadata/tc" / name, change)
    assert_refused(command("compare", package), words)


def test_half_of_the_goldens(command, package):
    (package / "metadata/tc/input.h5").unlink()
    assert_refused(command("compare", package), "but no metadata/tc/input.h5")


def test_a_folder_that_cannot_be_made(command, package):
    assert_refused(command("golden", package, "-o", package / "double.tflite"), "double.tflite")
