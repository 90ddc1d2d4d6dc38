"""A Session as its user sees it."""

import gc
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from nnapi_shim import Session
from nnapi_shim.session import formats
from nnapi_shim.toolkit import editing
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from tests.support.model_files import from_onnx_text
from tests.support.packages import (
    chain_files,
    difference_and_product,
    elementwise,
    identity,
    write_folder,
)

X = np.float32([[1, 2, 3, 4]])


def only(outputs):
    [value] = outputs.values()
    return value.tolist()


def test_inputs_in_order_or_by_name():
    session = Session(difference_and_product())
    for inputs in ([3 * X, X], {"input1": X.tolist(), "input0": 3 * X.astype(np.float64)}):
        outputs = session.run(inputs)
        assert list(outputs) == ["output0", "output1"]
        assert [y.tolist() for y in outputs.values()] == [[[2, 4, 6, 8]], [[3, 12, 27, 48]]]


def test_another_librarys_tensor_is_one_array():
    class Tensor:
        def __array__(self, dtype=None, copy=None):
            return X

    assert only(Session(elementwise("NEG")).run(Tensor())) == [[-1, -2, -3, -4]]


def test_a_call_in_the_manner_of_onnx_runtime_is_explained():
    with pytest.raises(ValueError, match="takes the inputs first"):
        Session(elementwise("NEG")).run(None, {"input0": X})


def test_a_file_is_known_by_its_content(tmp_path):
    (tmp_path / "model.onnx").write_bytes(elementwise(("MUL", 2)))
    assert only(Session(str(tmp_path / "model.onnx")).run(X)) == [[2, 4, 6, 8]]


def test_results_outlast_the_next_run():
    session = Session(elementwise("NEG"))
    first, _ = session.run([X]), session.run([2 * X])
    assert only(first) == [[-1, -2, -3, -4]]


def test_signatures_are_listed():
    content = identity((1, 4), "int8", signature=(-1, 4), scale=0.5, zero_point=3)
    [(name, signature)] = Session(content).signatures.items()
    [x] = signature.inputs
    assert (name, x.name, x.shape, x.dtype) == ("main", "tensor0", (None, 4), np.int8)
    assert (x.scales, x.zero_points) == ((0.5,), (3,))


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ([X], "1 inputs are given for input0, input1"),
        ({"input0": X}, "input 'input1' is not given"),
        ({"input0": X, "b": X}, "no input 'b'; they are input0, input1"),
        ([X, X[0]], r"'input1' has the shape \(1, 4\), not \(4,\)"),
        ([X, [["a"]]], "takes float32"),
        ([X, X[:, :3]], r"the model: cannot run SUB \(node 0\): (?!SUB)"),
    ],
)
def test_bad_inputs_change_nothing(inputs, words, capfd):
    session = Session(difference_and_product())
    with pytest.raises(ValueError, match=words):
        session.run(inputs)
    assert session.run([X, X])["output1"].tolist() == [[1, 4, 9, 16]]
    assert capfd.readouterr() == ("", "")


def test_integers_must_fit():
    session = Session(identity((1,), "int8", scale=0.5))
    with pytest.raises(ValueError, match="do not fit"):
        session.run([[128]])
    with pytest.raises(ValueError, match="takes its stored int8, not floats"):
        session.run([[1.0]])


def test_a_number_is_no_model():
    with pytest.raises(TypeError):
        Session(2**50)


def test_an_onnx_input_keeps_the_sizes_that_it_declares():
    header = '<ir_version: 8, opset_import: ["" : 13]>'
    session = Session(from_onnx_text(header + "f (float[n, 4] x) => (float[n, 4] y) {y = Neg(x)}"))
    assert only(session.run(X)) == [[-1, -2, -3, -4]]
    with pytest.raises(ValueError, match=r"'x' has the shape \(None, 4\), not \(4, 1\)"):
        session.run(X.T)


@pytest.fixture
def table_file(tmp_path):
    graph = GraphWriter()
    operands = [
        constant(np.arange(1 << 14, dtype=np.float32)),
        graph.input(TensorSpec((), "int32")),
    ]
    file = tmp_path / "table.tflite"
    file.write_bytes(write_model(graph.returning(graph.add("GATHER", operands, TensorSpec(())))))
    return file


def test_a_small_file_may_be_written_over(table_file):
    session = Session(table_file)
    table_file.write_bytes(b"")
    assert only(session.run([9000])) == 9000


@pytest.mark.parametrize("share", [0, 1])
def test_a_mapped_file_that_is_written_over_stops_the_session(table_file, monkeypatch, share):
    monkeypatch.setattr(formats, "_MIN_MAPPED_BYTES", 0)
    os.utime(table_file, (0, 0))
    session = Session(table_file)
    table_file.write_bytes(bytes(share * table_file.stat().st_size))
    with pytest.raises(ValueError, match=r"table\.tflite has been written to"):
        session.run([9000])


def test_a_mapped_file_may_be_replaced_and_is_closed(table_file, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "_MIN_MAPPED_BYTES", 0)
    session = Session(table_file)
    (tmp_path / "other").touch()
    (tmp_path / "other").replace(table_file)
    assert only(session.run([9000])) == 9000
    del session
    gc.collect()
    assert not [fd for fd in Path("/proc/self/fd").iterdir() if tmp_path in fd.resolve().parents]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"device": "npu"}, "device: .*npu"),
        ({"threads": 0}, "threads"),
        ({"library": "/nowhere.so"}, "library: "),
        ({"pairs": {"x": "tensor1"}}, "no input 'x'"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(ValueError, match=words):
        Session(elementwise("NEG"), **options)


def test_every_missing_operator_is_named_once():
    graph = GraphWriter()
    x = graph.input(TensorSpec((4,)))
    for name in ("RANDOM_UNIFORM", "NEG", "MULTINOMIAL", "RANDOM_UNIFORM"):
        x = graph.add(name, [x], TensorSpec((4,)))
    other = GraphWriter()
    y = other.add("Mine\n", [other.input(TensorSpec((4,)))], TensorSpec((4,)), custom_options=b"")
    with pytest.raises(ValueError, match="cannot run") as caught:
        Session(write_model(graph.returning(x), other.returning(y), signatures={"b": 1}))
    counts = map(str(caught.value).count, ["RANDOM_UNIFORM", "MULTINOMIAL", "Mine\\n", "NEG", "\n"])
    assert list(counts) == [1, 1, 1, 0, 0]


def test_threads_share_a_session_and_its_compilation():
    session = Session(elementwise(("MUL", 2), "NEG", signature=(-1, 4)))

    def is_right(rows):
        x = np.arange(4 * rows, dtype=np.float32).reshape(rows, 4)
        return only(session.run(x)) == (-2 * x).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, [3, 0, 1, 70] * 20))
    assert len(session._runner.compiled) == 1


def test_a_forked_child_can_use_it():
    session = Session(elementwise("NEG"))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(session._runner.lock.acquire).result()
    if (child := os.fork()) == 0:
        os._exit(only(session.run(X[:, :2])) != [[-1, -2]])
    assert os.waitpid(child, 0)[1] == 0


def test_a_result_whose_size_depends_on_data():
    graph = GraphWriter()
    x = graph.input(TensorSpec((3000,), "bool"))
    found = graph.add("WHERE", [x], TensorSpec((), "int64"))
    session = Session(write_model(graph.returning(found)))
    for count in (2, 2500, 0):
        assert only(session.run(np.arange(3000) < count)) == [[i] for i in range(count)]


def test_scalars_constants_and_inputs_as_outputs():
    graph = GraphWriter()
    x = graph.input(TensorSpec(()))
    y = graph.add("NEG", [x], TensorSpec(()))
    outputs = Session(write_model(graph.returning(y, x, constant([7]), y))).run([2.0])
    assert [value.tolist() for value in outputs.values()] == [-2, 2, [7], -2]


def test_weights_after_the_flatbuffer(monkeypatch):
    monkeypatch.setattr(editing, "_MAX_INLINE_BYTES", 0)
    content = elementwise(("MUL", [1, 2, 3, 4]))
    assert only(Session(content).run(X)) == [[1, 4, 9, 16]]
    with pytest.raises(ValueError, match="cut short or damaged: tensor 1 of subgraph 0 ends at"):
        Session(content[:-1])


def test_a_package_of_two_models(tmp_path):
    assert only(Session(write_folder(tmp_path, chain_files())).run(X)) == [[3, 5, 7, 9]]


def test_the_reference_device_and_a_cache(tmp_path):
    content = elementwise(("MUL", 2))
    for options in ({"device": "nnapi-reference"}, *[{"cache_dir": tmp_path / "cache"}] * 2):
        assert only(Session(content, **options).run(X)) == [[2, 4, 6, 8]]
    assert any((tmp_path / "cache").iterdir())
