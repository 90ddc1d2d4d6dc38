"""The cases on empty tensors."""

import pytest

from nnapi_shim.client import FeatureLevelCode, Library, OperandCode, OperationCode
from nnapi_shim.conformance import suite
from nnapi_shim.conformance.cases import Lifetime, read_cases, write_cases
from nnapi_shim.conformance.modes import trials
from nnapi_shim.conformance.runner import run_trial
from tests.support.conformance import assert_all_pass


@pytest.fixture(scope="module")
def cases():
    return list(suite.cases(text="empty."))


def test_only_computed_tensors_are_empty_and_each_operation_reads_one(cases):
    assert len({case.subject for case in cases}) == 24
    for case in cases:
        empty = {operand.lifetime for operand in case.operands if 0 in operand.type.shape}
        assert empty == {Lifetime.TEMPORARY, Lifetime.OUTPUT}, case.name
        assert case.main.operands[case.main.operations[-1].inputs[0]].type.shape[0] == 0


def test_results_are_empty_unless_another_part_is_joined_on(cases):
    for case in cases:
        result = case.outputs[-1]
        if case.subject == OperationCode.CONCATENATION and case.name.endswith(".01"):
            parts = case.main.operations[-1].inputs[:-1]
            rows = sum(case.main.operands[index].type.shape[0] for index in parts)
            assert len(result.array) == rows > 0
        else:
            assert result.type.shape.count(0) == 1, case.name
            assert result.type.shape[0] == 0 or case.subject == OperationCode.TRANSPOSE


def test_they_need_level_3_or_what_their_types_and_forms_need(cases):
    for case in cases:
        is_signed = any(
            o.type.code == OperandCode.TENSOR_QUANT8_ASYMM_SIGNED for o in case.operands
        )
        is_later = is_signed or "hard_swish" in case.name
        is_later |= "resize" in case.name and len(case.main.operations[-1].inputs) > 4
        assert case.feature_level == FeatureLevelCode["LEVEL_4" if is_later else "LEVEL_3"]


def test_a_case_depends_on_its_name_alone_and_survives_a_file(cases, tmp_path):
    some = cases[::60]
    assert [found for case in some for found in suite.cases(0, case.name)] == some
    write_cases(tmp_path / "some.json.xz", some)
    assert read_cases(tmp_path) == some


def test_our_library_passes_a_sample(cases):
    library = Library()
    assert_all_pass((trial, run_trial(trial, library)) for trial in trials(cases[::5]))
