"""The whole-model rule passes what it should, and nothing more."""

import numpy as np
import pytest

from nnapi_shim.toolkit import accuracy
from nnapi_shim.toolkit.accuracy import Baseline, worst
from nnapi_shim.toolkit.interpreters import Kernels, open_plain, run
from nnapi_shim.toolkit.random_inputs import RandomInputs
from nnapi_shim.toolkit.writer import TensorSpec, write_model
from tests.support.tflite import constant, one_op, tensor


def adding(amount, dtype, **quantization):
    inputs = [tensor([64], dtype, **quantization), constant(amount, dtype, **quantization)]
    return write_model(one_op("ADD", inputs, TensorSpec((64,), dtype, **quantization)))


def failures(content, other):
    interpreter = open_plain(other, Kernels.REFERENCE)
    rng = np.random.default_rng(0)
    baseline = Baseline(content, [RandomInputs(content).draw(rng) for _ in range(4)])
    return [verdict.measure for verdict in baseline.judge(interpreter) if not verdict.holds]


ONE_OFF = np.eye(64)[0]


@pytest.mark.parametrize(
    ("error", "failed"),
    [
        (1e-5, []),
        (8e-5, ["RMS error"]),
        (2e-4 * ONE_OFF, ["largest error"]),
        (np.nan, ["RMS error", "largest error"]),
    ],
)
def test_floats(error, failed):
    assert failures(adding(0, "float32"), adding(error, "float32")) == failed


@pytest.mark.parametrize(
    ("error", "failed"),
    [(1, []), (3 * ONE_OFF, []), (2, ["RMS error"]), (4 * ONE_OFF, ["largest error"])],
)
def test_quantised_values(error, failed):
    assert failures(adding(0, "int8", scale=1), adding(error, "int8", scale=1)) == failed


def test_a_value_that_tflites_paths_dispute_excuses_no_other():
    """The builtin ADD makes an infinity finite, and XNNPACK's does not."""
    amounts = np.where(ONE_OFF, np.inf, 0)
    content = adding(amounts, "float32")
    assert failures(content, adding(np.where(ONE_OFF, np.nan, 0), "float32")) == []
    assert failures(content, adding(amounts + 1, "float32")) == ["RMS error", "largest error"]


def test_other_integers_are_exact():
    assert failures(adding(0, "int32"), adding(ONE_OFF, "int32")) == ["RMS error", "largest error"]


def detections(*rows):
    table = np.array([rows], np.float32)
    return [[table[..., :4], table[..., 4], table[..., 5], np.float32([len(rows)])]]


def test_detections_are_matched_by_class_and_overlap():
    cat, dog, doubt = (0, 0, 1, 1, 3, 0.9), (2, 2, 4, 4, 5, 0.8), (5, 5, 6, 6, 1, 0.1)

    def unmatched(*rows):
        return accuracy._unmatched_share(range(4), detections(cat, dog, doubt), detections(*rows))

    assert unmatched(dog, (0, 0.1, 1, 1, 3, 0.7)) == 0
    assert unmatched(cat, (2, 2, 4, 4, 6, 0.8)) == 2 / 4
    assert unmatched(cat, (3, 3, 5, 5, 5, 0.8)) == 2 / 4
    assert unmatched(cat) == 1 / 3


@pytest.fixture(scope="module")
def dynamic_range():
    """A dense layer whose data are all positive, of which a symmetric rounding wastes a bit."""
    rng = np.random.default_rng(0)
    weights = constant(rng.integers(-127, 128, (64, 64)), "int8", scale=np.full(64, 0.01))
    graph = one_op("FULLY_CONNECTED", [tensor([4, 64]), weights, None], TensorSpec((4, 64)))
    content = write_model(graph)
    feeds = [[rng.random((4, 64), np.float32)] for _ in range(32)]
    return content, Baseline(content, feeds)


def answers(content, baseline, kernels):
    interpreter = open_plain(content, kernels)
    return np.array([run(interpreter, inputs) for inputs in baseline.feeds])


def test_tflites_reference_kernels_are_too_coarse_for_dynamic_range(dynamic_range):
    content, baseline = dynamic_range
    coarse = answers(content, baseline, Kernels.REFERENCE)
    assert (baseline.name, baseline.verdicts(coarse)[0].holds) == ("float model", False)
    assert Baseline(content, baseline.feeds, by_kernels=True).verdicts(coarse)[0].holds


@pytest.mark.parametrize(("factor", "holds"), [(0, True), (1.14, True), (1.2, False)])
def test_dynamic_range_may_be_a_little_further_than_the_default_path(dynamic_range, factor, holds):
    content, baseline = dynamic_range
    truth = np.array(baseline.expected)
    errors = answers(content, baseline, Kernels.DEFAULT) - truth
    assert worst(baseline.verdicts(truth + factor * errors)).holds == holds


def test_inputs_of_unlike_sizes_do_not_loosen_the_limit(dynamic_range):
    content, usual = dynamic_range
    baseline = Baseline(
        content, [[x * (1 + 3 * (n % 4 == 0))] for n, [x] in enumerate(usual.feeds)]
    )
    truth = np.array(baseline.expected)
    errors = answers(content, baseline, Kernels.DEFAULT) - truth
    assert not worst(baseline.verdicts(truth + 1.2 * errors)).holds


def test_chance_excuses_other_roundings_of_one_run_but_no_fault(dynamic_range):
    content, baseline = dynamic_range
    truth = np.array(baseline.expected)
    errors = answers(content, baseline, Kernels.DEFAULT) - truth
    assert all(worst(baseline.verdicts(truth[:1] + each)).holds for each in errors)
    errors[7, 0, 0, 0] += 10 * np.abs(errors).max()
    assert not worst(baseline.verdicts(truth + errors)).holds
