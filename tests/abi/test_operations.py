"""Spoils a well-typed call of each operation in every way that the op table forbids."""

from dataclasses import replace

import pytest

from nnapi_shim._enums import EXTENSION_BASE
from nnapi_shim.client import Model, NnapiError, OperandCode, OperandType, OperationCode, ResultCode
from nnapi_shim.ops import OPS
from nnapi_shim.ops.slots import same

CODES = [code for code in OperandCode if code < EXTENSION_BASE]
# The operands of IF and WHILE follow from their subgraphs, not from the table.
OPERATIONS = [
    code
    for code in OperationCode
    if code < EXTENSION_BASE and code not in (OperationCode.IF, OperationCode.WHILE)
]


def operand_type(code, rank=None):
    shape = (1,) * (rank or 0) if code.name.startswith("TENSOR") else ()
    if code == OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL:
        return OperandType(code, shape or (1,), channel_scales=[1])
    return OperandType(code, shape, scale=float("QUANT" in code.name))


def refusal(operation, inputs, outputs):
    """Why addOperation refuses these operand types, or None."""
    model = Model()
    operands = [model.add_operand(type) for type in inputs]
    try:
        model.add_operation(operation, operands, outputs)
    except NnapiError as error:
        assert (error.function, error.code) == (
            "ANeuralNetworksModel_addOperation",
            ResultCode.BAD_DATA,
        )
        assert operation.name in error.reason
        return error.reason
    return None


def standard(forms):
    return [form for form in forms if not any(slot.wide_only for slot in form)]


def unrolled(form):
    return [slot for slot in form for _ in range(max(slot.repeated or 0, 1))]


class Call:
    """The longest form of an operation, on its first type."""

    def __init__(self, operation):
        self.operation = operation
        self.entry = OPS[operation]
        self.lead = self.entry.types[0]
        inputs, outputs = (
            unrolled(max(standard(forms), key=len))
            for forms in (self.entry.input_forms, self.entry.output_forms)
        )
        self.input_count = len(inputs)
        self.slots = inputs + outputs
        self.types = [operand_type(s.codes(self.lead, wide=False)[0], s.rank) for s in self.slots]

    def refusal(self, index=0, type=None):
        types = [*self.types[:index], type or self.types[index], *self.types[index + 1 :]]
        return refusal(self.operation, types[: self.input_count], types[self.input_count :])

    def forbidden_codes(self, index):
        """The types that no form has at this place, whatever the leading type."""
        is_input = index < self.input_count
        forms = standard(self.entry.input_forms if is_input else self.entry.output_forms)
        place = index if is_input else index - self.input_count
        rivals = [slots[place] for form in forms if place < len(slots := unrolled(form))]
        leads = self.entry.types if same in (slot.types for slot in rivals) else [self.lead]
        allowed = {code for slot in rivals for lead in leads for code in slot.codes(lead, False)}
        return [code for code in CODES if code not in allowed]


@pytest.fixture(params=OPERATIONS, ids=lambda code: code.name)
def call(request, monkeypatch):
    monkeypatch.setenv("NNAPI_SHIM_LOG", "off")
    monkeypatch.delenv("NNAPI_SHIM_LENIENT", raising=False)
    call = Call(request.param)
    assert call.refusal() is None
    return call


def test_a_wrong_type_is_refused(call):
    for index in range(len(call.slots)):
        forbidden = call.forbidden_codes(index)
        # Long signatures meet each type at some place, short ones at every place.
        step = max(1, len(call.slots) // 4)
        for code in forbidden[index % step :: step]:
            assert "operand" in call.refusal(index, operand_type(code, 1)), (index, code)


def test_a_wrong_count_is_refused(call):
    inputs, outputs = call.types[: call.input_count], call.types[call.input_count :]
    for side, forms in enumerate([call.entry.input_forms, call.entry.output_forms]):
        counts = {len(unrolled(form)) for form in standard(forms)}
        is_open = any(slot.repeated is not None for form in forms for slot in form)
        for count in {*range(1, min(counts) if is_open else max(counts) + 2)} - counts:
            lists = [inputs, outputs]
            lists[side] = (lists[side] * count)[:count]
            assert f"has {count} " in refusal(call.operation, *lists)


def test_a_wrong_rank_is_refused(call):
    for index, slot in enumerate(call.slots[: call.input_count]):
        ranks = [] if slot.rank is None else [slot.rank - 1, slot.rank + 1]
        ranks += [] if slot.max_rank is None else [slot.max_rank + 1]
        for rank in filter(None, ranks):
            reason = call.refusal(index, replace(call.types[index], shape=(1,) * rank))
            assert f"operand {index}" in reason
            assert "rank" in reason
