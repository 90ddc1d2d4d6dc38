"""Opening nnpackages: what they compute, and why they are refused."""

import stat
import unicodedata
import zipfile

import numpy as np
import pytest

from nnapi_shim._frontend import ModelError
from nnapi_shim.session.nnpackage.manifest import MANIFEST, ManifestError, Port, parse_manifest
from nnapi_shim.toolkit.interpreters import open_delegated, run
from nnapi_shim.toolkit.sources import open_for_delegate
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from tests.support.packages import (
    chain_files,
    difference_and_product,
    elementwise,
    identity,
    write_folder,
)
from tests.support.shared import shared

X = np.float32([[1, 2, 3, 4]])


def answers(path, *inputs, runs=1):
    interpreter, _ = open_delegated(open_for_delegate(path).content)
    results = [run(interpreter, inputs or [X]) for _ in range(runs)]
    return [output.ravel().tolist() for output in results[-1]]


def refusal(path):
    with pytest.raises(ModelError) as caught:
        open_for_delegate(path)
    assert str(path) in str(caught.value)
    return str(caught.value)


def write_zip(path, files, links=None):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
        for name, target in (links or {}).items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = stat.S_IFLNK << 16
            archive.writestr(entry, target)
    return path


def edges(*pairs):
    return [{"from": source, "to": targets} for source, *targets in pairs]


def test_models_run_in_the_order_of_their_wiring(tmp_path):
    wiring = {"pkg_inputs": ["1:0:0"], "pkg_outputs": ["0:0:0"]}
    write_folder(tmp_path, chain_files(**wiring, model_connect=edges(("1:0:0", "0:0:0"))))
    assert answers(tmp_path) == [[4, 6, 8, 10]]
    assert open_for_delegate(tmp_path).locate(1) == ("double.tflite", 0)


def test_an_output_may_feed_several_inputs_and_the_caller(tmp_path):
    files = chain_files(
        models=["double.tflite", "two.tflite", "two.tflite"],
        model_types=["tflite"] * 3,
        pkg_inputs=["1:0:0", "0:0:0"],
        pkg_outputs=["2:0:0", "0:0:0", "1:0:1"],
        model_connect=edges(("0:0:0", "1:0:1", "2:0:0"), ("1:0:0", "2:0:1")),
    )
    write_folder(tmp_path, files | {"two.tflite": difference_and_product()})
    assert answers(tmp_path, X * 0 + 10, X) == [[-6, -2, 2, 6], [2, 4, 6, 8], [20, 40, 60, 80]]


def accumulator(start):
    """Adds each input to a variable, which another subgraph sets to `start`."""

    def handle(graph):
        return graph.add("VAR_HANDLE", [], TensorSpec((), "resource"), shared_name="sum")

    main, setup = GraphWriter(), GraphWriter()
    setup.add("ASSIGN_VARIABLE", [handle(setup), constant(X * 0 + start)], [])
    main.add("CALL_ONCE", [], [], init_subgraph_index=1)
    variable, x = handle(main), main.input(TensorSpec(X.shape))
    before = main.add("READ_VARIABLE", [variable], TensorSpec(X.shape))
    total = main.add("ADD", [before, x], TensorSpec(X.shape))
    main.add("ASSIGN_VARIABLE", [variable, total], [])
    return write_model(main.returning(total), setup)


def test_each_model_keeps_its_own_subgraphs_and_variables(tmp_path):
    models = {"double.tflite": accumulator(10), "plus one.tflite": accumulator(100)}
    write_folder(tmp_path, chain_files() | models)
    assert answers(tmp_path, runs=2) == [(120 + 3 * X[0]).tolist()]


def test_an_open_size_takes_any(tmp_path):
    write_folder(tmp_path, chain_files() | {"plus one.tflite": identity((1, 1), signature=(1, -1))})
    assert answers(tmp_path) == [[2, 4, 6, 8]]


@pytest.mark.parametrize(
    "changes",
    [
        {"models": ["double.tflite"], "model_types": ["tflite"]},
        {"pkg_inputs": [], "pkg_outputs": [], "model_connect": [], "configs": [""]},
    ],
)
def test_alone_or_without_wiring_the_first_model_is_the_package(tmp_path, changes):
    assert answers(write_folder(tmp_path, chain_files(**changes))) == [[2, 4, 6, 8]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_from_windows(tmp_path, encoding):
    files = chain_files()
    files[MANIFEST] = (files[MANIFEST].decode() + "\n\n").replace("\n", "\r\n").encode(encoding)
    assert answers(write_folder(tmp_path, files)) == [[3, 5, 7, 9]]


@pytest.mark.parametrize("top", ["", "./", "mon modèle/", "a/b/", "pkg\\"])
def test_a_zip_as_people_make_it(tmp_path, top):
    separator = "\\" if "\\" in top else "/"
    files = {top + name.replace("/", separator): data for name, data in chain_files().items()}
    litter = {f"__MACOSX/{name}": b"\0\5\x16\7" for name in files} | {".DS_Store": b""}
    assert answers(write_zip(tmp_path / "p.nnpkg", litter | files)) == [[3, 5, 7, 9]]


def test_accents_as_macos_stores_them(tmp_path):
    files = chain_files(models=["é.tflite", "plus one.tflite"])
    decomposed = unicodedata.normalize("NFD", "é.tflite")
    folder = write_folder(tmp_path / "p", files | {decomposed: files["double.tflite"]})
    archive = write_zip(tmp_path / "p.zip", files | {"###.tflite": files["double.tflite"]})
    archive.write_bytes(archive.read_bytes().replace(b"###.tflite", decomposed.encode()))
    assert answers(folder) == answers(archive) == [[3, 5, 7, 9]]


def test_half_a_character_names_no_file():
    with pytest.raises(ManifestError, match="at least one file"):
        parse_manifest(rb'{"models": ["\ud800"]}')


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"models": []}, "at least one file"),
        ({"models": "double.tflite"}, '"models" must be a list of strings'),
        ({"models": ["double.tflite", "gone"]}, "has no file gone"),
        ({"models": ["double.tflite", "../x"]}, "../x leaves the package"),
        ({"models": ["double.tflite", "/x"]}, "/x leaves the package"),
        ({"model_types": ["tflite", "tvn"]}, 'plus one.tflite is a "tvn" model'),
        ({"model_types": ["tflite"]}, '2 entries, but "model-types" 1'),
        ({"pkg_inputs": ["0:0"]}, "not of the form"),
        ({"pkg_inputs": ["0:0:-1"]}, "not of the form"),
        ({"pkg_inputs": ["0:1:0"]}, "only subgraph 0"),
        ({"pkg_inputs": ["0:0:1"]}, "there is no input 1 of double.tflite"),
        ({"pkg_inputs": []}, "feeds input 0 of double.tflite"),
        ({"pkg_inputs": ["0:0:0", "1:0:0"]}, 'input 0 of plus one.tflite ("1:0:0") is fed twice'),
        ({"pkg_outputs": ["2:0:0"]}, "names model 2, but the models are 0 to 1"),
        ({"pkg_outputs": ["1:0:3"]}, "there is no output 3 of plus one.tflite"),
        ({"pkg_outputs": []}, 'needs "pkg-outputs"'),
        ({"model_connect": [{"to": ["1:0:0"]}]}, 'null in "from"'),
        ({"model_connect": edges(("0:0:7", "1:0:0"))}, "there is no output 7"),
        ({"model_connect": edges(("1:0:0", "1:0:0"))}, "cycle: plus one.tflite -> plus one"),
        ({"model_connect": edges(("0:0:0", "1:0:0"), ("1:0:0", "0:0:0"))}, "has a cycle"),
    ],
)
def test_a_wrong_manifest(tmp_path, changes, words):
    assert words in refusal(write_folder(tmp_path, chain_files(**changes)))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        (MANIFEST, b"", "not valid JSON"),
        (MANIFEST, b"[]", "not a JSON object"),
        (MANIFEST, b'{"models": ["a"], "models": ["b"]}', '"models" is given twice'),
        ("double.tflite", b"\x1c\0\0\0CIR0", "double.tflite is a circle or ONNX"),
        ("double.tflite", elementwise("ABS", shape=(1, 5)), "float32 [1, 5], but feeds"),
        ("double.tflite", elementwise("NEG", dtype="int32"), "int32 [1, 4], but feeds"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file(tmp_path, name, content, words):
    assert words in refusal(write_folder(tmp_path, chain_files() | {name: content}))


def test_connected_tensors_must_be_quantised_alike(tmp_path):
    models = {
        name: elementwise("RELU", dtype="int8", scale=scale)
        for name, scale in (("double.tflite", 0.5), ("plus one.tflite", 0.25))
    }
    assert "(scale 0.25, zero point 0)" in refusal(write_folder(tmp_path, chain_files() | models))


def test_a_link_may_not_leave_the_package(tmp_path):
    files = chain_files()
    files["real/model"] = files.pop("double.tflite")
    write_folder(tmp_path, {"outside": files["real/model"]})
    for number, target in enumerate(["real/model", "../outside"]):
        folder = write_folder(tmp_path / str(number), files)
        (folder / "double.tflite").symlink_to(target)
        for path in (folder, write_zip(tmp_path / "p.zip", files, {"double.tflite": target})):
            if number:
                assert "double.tflite, through a link, leaves the package" in refusal(path)
            else:
                assert answers(path) == [[3, 5, 7, 9]]


def test_a_bad_zip(tmp_path):
    path = tmp_path / "p.zip"
    whole = write_zip(path, chain_files()).read_bytes()
    for damaged in (whole[:200], whole[:60] + bytes(20) + whole[80:]):
        path.write_bytes(damaged)
        assert "cut short or damaged" in refusal(path)
    assert "not an nnpackage" in refusal(write_zip(path, {"notes.txt": b""}))
    twins = {f"{top}/{name}": data for top in "ab" for name, data in chain_files().items()}
    assert "several packages: a/, b/" in refusal(write_zip(path, twins))


def test_the_manifests_of_ones_examples():
    def parse(name):
        return parse_manifest(shared(f"nnpackages/{name}/{MANIFEST}").read_bytes())

    assert parse("two_tflites").wiring.edges == [(Port(0, 0), Port(1, 0))]
    assert parse("if_dynamic").models == ["if_dynamic.tflite"]
    with pytest.raises(ManifestError, match=r"not valid JSON.* line 3"):
        parse("add_invalid_manifest")
