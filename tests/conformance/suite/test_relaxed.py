"""The relaxed cases."""

import numpy as np
import pytest

from nnapi_shim.client import FeatureLevelCode, Library, OperandCode
from nnapi_shim.conformance import suite
from nnapi_shim.conformance.cases import read_cases, write_cases
from nnapi_shim.conformance.judge import judge
from nnapi_shim.conformance.modes import trials
from nnapi_shim.conformance.runner import run_trial
from tests.support.conformance import assert_all_pass


@pytest.fixture(scope="module")
def cases():
    return list(suite.cases(text="relaxed."))


def test_they_are_float32_with_values_that_float16_holds(cases):
    for case in cases:
        assert case.relaxed
        assert not any(operand.type.dtype == np.float16 for operand in case.operands)
        tensors = [o for o in case.operands if o.type.code == OperandCode.TENSOR_FLOAT32]
        values = np.frombuffer(b"".join(tensor.data for tensor in tensors), np.float32)
        assert values.size
        assert np.array_equal(values.astype(np.float16), values)


def test_zeros_fail(cases):
    for case in cases:
        assert judge(case, [np.zeros_like(output.array) for output in case.outputs]), case.name


def test_they_need_level_2_or_what_their_float32_forms_need(cases):
    levels = {case.name: case.feature_level for case in cases}
    assert min(levels.values()) == levels["relaxed.add.float32.01"] == FeatureLevelCode.LEVEL_2
    assert levels["relaxed.abs.float32.01"] == FeatureLevelCode.LEVEL_3
    assert levels["relaxed.while.float32.01"] == FeatureLevelCode.LEVEL_4


def test_a_case_depends_on_its_name_alone_and_survives_a_file(cases, tmp_path):
    some = cases[::60]
    assert [found for case in some for found in suite.cases(0, case.name)] == some
    write_cases(tmp_path / "some.json.xz", some)
    assert read_cases(tmp_path) == some


def test_a_shrunk_graph_stays_relaxed():
    smallest = suite.shrink(next(suite.cases(0, "random.relaxed.000")), 0, lambda _: True)
    assert (len(smallest.main.operations), smallest.relaxed) == (1, True)


def test_our_library_passes_a_sample(cases):
    library = Library()
    assert_all_pass((trial, run_trial(trial, library)) for trial in trials(cases[::5]))
