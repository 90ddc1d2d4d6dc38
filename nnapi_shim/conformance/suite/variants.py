"""The types and forms in which the op table lets a standard operation be called."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nnapi_shim._enums import EXTENSION_BASE, OperandCode, OperationCode
from nnapi_shim.ops import OPS, Op
from nnapi_shim.ops.schema.slots import S8, Form, Slot

# The operands of IF and WHILE follow from their subgraphs, and not from the table.
_CONTROL_FLOW = (OperationCode.IF, OperationCode.WHILE)
TABULATED = [
    OPS[code] for code in sorted(OPS) if code < EXTENSION_BASE and code not in _CONTROL_FLOW
]

# Android lets these through Model_addOperation, but the specification does not list them.
_UNSPECIFIED = {(OperationCode.DIV, S8)}
_MIN_CASES = 4


class Variant(NamedTuple):
    op: Op
    types: tuple[OperandCode, ...]  # The leading type, and that of each slot which has a choice.
    codes: dict[str, OperandCode]  # By slot.
    inputs: Form
    outputs: Form
    number: int  # Among the variants with these types.

    @property
    def name(self) -> str:
        return case_name(self.op.code, self.types, self.number)


def case_name(
    code: OperationCode, types: Sequence[OperandCode], number: int, family: str = "op"
) -> str:
    """No name is part of another, so that a filter can pick any one case."""
    labels = "-".join(type.name.removeprefix("TENSOR_") for type in types)
    return f"{family}.{code.name}.{labels}.{number:02}".lower()


def standard(forms: Sequence[Form]) -> list[Form]:
    return [form for form in forms if not any(slot.extended_only for slot in form)]


def is_ever_omitted(slot: Slot) -> bool:
    """Android's own kernels need the optional scalars, which are the operands with a default."""
    return slot.omittable and slot.default is None


def variants(op: Op) -> Iterator[Variant]:
    """For each choice of types: each form twice, and enough for every choice of a parameter."""
    forms = list(itertools.product(standard(op.input_forms), standard(op.output_forms)))
    slots = [slot for slot in op.slots.values() if not slot.extended_only]
    omittable = sum(map(is_ever_omitted, slots))
    count = max(_MIN_CASES, 2 * len(forms), omittable, *(len(s.choices or ()) for s in slots))
    for lead in op.types:
        if (op.code, lead) in _UNSPECIFIED:
            continue
        options = {slot.name: slot.codes(lead, extended=False) for slot in slots}
        for chosen in itertools.product(*options.values()):
            codes = dict(zip(options, chosen, strict=True))
            types = (lead, *(code for name, code in codes.items() if len(options[name]) > 1))
            for number in range(count):
                yield Variant(op, types, codes, *forms[number // 2 % len(forms)], number)
