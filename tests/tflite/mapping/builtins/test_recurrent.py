"""Recurrent builtins against the host's kernels. Their state is compared after every run."""

import numpy as np
import pytest

from nnapi_shim.ops.schema.slots import Role
from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, open_plain, run
from nnapi_shim.toolkit.writer import TensorSpec, write_model
from tests.support import recurrent
from tests.support.dynamic_range import check_dynamic_range
from tests.support.tflite import (
    HOSTS,
    assert_close,
    check_declined,
    check_model,
    one_op,
    result,
    state,
    tensor,
    weights,
)

SIZES = {"steps": 4, "batch": 2, "depth": 7, "units": 11}
ONE_STEP = SIZES | {"steps": None}
FLOAT_FORMS = pytest.mark.parametrize(
    ("arithmetic", "asymmetric"), [("float", False), ("dynamic", False), ("dynamic", True)]
)
EITHER_ORDER = pytest.mark.parametrize("time_major", [True, False])
SEQUENCE_LSTM, TWO_WAY_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"


def specs(op, operands, fed=("input", "aux_input")):
    """In the builtin's order, which is NNAPI's without the scalars."""

    def spec(seed, name):
        if name not in operands:
            return None
        operand = operands[name]
        low, high = operand.span
        quantization = {"scale": operand.scale, "zero_point": operand.zero_point}
        if name.endswith("state"):
            return state(operand.shape, operand.dtype, **quantization)
        if name in fed:
            return tensor(operand.shape, operand.dtype, low=low, high=high, **quantization)
        return weights(operand.shape, operand.dtype, low, high, seed, **quantization)

    names = [slot.name for slot in recurrent.slots(op) if slot.role is Role.DATA]
    names = names[:48] if op == TWO_WAY_LSTM else names  # The builtin has no layer normalisation.
    return [spec(seed, name) for seed, name in enumerate(names)]


def check_layer(graph, **arguments):
    if any(spec.dtype == "int8" for spec in graph.tensors):
        check_dynamic_range(graph)
    else:
        check_model(graph, **arguments)


def float_layer(op, operands, activation="TANH", asymmetric=False, **options):
    is_split = "BIDIRECTIONAL" in op and not options.get("merge_outputs")
    return one_op(
        op,
        specs(op, operands),
        [result() for _ in range(1 + is_split)],
        fused_activation_function=activation,
        asymmetric_quantize_inputs=asymmetric,
        **options,
    )


def integer_lstm(op, operands, intermediates=5, **options):
    gates = [TensorSpec((0,), "int16", scale=(1 + i / 8) / 5000) for i in range(intermediates - 1)]
    kept = operands["output_state"]
    hidden = {"scale": kept.scale, "zero_point": kept.zero_point}
    return one_op(
        op,
        specs(op, operands),
        result("int8", **hidden),
        intermediates=[*gates, TensorSpec((0,), "int8", **hidden)],
        fused_activation_function="TANH",
        **options,
    )


@FLOAT_FORMS
@pytest.mark.parametrize("features", ["", "cifg peephole", "peephole projection bias norm"])
def test_lstm(features, arithmetic, asymmetric):
    operands = recurrent.one_direction(features, arithmetic=arithmetic, **ONE_STEP)
    check_layer(float_layer("LSTM", operands, asymmetric=asymmetric, cell_clip=0.6), runs=4)


@FLOAT_FORMS
@pytest.mark.parametrize(
    ("features", "time_major", "activation"),
    [
        ("", False, "TANH"),
        ("cifg norm", True, "RELU6"),
        ("peephole projection", True, "RELU_N1_TO_1"),
        ("cifg peephole projection bias norm", False, "RELU"),
    ],
)
def test_sequence_lstm(features, time_major, activation, arithmetic, asymmetric):
    layout = {"time_major": time_major}
    operands = recurrent.one_direction(features, arithmetic=arithmetic, **layout, **SIZES)
    clips = {"cell_clip": 0.9, "proj_clip": 0.5}
    check_layer(float_layer(SEQUENCE_LSTM, operands, activation, asymmetric, **layout, **clips))


@FLOAT_FORMS
@pytest.mark.parametrize(
    ("features", "aux", "time_major", "merge"),
    [
        ("", None, True, True),
        ("peephole projection bias", "cross", True, False),
        ("cifg", "cross", False, False),
        ("cifg peephole", "parallel", False, False),
    ],
)
def test_bidirectional_lstm(features, aux, time_major, merge, arithmetic, asymmetric):
    layout = {"time_major": time_major}
    operands = recurrent.two_directions(features, aux=aux, arithmetic=arithmetic, **layout, **SIZES)
    options = {"asymmetric": asymmetric, "merge_outputs": merge, **layout}
    check_layer(float_layer(TWO_WAY_LSTM, operands, **options))


def test_merged_batch_major_lstm_is_its_two_outputs_joined():
    """The host's own answer is wrong after the first row of the batch."""
    operands = recurrent.two_directions(time_major=False, **SIZES)
    split = float_layer(TWO_WAY_LSTM, operands, time_major=False)
    for spec in split.outputs:
        spec.shape = (1, 1, 1)
    host = open_plain(write_model(split), Kernels.REFERENCE)
    variables = [i for i, spec in enumerate(split.tensors) if spec.is_variable]

    def joined(*feed):
        return [np.concatenate(run(host, feed), -1), *map(host.get_tensor, variables)]

    merged = float_layer(TWO_WAY_LSTM, operands, time_major=False, merge_outputs=True)
    check_model(merged, expected=joined)


@FLOAT_FORMS
@pytest.mark.parametrize("activation", ["NONE", "RELU", "TANH"])
def test_rnn(activation, arithmetic, asymmetric):
    operands = recurrent.one_direction("rnn", arithmetic=arithmetic, **ONE_STEP)
    check_layer(float_layer("RNN", operands, activation, asymmetric), runs=3)


@FLOAT_FORMS
@EITHER_ORDER
def test_sequence_rnn(time_major, arithmetic, asymmetric):
    layout = {"time_major": time_major}
    operands = recurrent.one_direction("rnn", arithmetic=arithmetic, **layout, **SIZES)
    op = "UNIDIRECTIONAL_SEQUENCE_RNN"
    check_layer(float_layer(op, operands, asymmetric=asymmetric, **layout))


@pytest.mark.parametrize(
    ("aux", "time_major", "merge", "arithmetic", "asymmetric"),
    [
        (None, False, True, "float", False),
        ("cross", True, True, "float", False),
        ("cross", False, False, "float", False),
        ("parallel", True, False, "float", False),
        (None, False, False, "dynamic", False),
        (None, False, True, "dynamic", True),
    ],
)
def test_bidirectional_rnn(aux, time_major, merge, arithmetic, asymmetric):
    layout = {"time_major": time_major}
    operands = recurrent.two_directions(
        "rnn", aux=aux, more_units=2, arithmetic=arithmetic, **layout, **SIZES
    )
    options = {"asymmetric": asymmetric, "merge_outputs": merge, **layout}
    check_layer(float_layer("BIDIRECTIONAL_SEQUENCE_RNN", operands, **options))


@FLOAT_FORMS
@pytest.mark.parametrize(("rank", "memory", "has_bias"), [(1, 1, True), (2, 5, False)])
def test_svdf(rank, memory, has_bias, arithmetic, asymmetric):
    sizes = {"batch": 2, "depth": 9, "units": 5, "rank": rank, "memory": memory}
    operands = recurrent.svdf(arithmetic=arithmetic, has_bias=has_bias, **sizes)
    check_layer(float_layer("SVDF", operands, "RELU", asymmetric, rank=rank), runs=memory + 2)


@pytest.mark.parametrize(("rank", "has_bias"), [(1, True), (3, False)])
def test_integer_svdf_is_exact(rank, has_bias):
    sizes = {"batch": 3, "depth": 21, "units": 10, "rank": rank, "memory": 6}
    inputs = specs("SVDF", recurrent.svdf(arithmetic="integer", has_bias=has_bias, **sizes))
    output = result("int8", scale=0.01, zero_point=-9)
    graph = one_op("SVDF", inputs, output, rank=rank, fused_activation_function="RELU")
    check_model(graph, runs=8, steps=0)


@pytest.mark.parametrize(
    "features", ["", "cifg peephole", "peephole norm", "projection", "cifg projection bias norm"]
)
@pytest.mark.parametrize("time_major", [None, True, False])
def test_integer_lstm_is_exact(features, time_major):
    layout = {} if time_major is None else {"time_major": time_major}
    op, sizes = (SEQUENCE_LSTM, SIZES) if layout else ("LSTM", ONE_STEP)
    operands = recurrent.one_direction(features, arithmetic="integer", **layout, **sizes)
    clips = {"cell_clip": 0.7, "proj_clip": 0.3} if "cifg" in features else {}
    check_model(integer_lstm(op, operands, **layout, **clips), runs=3, steps=0)


@pytest.mark.parametrize("exponent", range(-15, -8))
def test_integer_lstm_is_exact_over_the_range_of_its_cell_state(exponent):
    """An open forget gate lets the state drift until it saturates."""
    operands = recurrent.one_direction(arithmetic="integer", steps=90, batch=3, depth=3, units=64)
    operands["cell_state"] = operands["cell_state"]._replace(scale=2.0**exponent)
    for gate in ("input", "forget", "cell", "output"):
        operands[f"{gate}_bias"] = operands[f"{gate}_bias"]._replace(reach=150000)
    check_model(integer_lstm(SEQUENCE_LSTM, operands, time_major=True), steps=0)


@pytest.mark.parametrize("arithmetic", ["float", "dynamic"])
def test_weights_may_be_computed(arithmetic):
    operands = recurrent.one_direction("projection", arithmetic=arithmetic, **ONE_STEP)
    inputs = specs(
        "LSTM", operands, ("input", "input_to_cell", "recurrent_to_forget", "projection")
    )
    check_model(one_op("LSTM", inputs, result(), fused_activation_function="TANH"))


def test_unsigned_weights_of_old_converters_are_read_as_signed():
    graph = float_layer("RNN", recurrent.one_direction("rnn", arithmetic="dynamic", **ONE_STEP))
    for spec in graph.operators[0].inputs[1:3]:
        spec.dtype, spec.value = "uint8", spec.value.view(np.uint8)
    check_model(graph)


def basic_lstm(is_float, batch=2, depth=5, units=19):
    activations = {"dtype": "uint8", "scale": 1 / 128, "zero_point": 128}
    matrix = {"dtype": "uint8", "scale": 1 / 150, "zero_point": 120}
    bias = {"dtype": "int32", "low": -20000, "high": 20000, "scale": 1 / 150 / 128}
    cell, sums = ({"dtype": "int16", "scale": 2.0**-bits} for bits in (11, 12))
    if is_float:
        activations = matrix = bias = cell = sums = {}
    inputs = [
        tensor((batch, depth), **activations),
        state((batch, units), **activations),
        weights((4 * units, depth + units), **matrix),
        weights((4 * units,), **bias),
        state((batch, units), **cell),
    ]
    outputs = [result(**fields) for fields in (activations, cell, activations, sums)]
    return one_op("LSTM", inputs, outputs, kernel_type="BASIC", fused_activation_function="TANH")


@pytest.mark.parametrize("is_float", [True, False])
def test_basic_lstm(is_float):
    graph = basic_lstm(is_float)
    check_model(graph.returning(*graph.outputs[:2]), runs=60, steps=0)


@pytest.mark.parametrize("is_float", [True, False])
def test_the_scratch_of_a_basic_lstm_can_be_read(is_float):
    check_model(basic_lstm(is_float))


@pytest.mark.parametrize("asymmetric", [False, True])
def test_a_long_dynamic_range_sequence(asymmetric):
    sizes = {"steps": 100, "batch": 2, "depth": 16, "units": 131}
    operands = recurrent.one_direction("projection", arithmetic="dynamic", **sizes)
    graph = float_layer(SEQUENCE_LSTM, operands, asymmetric=asymmetric, time_major=True)
    check_dynamic_range(graph, runs=2)


def test_a_sequence_may_change_its_length():
    operands = recurrent.one_direction(time_major=False, **SIZES)
    graph = float_layer(SEQUENCE_LSTM, operands, time_major=False)
    check_model(graph, shapes=[[(2, steps, 7)] for steps in (1, 9, 0, 2)])


def test_state_may_have_any_shape_of_the_right_size():
    operands = recurrent.one_direction(**SIZES)
    for name in ("output_state", "cell_state"):
        operands[name] = operands[name]._replace(shape=(22,))
    check_model(float_layer(SEQUENCE_LSTM, operands, time_major=True))


@pytest.mark.parametrize("host", HOSTS.values(), ids=HOSTS)
@pytest.mark.parametrize("arithmetic", ["float", "integer"])
def test_state_can_be_reset_and_set(host, arithmetic):
    operands = recurrent.one_direction(arithmetic=arithmetic, **SIZES)
    write = float_layer if arithmetic == "float" else integer_lstm
    graph = write(SEQUENCE_LSTM, operands, time_major=True)
    check_model(graph, runs=1, hosts={"litert": HOSTS["litert"]})  # Finds the output's shape.
    variables = {i: spec for i, spec in enumerate(graph.tensors) if spec.is_variable}
    feed = [weights(graph.inputs[0].shape, graph.inputs[0].dtype).value]

    def story(interpreter):
        seen = run(interpreter, feed) + run(interpreter, feed)
        interpreter.reset_all_variables()
        seen += run(interpreter, feed)
        for index, spec in variables.items():
            interpreter.set_tensor(index, weights(spec.shape, spec.dtype).value)
        return [*seen, *run(interpreter, feed), *map(interpreter.get_tensor, variables)]

    content = write_model(graph)
    interpreter, [report] = open_delegated(content, host=host)
    assert not report.declined
    ours = story(interpreter)
    for actual, desired in zip(ours, story(open_plain(content, Kernels.REFERENCE)), strict=True):
        assert_close(actual, desired)
    assert np.array_equal(ours[0], ours[2])
    assert not np.array_equal(ours[0], ours[1])


def test_diagonal_weights_are_declined():
    operands = recurrent.one_direction(**SIZES)
    operands |= {name: recurrent.Operand((11,)) for name in operands if "recurrent" in name}
    options = {"time_major": True, "diagonal_recurrent_tensors": True}
    check_declined(float_layer(SEQUENCE_LSTM, operands, **options), "diagonal")


def test_the_8x8_to_8_lstm_is_declined():
    operands = recurrent.one_direction(
        "cifg projection bias norm", arithmetic="integer", **ONE_STEP
    )
    operands["cell_state"] = operands["cell_state"]._replace(scale=2**-15)
    check_declined(integer_lstm("LSTM", operands, intermediates=12), "only 8x8 to 16")


def test_integer_peepholes_beside_a_narrower_projection_are_declined():
    operands = recurrent.one_direction("peephole projection", arithmetic="integer", **ONE_STEP)
    check_declined(integer_lstm("LSTM", operands), "misreads")


@pytest.mark.parametrize(
    ("activation", "reason"), [("NONE", "no activation"), ("SIGN_BIT", "SIGN_BIT")]
)
def test_activations_that_cannot_be_matched_are_declined(activation, reason):
    check_declined(float_layer("LSTM", recurrent.one_direction(**ONE_STEP), activation), reason)


@pytest.mark.parametrize(("aux", "time_major"), [(None, True), ("parallel", False)])
def test_dynamic_range_bidirectional_rnns_that_the_host_gets_wrong_are_declined(aux, time_major):
    """It runs the whole sequence once for each step, or ignores the backward layer's input."""
    layout = {"time_major": time_major}
    operands = recurrent.two_directions("rnn", aux=aux, arithmetic="dynamic", **layout, **SIZES)
    check_declined(float_layer("BIDIRECTIONAL_SEQUENCE_RNN", operands, **layout), "errs")


def test_an_auxiliary_input_of_another_depth_is_declined():
    operands = recurrent.two_directions("rnn", aux="cross", **SIZES)
    for name, operand in operands.items():
        if "aux" in name:
            operands[name] = operand._replace(shape=(*operand.shape[:-1], 9))
    graph = float_layer("BIDIRECTIONAL_SEQUENCE_RNN", operands, time_major=True)
    check_declined(graph, "auxiliary input")


def test_one_variable_for_both_states_stays_with_the_host():
    graph = float_layer("LSTM", recurrent.one_direction("", arithmetic="float", **ONE_STEP))
    [operator] = graph.operators
    operator.inputs[19] = operator.inputs[18]
    check_declined(graph, "two states")


@pytest.mark.parametrize("features", ["", "projection"])
def test_an_integer_lstm_passes_its_state_on_whatever_the_other_scales(features):
    operands = recurrent.one_direction(features, arithmetic="integer", **SIZES)
    graph = integer_lstm(SEQUENCE_LSTM, operands, time_major=True, proj_clip=0.3)
    [operator] = graph.operators
    operator.outputs[0].scale, operator.outputs[0].zero_point = 0.013, 21
    operator.intermediates[-1].scale, operator.intermediates[-1].zero_point = 0.005, -14
    check_model(graph, runs=3, steps=0)
