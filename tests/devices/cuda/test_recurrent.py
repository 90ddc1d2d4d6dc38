"""Recurrent layers: in one block, across a cluster, and step by step."""

import pytest

from tests.support import cuda, recurrent
from tests.support.graphs import GraphBuilder

LSTM, RNN = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN"
EVERYTHING = "peephole projection bias norm"


def layer(
    op,
    features="",
    arithmetic="float",
    *,
    steps=3,
    batch=2,
    depth=7,
    units,
    major=True,
    **arguments,
):
    g, sizes = GraphBuilder(), {"steps": steps, "batch": batch, "depth": depth, "units": units}
    operands = recurrent.one_direction(features, arithmetic=arithmetic, time_major=major, **sizes)
    if arithmetic == "integer":
        op, arguments = "QUANTIZED_LSTM", arguments | recurrent.quantized_scales(features)
    clips = {"cell_clip": 0.9, "projection_clip": 0.4}
    extended = arithmetic != "float"
    outputs = recurrent.add_layer(
        g, op, operands, extended=extended, time_major=major, **clips, **arguments
    )
    return g, *outputs.values()


@pytest.mark.parametrize(
    ("op", "features", "arithmetic", "sizes"),
    [
        (LSTM, "", "float", {"batch": 1, "units": 256}),
        (LSTM, "cifg peephole", "float", {"batch": 31, "units": 107, "major": False, "steps": 2}),
        (LSTM, "peephole", "integer", {"units": 128}),
        (LSTM, "cifg", "integer", {"units": 20, "major": False}),
        (LSTM, "", "dynamic", {"units": 33, "steps": 1, "asymmetric": True}),
        (RNN, "rnn", "float", {"batch": 130, "units": 3, "fed": ["recurrent_to_hidden"]}),
    ],
)
def test_all_steps_are_one_launch(op, features, arithmetic, sizes):
    graph = layer(op, features, arithmetic, **sizes)
    assert cuda.launches(*graph)[-1] == "walk"
    cuda.check(*graph)


@pytest.mark.parametrize("arithmetic", ["float", "integer"])
def test_norms_and_projection(arithmetic):
    cuda.check(*layer(LSTM, EVERYTHING, arithmetic, batch=5, units=150, major=False))


def test_rows_deeper_than_the_weights_that_are_fetched_early():
    cuda.check(*layer(LSTM, "", "integer", depth=600, units=5, batch=1))


@pytest.mark.parametrize("gpu", [cuda.GPUS[75], cuda.GPUS[90]._replace(multiprocessors=6)])
def test_a_large_layer_goes_step_by_step_without_clusters(monkeypatch, gpu):
    monkeypatch.setitem(cuda.GPUS, gpu.capability, gpu)
    graph = layer(LSTM, units=256, steps=2)
    assert cuda.launches(*graph, capability=gpu.capability)[-3:] == ["gates", "gates", "map"]


@pytest.mark.parametrize("arithmetic", ["float", "integer"])
def test_a_step_with_a_projection_is_two_launches(arithmetic):
    graph = layer(LSTM, "peephole projection", arithmetic, batch=3, units=37)
    assert cuda.launches(*graph)[1:] == ["gates"] * 6 + ["map"]
    cuda.check(*graph)


def test_any_layer_may_be_chosen_to_go_step_by_step():
    graph, stepped = layer(RNN, "rnn", "dynamic", steps=1, units=40), {"walk": "steps"}
    assert "walk" not in cuda.launches(*graph, algorithms=stepped)
    cuda.check(*graph, algorithms=stepped)


@pytest.mark.parametrize("walk", ["resident", "steps"])
def test_both_directions(walk):
    g, sizes = GraphBuilder(), {"steps": 3, "batch": 2, "depth": 5, "units": 9}
    operands = recurrent.two_directions("rnn", aux="cross", **sizes)
    outputs = recurrent.add_layer(g, "BIDIRECTIONAL_SEQUENCE_RNN", operands, time_major=True)
    cuda.check(g, *outputs.values(), algorithms={"walk": walk})


def test_16bit_lstm_is_exact():
    g, operands = GraphBuilder(), recurrent.basic_layer(batch=2, depth=7, units=19)
    cuda.check(g, *recurrent.add_layer(g, "QUANTIZED_16BIT_LSTM", operands).values())


@pytest.mark.parametrize(("arithmetic", "keeps_oldest"), [("float", False), ("integer", True)])
def test_svdf(arithmetic, keeps_oldest):
    g, sizes = GraphBuilder(), {"batch": 2, "depth": 11, "units": 17, "rank": 2, "memory": 9}
    operands = recurrent.svdf(arithmetic=arithmetic, **sizes)
    settings = {"activation": 4 * (arithmetic == "float"), "keeps_oldest": keeps_oldest}
    cuda.check(
        g, *recurrent.add_layer(g, "SVDF", operands, extended=True, rank=2, **settings).values()
    )
