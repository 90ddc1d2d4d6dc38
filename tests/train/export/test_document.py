"""What training does not change comes through."""

import mmap

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from nnapi_shim import Session
from nnapi_shim.toolkit.data.tables import Fields, Scalar
from nnapi_shim.toolkit.editing import pack, unpack
from nnapi_shim.toolkit.files import replace_files
from nnapi_shim.toolkit.interpreters import Kernels, open_plain
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from nnapi_shim.train.export import Settings, trained, with_classifier
from nnapi_shim.train.export.settings import read_settings
from tests.support import circle
from tests.support.classifiers import classifier
from tests.support.shared import shared

ONES = np.ones((1, 4), np.float32)


def plain(value):
    if isinstance(value, list | np.ndarray):
        return [plain(each) for each in value]
    return {k: plain(v) for k, v in vars(value).items()} if hasattr(value, "Pack") else value


def two_sums():
    graph = GraphWriter()
    x = graph.input(TensorSpec((1, 4)))
    for _ in range(2):
        x = graph.add("ADD", [x, constant(ONES)], TensorSpec((1, 4)))
    return graph.returning(x)


def with_shared_buffers(*others):
    model = unpack(write_model(two_sums(), two_sums(), *others, signatures={"a": 0, "b": 1}))
    for graph in model.subgraphs[:2]:
        graph.tensors[1].buffer = graph.tensors[3].buffer = 1
    model.description = "mine"
    model.metadata = [schema.MetadataT(name="a vendor's", buffer=len(model.buffers))]
    model.buffers.append(schema.BufferT(data=np.arange(7, dtype=np.uint8)))
    return model


@pytest.mark.parametrize("data_follow", [False, True])
def test_only_the_trained_tensor_of_those_that_share_a_buffer_changes(data_follow):
    content = trained(pack(with_shared_buffers(), data_follow=data_follow), 1, {3: ONES * 5}, {})
    interpreter = open_plain(content, Kernels.DEFAULT)
    results = [interpreter.get_signature_runner(key)(input0=ONES)["output0"] for key in "ab"]
    np.testing.assert_array_equal(results, [ONES * 3, ONES * 7])
    root = schema.Model.GetRootAs(content)
    assert (root.Buffers(root.Subgraphs(1).Tensors(3).Buffer()).Offset() > 1) == data_follow
    assert root.Buffers(root.Metadata(0).Buffer()).DataLength() == 7


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_signatures_go_on_sharing_their_weights(dtype):
    def two_layers(batch):
        graph, zeros = GraphWriter(), np.zeros(4, np.float32)
        x = graph.input(TensorSpec((batch, 4)))
        for factor in (1, 2):
            w = constant(np.eye(4) * factor, dtype)
            w = w if dtype == "float32" else graph.add("DEQUANTIZE", [w], TensorSpec((4, 4)))
            x = graph.add("FULLY_CONNECTED", [x, w, constant(zeros)], TensorSpec((batch, 4)))
        return graph.returning(x)

    model = unpack(write_model(two_layers(1), two_layers(2), signatures={"a": 0, "b": 1}))
    first = {}
    for tensor in (t for graph in model.subgraphs for t in graph.tensors if t.buffer):
        tensor.buffer = first.setdefault(bytes(model.buffers[tensor.buffer].data), tensor.buffer)
    _, w, bias = model.subgraphs[0].operators[-1].inputs
    content = trained(pack(model), 0, {w: np.eye(4) * 3, bias: ONES[0] * 10}, {})
    interpreter = open_plain(content, Kernels.DEFAULT)
    for key, x in (("a", ONES), ("b", ONES.repeat(2, 0))):
        np.testing.assert_equal(interpreter.get_signature_runner(key)(input0=x)["output0"], 13)
    assert content.count((np.eye(4) * 3).astype(dtype).tobytes()) == 1


def test_all_else_is_kept():
    other = GraphWriter()
    other.add("Mine", [other.input(TensorSpec((2,)))], TensorSpec((2,)), custom_options=b"\1\2")
    old = pack(with_shared_buffers(other))
    before, after = (plain(unpack(each)) for each in (old, trained(old, 0, {1: ONES * 2}, {})))
    assert after["buffers"].pop()["data"] == list((ONES * 2).tobytes())
    after["subgraphs"][0]["tensors"][1]["buffer"] = 1
    assert after == before


def test_the_old_classifier_is_gone():
    old = classifier("float")
    model = unpack(old)
    stored = bytes(model.buffers[model.subgraphs[0].tensors[5].buffer].data)
    assert stored in old
    assert stored not in with_classifier(old, 0, 2)[0]


@pytest.mark.parametrize(("tag", "lost"), [(11, "table AddOptions"), (200, "options of ADD")])
def test_what_a_copy_would_lose_is_refused(tag, lost):
    model = with_shared_buffers()
    op = model.subgraphs[1].operators[0]
    op.builtinOptionsType, op.builtinOptions = tag, Fields({9: Scalar("Int8", 1)})
    with pytest.raises(ValueError, match=lost):
        trained(pack(model), 0, {}, {})


def test_circle_keeps_its_own_options_and_gets_settings():
    graph = GraphWriter()
    x = graph.input(TensorSpec((1, 4)))
    y = circle.add(graph, "RMS_NORM", [x, constant(ONES[0])], TensorSpec((1, 4)), option=3.0)
    old = circle.write_circle(graph.returning(y))
    settings = Settings("adam", "cross_entropy", "sum", 0.003, 0.8, 0.99, 1e-7, True, 4, 16, (0,))
    content = trained(old, 0, {1: ONES[0] * 6}, {}, training=settings)
    assert (content[4:8], read_settings(old), read_settings(content)) == (b"CIR0", None, settings)
    np.testing.assert_allclose(*Session(content).run(ONES).values(), 3, rtol=1e-6)

    binary = settings._replace(loss="binary_cross_entropy")  # Which the format cannot name.
    for source in (old, content):
        assert read_settings(trained(source, 0, {}, {}, training=binary)) is None


def test_the_settings_that_one_wrote():
    content = shared("circle/onert_trained_plus.circle").read_bytes()
    expected = Settings(
        "adam", "cross_entropy", "mean", 0.01, batch_size=8, trainable_ops=(0, 1, 2)
    )
    assert read_settings(content) == expected


def test_circle_files_from_samsungs_tools_give_the_same_answers():
    for file in sorted(shared("circle").glob("*_*.circle"), key=lambda f: f.stat().st_size)[:9]:
        inputs = [v for k, v in np.load(file.with_suffix(".npz")).items() if "input" in k]
        old = file.read_bytes()
        np.testing.assert_equal(*(Session(c).run(inputs) for c in (old, trained(old, 0, {}, {}))))


def test_a_mapped_file_can_be_replaced(tmp_path):
    (path := tmp_path / "m.tflite").write_bytes(b"old" * 9999)
    path.chmod(0o600)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        replace_files({path: b"new"})
        assert (mapped[-3:], path.read_bytes()) == (b"old", b"new")
    assert ([*tmp_path.iterdir()], path.stat().st_mode & 0o777) == ([path], 0o600)
