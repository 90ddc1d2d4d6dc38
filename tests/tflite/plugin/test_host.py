"""What we read of the host: op versions, options, and the subgraphs of a model."""

import gc
import shutil
import sys
import weakref
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

import nnapi_shim
from nnapi_shim._enums import Release
from nnapi_shim._ffi import ffi
from nnapi_shim.tflite.mapping.builtins import TABLE
from nnapi_shim.tflite.model import codes
from nnapi_shim.tflite.model.graph import Call
from nnapi_shim.tflite.plugin import host, layouts, params
from nnapi_shim.tflite.report import collect_reports, watch_claims
from nnapi_shim.toolkit import writer
from nnapi_shim.toolkit.editing import pack
from nnapi_shim.toolkit.interpreters import offer, open_delegated, run
from nnapi_shim.toolkit.writer import TensorSpec
from tests.support.hosts import ROOT, output_of
from tests.support.tflite import (
    COMPOSITE,
    HOSTS,
    GraphWriter,
    can_load,
    check_model,
    constant,
    keep_on_host,
    one_op,
    preview,
    tensor,
    weights,
    write_model,
)

ROW = (1, 4)
LITERT = tuple(map(int, metadata.version("ai-edge-litert").split(".")[:2]))
needs_litert_2_4 = pytest.mark.skipif(LITERT < (2, 4), reason="needs LiteRT 2.4")


def with_version(version, graph):
    model = schema.ModelT.InitFromPackedBuf(write_model(graph))
    model.operatorCodes[0].version = version
    return pack(model)


def reasons(content):
    return [node.reason for node in preview(content, {})[0].nodes]


def dense(**options):
    inputs = [tensor(ROW), weights((2, 4), "int8", scale=0.25), None]
    return one_op("FULLY_CONNECTED", inputs, TensorSpec((1, 2)), **options)


def sliced(**options):
    inputs = [tensor((10,)), *(constant([n]) for n in (2, 5, 1))]
    return one_op("STRIDED_SLICE", inputs, TensorSpec((3,)), **options)


@pytest.mark.skipif(LITERT != (2, 4), reason="the versions are those of LiteRT 2.4")
def test_the_newest_versions_are_the_hosts():
    def loads(name, version):
        model = schema.ModelT.InitFromPackedBuf(write_model(GraphWriter()))
        model.operatorCodes = [writer._operator_code(name, is_custom=False)]
        model.operatorCodes[0].version = version
        return can_load(litert, pack(model))

    for name in (name for name, entry in TABLE.items() if not entry.is_custom):
        newest = codes.max_version(name)
        assert (loads(name, newest), loads(name, newest + 1)) == (True, False), name


@pytest.mark.parametrize(
    "graph",
    [dense(), one_op("DEQUANTIZE", [weights(ROW, "int8", scale=0.5)], TensorSpec(ROW))],
    ids=["computed", "unpacked once"],
)
def test_a_newer_version_stays_with_the_host(monkeypatch, graph):
    monkeypatch.setitem(codes._MAX_VERSIONS, graph.operators[0].name, 2)
    assert reasons(with_version(2, graph)) == [None]
    _interpreter, [claim] = offer(with_version(3, graph), 1, {})
    assert list(claim.reasons.values()) == ["it has version 3; the newest that we know is 2"]
    assert not claim.nodes[0].outputs[0].is_constant


@needs_litert_2_4
@pytest.mark.parametrize("version", [1, 15])
def test_a_quant_spec_stays_with_the_host_whatever_the_version(version):
    spec = list(flexbuffers.Dumps({"spec": "unheard_of"}))
    content = with_version(version, dense(quant_spec=spec))
    assert reasons(content) == ["it has a quant_spec that we do not know"]
    with pytest.raises(RuntimeError, match="unheard_of"):
        open_delegated(content)
    assert reasons(with_version(version, dense())) == [None]


@needs_litert_2_4
def test_a_quant_spec_is_seen_in_a_host_that_is_in_no_python_package(tmp_path):
    library = shutil.copy(Path(litert.__file__).with_name("libpywrap_litert_common.so"), tmp_path)
    script = f"""if True:
        import ctypes
        ctypes.CDLL({library!r})
        from {__name__} import *
        print(*reasons(with_version(1, dense(quant_spec=list(flexbuffers.Dumps({{}}))))))
        assert "ai_edge_litert/libpywrap" not in open("/proc/self/maps").read()
    """
    said = output_of(sys.executable, "-Wignore", "-c", script, PYTHONPATH=str(ROOT))
    assert said == "it has a quant_spec that we do not know\n"


@pytest.mark.skipif("tflite-runtime" not in HOSTS, reason="needs tflite-runtime")
def test_a_host_is_not_taken_for_another_in_the_same_process():
    claims = []
    with watch_claims(claims.append):
        _interpreter = HOSTS["tflite-runtime"].Interpreter(
            model_content=write_model(dense()), experimental_delegates=[nnapi_shim.load_delegate()]
        )
    assert claims[0].subgraph.model.release == Release.TFLITE_2_14
    assert not claims[0].reasons


def test_a_struct_is_read_no_further_than_the_host_has_it():
    stored = ffi.new("char[]", bytes(12) + b"\x7f" * 20)
    assert params.read_params("FULLY_CONNECTED", 9, stored, Release.TFLITE_2_14).quant_spec == b""


def test_an_option_counts_whatever_the_version():
    graph = sliced(offset=True)
    graph.outputs[0].shape = (5,)
    check_model(graph, expected=lambda x: [x[2:7]])


def test_a_host_older_than_2_14_keeps_what_would_read_a_newer_option(monkeypatch):
    monkeypatch.setattr(host, "_release", lambda _: Release.TFLITE_2_7)
    reason = "a host older than TFLite 2.14 may lack its option offset"
    assert reasons(write_model(sliced())) == [reason]
    assert reasons(with_version(8, sliced())) == reasons(write_model(dense())) == [None]


@needs_litert_2_4
def test_options_have_the_schemas_names():
    tables = writer._OPTIONS_TABLES
    for name in layouts._LAYOUT_OF:
        fields = dict.fromkeys(layouts.field_types(name))
        writer._record(tables[name.replace("_", "")], **fields)  # Raises for any other name.


def test_zero_points_that_the_host_keeps_only_once():
    table = weights((3, 4), "int8", scale=[0.5, 0.25, 2], zero_point=3)
    content, claims = write_model(one_op("DEQUANTIZE", [table], TensorSpec((3, 4)))), []
    with watch_claims(claims.append):
        _interpreter = litert.Interpreter(
            model_content=content,
            experimental_delegates=[nnapi_shim.load_delegate()],
            experimental_compress_quantization_zero_points=True,
        )
    assert claims[0].nodes[0].inputs[0].zero_points == (3, 3, 3)


def add():
    """It cannot take any row but one of 4."""
    return one_op("ADD", [tensor(ROW), weights(ROW)], TensorSpec(ROW))


def tanh():
    return one_op("TANH", [tensor(ROW)], TensorSpec(ROW))


def branching(then, otherwise):
    inputs = [tensor(ROW), tensor([1], "bool")]
    graph = GraphWriter(inputs)
    indices = {"then_subgraph_index": then, "else_subgraph_index": otherwise}
    return graph.returning(graph.add("IF", inputs[::-1], TensorSpec(ROW), **indices))


def composite(callee):
    options = {"decomposition_subgraph_index": callee, "composite_attributes": list(b"abc")}
    return one_op(COMPOSITE, [tensor(ROW)], TensorSpec(ROW), name="test.add", **options)


def partly_declined():
    graph = add()
    return graph.returning(keep_on_host(graph, graph.outputs[0], TensorSpec(ROW)))


WIDE = np.ones((1, 5), np.float32)


def widen(interpreter):
    interpreter.resize_tensor_input(0, WIDE.shape)
    interpreter.allocate_tensors()


@pytest.mark.parametrize("name", HOSTS)
def test_one_models_branches_do_not_defer_anothers_errors(name):
    arguments = {"experimental_delegates": [nnapi_shim.load_delegate()]}
    first, second = (
        HOSTS[name].Interpreter(model_content=write_model(*graphs), **arguments)
        for graphs in ([branching(1, 2), add(), tanh()], [add()])
    )
    widen(first)
    with pytest.raises(RuntimeError, match=r"node 0 \(ADD\)"):
        widen(second)


@pytest.mark.parametrize("name", HOSTS)
def test_a_signature_is_no_branch_wherever_it_lies(name):
    graphs = tanh(), add(), branching(1, 3), tanh(), add()
    content = write_model(*graphs, signatures={"branching": 2, "add": 4})
    interpreter, _ = open_delegated(content, host=HOSTS[name])
    runner = interpreter.get_signature_runner("branching")
    assert runner(input0=WIDE, input1=np.array([False]))["output0"].size

    interpreter._interpreter.ResizeInputTensor(0, np.int32(WIDE.shape), False, 4)
    with pytest.raises(RuntimeError, match=r"node 0 \(ADD\)"):
        interpreter._interpreter.AllocateTensors(4)


def test_a_composites_body_is_conditional_only_in_a_branch():
    interpreter, _ = open_delegated(write_model(composite(1), partly_declined()))
    with pytest.raises(RuntimeError, match=r"node 0 \(ADD\)"):
        widen(interpreter)

    interpreter, _ = open_delegated(
        write_model(branching(1, 2), composite(3), tanh(), partly_declined())
    )
    assert run(interpreter, [WIDE, np.array([False])])[0].size


def test_a_node_reaches_the_subgraphs_that_it_calls():
    seen = []

    def look(claim):
        called = [callee for node in claim.nodes for callee in node.callees]
        seen.append((claim.subgraph, [(c.index, c.nodes[0].name) for c in called]))

    content = write_model(branching(1, 2), composite(3), tanh(), partly_declined())
    with watch_claims(look):
        _interpreter = litert.Interpreter(
            model_content=content, experimental_delegates=[nnapi_shim.load_delegate()]
        )
    subgraphs, called = zip(*seen, strict=True)
    assert list(called) == [
        [(1, "STABLEHLO_COMPOSITE"), (2, "TANH")],
        [(3, "ADD")],
        [],
        [],
    ]
    options = subgraphs[1].nodes[0].params
    assert (options.name, options.composite_attributes) == ("test.add", b"abc")
    assert subgraphs[3].model.calls_to == {
        1: {Call(0, "IF")},
        2: {Call(0, "IF")},
        3: {Call(1, "STABLEHLO_COMPOSITE")},
    }


@pytest.mark.parametrize("name", HOSTS)
def test_a_model_goes_with_its_interpreter(name):
    gc.collect()
    others, delegate = list(host._models.values()), nnapi_shim.load_delegate()
    content = write_model(branching(1, 2), add(), tanh())
    interpreter = HOSTS[name].Interpreter(model_content=content, experimental_delegates=[delegate])
    (own,) = [weakref.ref(model) for model in host._models.values() if model not in others]
    del interpreter
    gc.collect()
    assert own() is None


def test_it_says_once_that_xnnpack_went_first(capfd):
    content, delegate = write_model(branching(1, 2), add(), add()), nnapi_shim.load_delegate()
    for is_first in (False, True):
        with collect_reports() as reports:
            litert.Interpreter(
                model_content=content,
                experimental_delegates=[delegate],
                experimental_default_delegate_latest_features=is_first,
            ).allocate_tensors()
        assert any(report.partitions for report in reports) != is_first
        assert capfd.readouterr().err.count("XNNPACK was applied first") == is_first


@pytest.mark.filterwarnings("ignore:.*preserve_all_tensors")
def test_litert_can_preserve_the_tensors_between_our_nodes():
    graph = tanh()
    [inner] = graph.outputs
    graph.returning(graph.add("NEG", [inner], TensorSpec(ROW)))
    with collect_reports() as reports:
        interpreter = litert.Interpreter(
            model_content=write_model(graph),
            experimental_delegates=[nnapi_shim.load_delegate()],
            experimental_preserve_all_tensors=True,
        )
    interpreter.allocate_tensors()
    x = np.float32([[-1, 0, 0.5, 2]])
    run(interpreter, [x])
    assert [len(nodes) for nodes in reports[0].partitions] == [1, 1]
    np.testing.assert_allclose(interpreter.get_tensor(graph.tensors.index(inner)), np.tanh(x), 1e-5)
