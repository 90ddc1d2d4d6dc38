"""Random graphs: their bounds, and their shrinking."""

from dataclasses import replace

import numpy as np
import pytest

from nnapi_shim import ops
from nnapi_shim.client import Library, OperationCode
from nnapi_shim.conformance import suite
from nnapi_shim.conformance.cases import read_cases, write_cases
from nnapi_shim.conformance.judge import FLOAT16, FLOAT32, judge
from nnapi_shim.conformance.modes import Trial
from nnapi_shim.conformance.runner import Verdict, run_trial
from nnapi_shim.conformance.suite import bounds, graphs


def as_far_off_as_allowed(result, signs):
    if result.type.is_quantized:
        limits = np.iinfo(result.dtype)
        return (result.array + signs).clip(limits.min, limits.max).astype(result.dtype)
    absolute, relative = FLOAT16 if result.dtype == np.float16 else FLOAT32
    allowed = absolute + relative * abs(result.array)
    return (result.array + 0.9 * signs * allowed).astype(result.dtype)


@pytest.mark.parametrize("name", graphs.NAMES[:24] + graphs.NAMES[-6:])
def test_a_library_that_uses_up_each_tolerance_passes(name):
    steps, shown = graphs.grow(name, seed=0)
    case = graphs.random_case(name, seed=0)
    read = {tensor for step in steps for tensor in step.node.inputs}
    rng = np.random.default_rng(0)
    for signs in ([1], [-1], [1, -1]):
        values = {}
        for node, _ in steps:
            results = ops.evaluate(
                replace(node, inputs=tuple(map(values.get, node.inputs, node.inputs)))
            )
            for output, result in zip(node.outputs, results, strict=True):
                wrong = as_far_off_as_allowed(result, rng.choice(signs, result.shape))
                values[output] = (
                    result if bounds.is_exact(node, output) else result.with_value(wrong)
                )
        outputs = [value.array for t, value in values.items() if t in shown or t not in read]
        assert judge(case, outputs) is None
    assert judge(case, [np.zeros_like(output) for output in outputs])


def codes(case):
    return [operation.code for operation in case.main.operations]


@pytest.mark.parametrize("culprits", [["CONV_2D"], ["DEPTHWISE_CONV_2D", "ADD"]])
def test_shrinking_keeps_just_the_culprits_in_a_case_that_runs_again(tmp_path, culprits):
    wanted = {OperationCode[name] for name in culprits}

    def fails(case):
        return wanted <= set(codes(case))

    case = next(case for case in suite.cases(3, "random.0") if fails(case) and len(codes(case)) > 5)
    smallest = suite.shrink(case, 3, fails)
    assert sorted(codes(smallest)) == sorted(wanted)
    write_cases(tmp_path / "smallest.json.xz", [smallest])
    (saved,) = read_cases(tmp_path)
    assert saved == smallest
    assert run_trial(Trial(saved, "sync"), Library()).verdict is Verdict.PASSED


def test_only_a_random_graph_of_this_seed_is_shrunk():
    for case in (next(suite.cases(0, "op.add.")), next(suite.cases(1, "random.000"))):
        assert suite.shrink(case, 0, lambda _: True) is None
