"""The recurrent kernels against the reference, with every feature of a layer."""

import numpy as np
import pytest

from nnapi_shim.devices import CpuDevice
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.steps import Repeat
from tests.support import recurrent
from tests.support.graphs import GraphBuilder

SEQUENCE_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
EVERYTHING = "peephole projection bias norm"

SIZES = pytest.mark.parametrize(
    "sizes",
    [
        {"steps": 1, "batch": 1, "depth": 1, "units": 1},
        {"steps": 3, "batch": 5, "depth": 7, "units": 64},
        {"steps": 6, "batch": 10, "depth": 33, "units": 65, "time_major": False},
    ],
    ids=lambda sizes: "x".join(map(str, sizes.values())),
)


def check(op, operands, atol=1e-5, **arguments):
    g = GraphBuilder()
    outputs = recurrent.add_layer(g, op, operands, **arguments)
    return dict(zip(outputs, g.check(*outputs.values(), atol=atol), strict=True))


def order(sizes):
    return {"time_major": sizes.get("time_major", True)}


@SIZES
@pytest.mark.parametrize("features", ["", "cifg peephole", "projection", EVERYTHING])
def test_lstm(features, sizes):
    operands = recurrent.one_direction(features, **sizes)
    check(SEQUENCE_LSTM, operands, cell_clip=0.9, projection_clip=0.4, **order(sizes))


@SIZES
@pytest.mark.parametrize("features", ["", "cifg peephole", "projection", EVERYTHING])
def test_integer_lstm_is_exact(features, sizes):
    operands = recurrent.one_direction(features, arithmetic="integer", **sizes)
    parameters = recurrent.quantized_scales(features) | order(sizes)
    check(
        "QUANTIZED_LSTM", operands, extended=True, cell_clip=1.5, projection_clip=0.4, **parameters
    )


@SIZES
def test_16bit_lstm_is_exact(sizes):
    operands = recurrent.basic_layer(**{key: sizes[key] for key in ("batch", "depth", "units")})
    check("QUANTIZED_16BIT_LSTM", operands, extended=True, halves_up=sizes["batch"] > 2)


@SIZES
def test_rnn(sizes):
    check("UNIDIRECTIONAL_SEQUENCE_RNN", recurrent.one_direction("rnn", **sizes), **order(sizes))


@SIZES
@pytest.mark.parametrize("asymmetric", [False, True])
def test_dynamic_range_step(sizes, asymmetric):
    """One step, because over many a value near a tie is bound to be quantised the other way."""
    operands = recurrent.one_direction("peephole", arithmetic="dynamic", **sizes | {"steps": None})
    check("LSTM", operands, extended=True, asymmetric=asymmetric)


@pytest.mark.parametrize("activation", [0, 1, 2, 3, 4, 6])
@pytest.mark.parametrize(("op", "features"), [("RNN", "rnn"), ("LSTM", "")])
def test_activations(op, features, activation):
    operands = recurrent.one_direction(features, steps=None, batch=3, depth=5, units=19)
    operands["input"] = operands["input"]._replace(reach=9)
    check(op, operands, activation=activation)


@pytest.mark.parametrize("arithmetic", ["float", "dynamic"])
@pytest.mark.parametrize(
    ("aux", "time_major", "merge"),
    [(None, False, True), ("cross", False, False), ("parallel", True, True)],
)
@pytest.mark.parametrize(("op", "features"), [("RNN", "rnn"), ("LSTM", EVERYTHING)])
def test_both_directions(op, features, aux, time_major, merge, arithmetic):
    sizes = {"steps": 4, "batch": 2, "depth": 5, "units": 9, "time_major": time_major}
    operands = recurrent.two_directions(
        features, aux=aux, more_units=3, arithmetic=arithmetic, **sizes
    )
    flags = {"time_major": time_major, "merge_outputs": merge, "extended": arithmetic != "float"}
    check(f"BIDIRECTIONAL_SEQUENCE_{op}", operands, **flags)


@pytest.mark.parametrize("arithmetic", ["float", "dynamic", "integer"])
@pytest.mark.parametrize("keeps_oldest", [False, True])
@pytest.mark.parametrize(
    ("batch", "units", "rank", "memory"),
    [(1, 1, 1, 1), (2, 5, 3, 2), (3, 17, 2, 34)],
)
def test_svdf(batch, units, rank, memory, keeps_oldest, arithmetic):
    sizes = {"batch": batch, "depth": 11, "units": units, "rank": rank, "memory": memory}
    operands = recurrent.svdf(arithmetic=arithmetic, has_bias=rank != 2, **sizes)
    activation = 0 if arithmetic == "integer" else 4
    check(
        "SVDF", operands, extended=True, rank=rank, activation=activation, keeps_oldest=keeps_oldest
    )


@pytest.mark.parametrize("arithmetic", ["float", "dynamic", "integer"])
def test_every_operand_may_come_at_run_time(arithmetic):
    sizes = {"steps": 3, "batch": 2, "depth": 5, "units": 9}
    operands = recurrent.one_direction(EVERYTHING, arithmetic=arithmetic, **sizes)
    op = "QUANTIZED_LSTM" if arithmetic == "integer" else SEQUENCE_LSTM
    scales = recurrent.quantized_scales(EVERYTHING)
    check(op, operands, fed=tuple(operands), extended=True, time_major=True, **scales)


def test_float16():
    operands = recurrent.one_direction(EVERYTHING, steps=3, batch=2, depth=5, units=9)
    halves = {name: operand._replace(dtype="float16") for name, operand in operands.items()}
    check(SEQUENCE_LSTM, halves, time_major=True)


@pytest.mark.parametrize("zero_point", [-128, 127])
@pytest.mark.parametrize("weight", [-128, 127])
def test_the_largest_products_are_exact(weight, zero_point):
    operands = recurrent.svdf(batch=1, depth=300, units=3, rank=1, memory=1, arithmetic="integer")
    operands["input"] = operands["input"]._replace(zero_point=zero_point, scale=1e-4)
    values = {"input": np.full(300, -1 - zero_point), "feature_weights": np.full(900, weight)}
    arguments = {"rank": 1, "activation": 0, "keeps_oldest": True}
    state = check("SVDF", operands, extended=True, values=values, **arguments)["next_state"]
    assert 1000 < abs(int(state[0, 0])) < 32767


@pytest.mark.parametrize("arithmetic", ["dynamic", "integer"])
def test_rows_of_zeros_have_no_range_and_no_variance(arithmetic):
    operands = recurrent.one_direction(
        "norm", arithmetic=arithmetic, steps=1, batch=2, depth=3, units=8
    )
    values = {
        n: np.full(operands[n].shape, operands[n].zero_point) for n in ("input", "output_state")
    }
    op = "QUANTIZED_LSTM" if arithmetic == "integer" else SEQUENCE_LSTM
    arguments = {"time_major": True, "asymmetric": True, **recurrent.quantized_scales("norm")}
    assert np.isfinite(
        check(op, operands, extended=True, values=values, **arguments)["output"]
    ).all()


def test_an_empty_sequence_leaves_the_state_as_it_was():
    operands = recurrent.one_direction(steps=0, batch=2, depth=3, units=4)
    cell_state = np.arange(8).reshape(2, 4)
    results = check(SEQUENCE_LSTM, operands, values={"cell_state": cell_state}, time_major=True)
    assert results["output"].shape == (0, 2, 4)
    assert np.array_equal(results["next_cell_state"], cell_state)


def test_a_long_sequence_is_one_loop_with_a_tile_for_each_thread():
    g = GraphBuilder()
    operands = recurrent.one_direction(steps=1001, batch=1, depth=4, units=256)
    output = recurrent.add_layer(g, SEQUENCE_LSTM, operands, time_major=True)["output"]
    steps = CpuDevice().schedule(g.canonical(output), 2, Algorithms()).steps
    [loop] = [step for step in steps if isinstance(step, Repeat)]
    assert (loop.iterations, [step.tiles for step in loop.body]) == (500, [2, 2])
