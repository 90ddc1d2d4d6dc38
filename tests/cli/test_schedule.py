import json
import shutil
import zipfile

import pytest

from nnapi_shim.toolkit.scheduling import trials
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, write_model
from tests.support.commands import assert_refused
from tests.support.packages import chain_files, elementwise, write_folder
from tests.support.tflite import keep_on_host

IN_PACKAGE = "metadata/schedule.json"


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    monkeypatch.setattr(trials, "_BLOCK_SECONDS", 0)
    monkeypatch.setattr(trials, "_RACE_ROUNDS", 2)
    monkeypatch.setenv("NNAPI_SHIM_DEVICE", "shim-cpu")


@pytest.fixture
def package(tmp_path):
    return write_folder(tmp_path / "chain", chain_files() | {"metadata/tc/notes": b"kept"})


def test_its_file_applies_to_that_model_alone(command, report, save, tmp_path):
    model, file = save("m.tflite", elementwise("ABS", "NEG", shape=(64, 512))), tmp_path / "s.json"
    document = report("schedule", model, "-o", file, "--threads", 2)
    assert [(node["op"], node["device"]) for node in document["nodes"]] == [
        ("ABS", "shim-cpu"),
        ("NEG", "shim-cpu"),
    ]
    assert (document["threads"], list(document["alone"])) == (2, ["shim-cpu"])
    assert json.loads(file.read_text())["measured"]["pick"] == document["pick"]
    assert command("run", model, "--option", f"schedule={file}")[0] == 0
    other = save("other.tflite", elementwise("ABS"))
    assert_refused(command("run", other, "--option", f"schedule={file}"), "is for another model")


def test_text_says_what_was_picked(command, save, tmp_path):
    status, out, _ = command("schedule", save("m.tflite", elementwise("ABS")), "-o", tmp_path / "s")
    assert status == 0
    assert "1 node on shim-cpu" in out


def test_a_package_is_copied_with_its_schedule(report, package, tmp_path):
    copy = tmp_path / "copy"
    for _ in range(2):
        report("schedule", package, "-o", copy)
    originals = [path.relative_to(package) for path in package.rglob("*") if path.is_file()]
    assert all((copy / name).read_bytes() == (package / name).read_bytes() for name in originals)
    assert not (package / IN_PACKAGE).exists()
    [subgraph] = json.loads((copy / IN_PACKAGE).read_text())["subgraphs"]
    assert [node["op"] for node in subgraph["nodes"]] == ["MUL", "ADD"]
    # Stored copies hold this, so the models must go on being joined in the same way.
    assert subgraph["digest"] == "f24a285fafd738c2a6af49090b8aa3bb71e37ad0a6a267ff6939c0bc3f3357fe"


def test_running_the_copy_applies_its_schedule(command, report, package, tmp_path):
    copy = tmp_path / "copy"
    report("schedule", package, "-o", copy)
    assert command("run", copy)[0] == 0
    (copy / "double.tflite").write_bytes(elementwise(("MUL", 3)))
    assert_refused(command("run", copy), "is for another model")
    assert command("run", copy, "--option", "schedule=")[0] == 0
    report("schedule", copy, "-o", tmp_path / "renewed")
    assert command("run", tmp_path / "renewed")[0] == 0


def test_a_model_that_stays_with_the_host_has_an_empty_schedule(report, save, tmp_path):
    graph = GraphWriter()
    y = keep_on_host(graph, graph.input(TensorSpec((4,))), TensorSpec((4,)))
    model = save("m.tflite", write_model(graph.returning(y)))
    assert report("schedule", model, "-o", tmp_path / "s.json")["nodes"] == []


def test_a_zip_is_copied_as_a_zip(report, package, tmp_path):
    archive = shutil.make_archive(tmp_path / "chain", "zip", tmp_path, "chain")
    report("schedule", archive, "-o", tmp_path / "copy.zip")
    with zipfile.ZipFile(tmp_path / "copy.zip") as copy:
        assert set(copy.namelist()) == {*chain_files(), "metadata/tc/notes", IN_PACKAGE}


def test_a_zip_from_powershell_is_copied_as_a_folder(report, tmp_path):
    with zipfile.ZipFile(tmp_path / "p.zip", "w") as archive:
        for name, content in ({"metadata/": b""} | chain_files()).items():
            archive.writestr(name.replace("/", "\\"), content)
    report("schedule", tmp_path / "p.zip", "-o", tmp_path / "copy")
    assert (tmp_path / "copy/metadata/MANIFEST").read_bytes() == chain_files()["metadata/MANIFEST"]


def test_no_file_of_the_users_is_written_over(command, save, package, tmp_path):
    model = save("m.tflite", elementwise("ABS"))
    assert_refused(command("schedule", model, "-o", model), "this command reads it")
    assert_refused(command("schedule", model, "-o", tmp_path / "no" / "s"), "there is no folder")
    assert_refused(command("schedule", package, "-o", package), "must lie outside")
    assert_refused(command("schedule", package, "-o", model), "it is a file")
    assert_refused(command("schedule", package, "-o", model.parent), "it holds other files")


def test_only_our_own_devices_are_scheduled(command, save, tmp_path):
    words = "schedule", save("m.tflite", elementwise("ABS")), "-o", tmp_path / "s"
    assert_refused(command(*words, "--device", "nnapi-reference"), "not for nnapi-reference")
    assert_refused(command(*words, "--option", "schedule=s"), "takes none")
