"""The ways to run a case, and the cases that each one suits."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from nnapi_shim.client import FeatureLevelCode, OperandCode, OperationCode
from nnapi_shim.conformance.cases import RANDOM_GRAPH, Case, Operand
from nnapi_shim.conformance.rule import Rule

# Their outputs are scalars, or must have known shapes.
_FIXED_SHAPE = {OperationCode.RANK, OperationCode.IF, OperationCode.WHILE}
# They have no signed form, or one that gives other answers.
_UNCOUPLED = {
    OperationCode.CAST,
    OperationCode.HASHTABLE_LOOKUP,
    OperationCode.LSH_PROJECTION,
    OperationCode.PAD_V2,
    OperationCode.QUANTIZED_16BIT_LSTM,
}


def _is_invalid(case: Case) -> bool:
    return case.expect_failure


def _is_valid(case: Case) -> bool:
    return not case.expect_failure


def _has_no_empty_output(case: Case) -> bool:
    return _is_valid(case) and all(output.data for output in case.outputs)


def _may_hide_output_shapes(case: Case) -> bool:
    return _is_valid(case) and not case.operation_codes & _FIXED_SHAPE


def _has_signed_twin(case: Case) -> bool:
    return (
        _is_valid(case)
        and len(case.main.operations) == 1
        and not case.referenced
        and case.subject not in _UNCOUPLED
        and any(o.type.code == OperandCode.TENSOR_QUANT8_ASYMM for o in case.operands)
    )


def signed_twin(case: Case) -> Case:
    """The same computation with each TENSOR_QUANT8_ASYMM operand signed."""
    operands = tuple(map(_signed, case.main.operands))
    level = max(case.feature_level, FeatureLevelCode.LEVEL_4)
    return replace(case, main=replace(case.main, operands=operands), feature_level=level)


def _signed(operand: Operand) -> Operand:
    if operand.type.code != OperandCode.TENSOR_QUANT8_ASYMM:
        return operand
    code, zero_point = OperandCode.TENSOR_QUANT8_ASYMM_SIGNED, operand.type.zero_point - 128
    data = (np.frombuffer(operand.data, np.uint8) ^ 0x80).tobytes()
    return replace(operand, type=replace(operand.type, code=code, zero_point=zero_point), data=data)


@dataclass(frozen=True)
class Mode:
    suits: Callable[[Case], bool]
    call: Literal["compute", "start", "burst", "fenced"] = "compute"
    memory: Literal["host", "device", "hardware"] = "host"
    hide_output_shapes: bool = False
    signed: bool = False
    threads: int = 1
    feature_level: int = FeatureLevelCode.LEVEL_1  # Where no missing function would tell.


MODES = {
    "sync": Mode(_is_valid),
    "validation": Mode(_is_invalid),
    "async": Mode(_is_valid, call="start"),
    "burst": Mode(_is_valid, call="burst"),
    "fenced": Mode(_has_no_empty_output, call="fenced"),
    "device-memory": Mode(_has_no_empty_output, memory="device"),
    "hardware-buffer": Mode(_has_no_empty_output, memory="hardware"),
    "dynamic-shape": Mode(
        _may_hide_output_shapes, hide_output_shapes=True, feature_level=FeatureLevelCode.LEVEL_3
    ),
    "coupling": Mode(_has_signed_twin, signed=True),
    "threads": Mode(_is_valid, threads=10),
}
DEFAULT_MODES = ("sync", "validation")  # Between them, each case once.


class Trial(NamedTuple):
    case: Case | Rule
    mode: str

    @property
    def subject(self) -> str:
        """The name of the operation or the function under test."""
        if self.case.name.startswith(RANDOM_GRAPH):  # Any of its operations may be at fault.
            return "random graphs"
        return self.case.subject if isinstance(self.case, Rule) else self.case.subject.name


def trials(cases: Iterable[Case | Rule], modes: Iterable[str] = DEFAULT_MODES) -> list[Trial]:
    names = list(dict.fromkeys(modes))
    return [Trial(case, name) for case in cases for name in names if _suits(case, name)]


def _suits(case: Case | Rule, mode: str) -> bool:
    return mode == "validation" if isinstance(case, Rule) else MODES[mode].suits(case)
