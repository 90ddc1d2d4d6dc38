import numpy as np
import pytest

from nnapi_shim.graph import Element, Graph, ModelError, Node, Origin, Tensor, TensorType
from nnapi_shim.graph.printer import format_graph
from nnapi_shim.graph.rewrite import fuse_pairs, remove_dead_nodes
from nnapi_shim.graph.verify import sort_nodes, verify

A, B, C, D = (Tensor(TensorType(Element.FLOAT32, (2,)), name=name) for name in "abcd")


def node(op, inputs, output):
    return Node(op, tuple(inputs), (output,), Origin.of(0, op))


def test_sorting_moves_only_what_it_must():
    late, free, early = node("late", [B], C), node("free", [A], D), node("early", [A, A], B)
    assert sort_nodes([late, free, early]) == (free, early, late)


def test_sorting_names_a_node_in_a_cycle():
    with pytest.raises(ModelError, match=r"second .* depends on a cycle"):
        sort_nodes([node("first", [A], D), node("second", [B], C), node("third", [C], B)])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("f", [C], B)], "f .* reads c, which has no value"),
        ([node("f", [A], B), node("g", [A], B)], "g .* writes b, which has a value already"),
        ([node("f", [A], C)], "no operation writes b"),
    ],
)
def test_verifier(nodes, message):
    with pytest.raises(ModelError, match=message):
        verify(Graph(tuple(nodes), (A,), (B,)))


def test_printer():
    graph = Graph((node("add", [A, Tensor.of(np.int32([1, 2]))], B),), (A,), (B,))
    assert format_graph(graph).splitlines() == [
        "graph(%0: float32[2])",
        "  %1: float32[2] = add(%0, [1, 2])",
        "  return %1",
    ]


def test_dead_nodes_go():
    kept = node("kept", [A], B)
    graph = Graph((kept, node("dead", [B], C), node("dead too", [C], D)), (A,), (B,))
    assert remove_dead_nodes(graph).nodes == (kept,)


def join(producer, consumer):
    return Node(producer.op + consumer.op, producer.inputs, consumer.outputs)


CHAIN = (node("f", [A], B), node("g", [B], C), node("h", [C], D))


def test_fusion_runs_along_a_chain():
    (fused,) = fuse_pairs(Graph(CHAIN, (A,), (D,)), join).nodes
    assert (fused.op, fused.inputs, fused.outputs) == ("fgh", (A,), (D,))
    assert [operation.name for operation in fused.origin] == ["f", "g", "h"]


def test_fusion_keeps_a_tensor_that_is_an_output():
    assert [n.op for n in fuse_pairs(Graph(CHAIN, (A,), (B, D)), join).nodes] == ["f", "gh"]


def test_a_fused_node_stops_growing(monkeypatch):
    monkeypatch.setattr("nnapi_shim.graph.rewrite.MAX_FUSED_OPERATIONS", 2)
    assert [n.op for n in fuse_pairs(Graph(CHAIN, (A,), (D,)), join).nodes] == ["fg", "h"]
