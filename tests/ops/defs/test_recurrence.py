"""The recurrent operations' checks, and their reference where CTS does not pin it down."""

import math

import numpy as np
import pytest

from nnapi_shim.graph import OperandError
from nnapi_shim.numerics import integer_gates
from tests.support import recurrent
from tests.support.graphs import GraphBuilder

SIZES = {"steps": 3, "batch": 2, "depth": 4, "units": 6}
EVERYTHING = "peephole projection bias norm"
SEQUENCE_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
LAYERS = {
    SEQUENCE_LSTM: (recurrent.one_direction(EVERYTHING, **SIZES), {"time_major": True}),
    "BIDIRECTIONAL_SEQUENCE_RNN": (
        recurrent.two_directions("rnn", aux="cross", **SIZES),
        {"time_major": True},
    ),
    "QUANTIZED_LSTM": (
        recurrent.one_direction(EVERYTHING, arithmetic="integer", **SIZES | {"steps": None}),
        recurrent.quantized_scales(EVERYTHING),
    ),
    "QUANTIZED_16BIT_LSTM": (recurrent.basic_layer(batch=2, depth=3, units=4), {}),
    "SVDF": (recurrent.svdf(batch=2, depth=3, units=4, rank=2, memory=5), {"rank": 2}),
}


def run(op, operands, **arguments):
    g = GraphBuilder()
    outputs = recurrent.add_layer(g, op, operands, **arguments)
    return dict(zip(outputs, g.run(*outputs.values()), strict=True))


@pytest.mark.parametrize("op", LAYERS)
def test_every_size_and_rank_of_every_operand_is_checked(op):
    operands, parameters = LAYERS[op]
    run(op, operands, **parameters)
    for name, operand in operands.items():
        shape = operand.shape
        grown = [(*shape[:i], size + 1, *shape[i + 1 :]) for i, size in enumerate(shape)]
        is_free = op == SEQUENCE_LSTM and name == "input"  # In its number of steps.
        for wrong in (*grown[is_free:], (*shape, 1), (*shape[:-1], 0)):
            with pytest.raises(OperandError):
                run(op, operands | {name: operand._replace(shape=wrong)}, **parameters)


@pytest.mark.parametrize("op", LAYERS)
def test_optional_operands_come_in_groups(op):
    operands, parameters = LAYERS[op]
    for name in operands.keys() - {"input", "output_state", "state", "projection_bias", "bias"}:
        rest = {key: operand for key, operand in operands.items() if key != name}
        with pytest.raises(OperandError):
            run(op, rest, **parameters)


@pytest.mark.parametrize(
    ("op", "change", "words"),
    [
        (SEQUENCE_LSTM, {"activation": 5}, "activation .* must be one of"),
        (SEQUENCE_LSTM, {"cell_clip": -1.0}, "cell_clip .* may not be negative"),
        (SEQUENCE_LSTM, {"projection_clip": math.nan}, "projection_clip"),
        ("QUANTIZED_LSTM", {"forget_scale": 0.0}, "forget_scale .* must be positive"),
        ("QUANTIZED_LSTM", {"hidden_scale": math.inf}, "hidden_scale"),
        ("QUANTIZED_LSTM", {"hidden_zero_point": 128}, "must fit an int8"),
        ("SVDF", {"rank": 0}, "at least 1"),
        ("SVDF", {"rank": 3}, "must divide the 8 filters"),
    ],
)
def test_bad_parameters_are_named(op, change, words):
    operands, parameters = LAYERS[op]
    with pytest.raises(OperandError, match=words):
        run(op, operands, **parameters | change)


@pytest.mark.parametrize(
    ("op", "name", "scale"),
    [
        ("QUANTIZED_LSTM", "cell_state", 0.001),
        ("QUANTIZED_LSTM", "cell_state", 2**-8),
        ("QUANTIZED_16BIT_LSTM", "cell_state", 2**-12),
        ("QUANTIZED_16BIT_LSTM", "input", 0.5),
        ("QUANTIZED_16BIT_LSTM", "recurrent_to_cell", 0.5),
        ("QUANTIZED_16BIT_LSTM", "cell_bias", 0.5),
    ],
)
def test_fixed_scales_are_checked(op, name, scale):
    operands, parameters = LAYERS[op]
    with pytest.raises(OperandError, match=f"{name} .* must have .* scale"):
        run(op, operands | {name: operands[name]._replace(scale=scale)}, **parameters)


def test_clips_bound_the_cell_state_and_the_projection():
    operands = recurrent.one_direction("projection", steps=None, batch=1, depth=1, units=1)
    values = {name: np.zeros(operand.shape) for name, operand in operands.items()}
    values |= {"cell_state": [8], "cell_bias": [2], "projection": [-3]}
    # Every gate is half open, so the cell state is (8 + 2) / 2 unless it is clipped.
    for cell_clip, projection_clip, expected in ((0, 0, -7.5), (4, 0, -6), (4, 5, -5)):
        clips = {"cell_clip": cell_clip, "projection_clip": projection_clip}
        assert run("LSTM", operands, values=values, activation=0, **clips)["output"] == expected


@pytest.mark.parametrize("features", ["", "cifg peephole", "peephole projection bias"])
def test_quantized_lstm_follows_the_float_one(features):
    """CTS has it only with layer normalisation, and without peepholes or clipping."""
    operands = recurrent.one_direction(features, arithmetic="integer", **SIZES | {"steps": None})
    rng = np.random.default_rng(0)
    stored = {n: np.rint(rng.uniform(*o.span, o.shape)) for n, o in operands.items()}
    parameters = recurrent.quantized_scales(features) | {"cell_clip": 0.8}

    def real(name, values):
        operand = operands[name]
        scale = operand.scale
        if name == "projection_bias":
            scale = operands["projection"].scale * parameters["hidden_scale"]
        elif name.endswith("_bias"):
            scale = (
                operands["input_to_" + name.removesuffix("_bias")].scale * operands["input"].scale
            )
        return (values - operand.zero_point) * scale

    floats = {name: recurrent.Operand(operand.shape) for name, operand in operands.items()}
    reals = {name: real(name, values) for name, values in stored.items()}
    expected = run("LSTM", floats, values=reals, **parameters)
    actual = run("QUANTIZED_LSTM", operands, values=stored, **parameters)
    for name, tolerance in (("output_state", 1.5 / 150), ("cell_state", 2e-3)):
        got, wanted = real(name, actual[f"next_{name}"].astype(float)), expected[f"next_{name}"]
        np.testing.assert_allclose(got, wanted, atol=tolerance)


@pytest.mark.parametrize(
    ("keeps_oldest", "state", "output"), [(False, [2, 7, 0], 721), (True, [2, 3, 7], 732)]
)
def test_svdf_state_conventions(keeps_oldest, state, output):
    operands = recurrent.svdf(batch=1, depth=1, units=1, rank=1, memory=3, has_bias=False)
    values = {"input": 7, "feature_weights": 1, "time_weights": [1, 10, 100], "state": [1, 2, 3]}
    parameters = {"rank": 1, "activation": 0, "keeps_oldest": keeps_oldest}
    results = run("SVDF", operands, values=values, extended=True, **parameters)
    assert (results["next_state"].tolist(), results["output"].item()) == ([state], output)


def test_the_tables_are_near_their_functions():
    stored = np.arange(-(2**15), 2**15)
    logistic = 1 / (1 + np.exp(-stored / 2**12))
    np.testing.assert_allclose(integer_gates.logistic_table() / 2**15, logistic, atol=3e-4)
    for bits in range(7):
        tanh = np.tanh(stored / 2 ** (15 - bits))
        np.testing.assert_allclose(integer_gates.tanh_table(bits) / 2**15, tanh, atol=5e-4)
