"""Matches a caller's operands to an entry of the table: the checks of Model_addOperation."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import lru_cache

from nnapi_shim._enums import EXTENSION_BASE, OperandCode, OperationCode
from nnapi_shim.graph import Node, OperandError, Origin, Tensor
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.operand_types import code_of, is_scalar
from nnapi_shim.ops.schema.slots import Form, Role, fit, same
from nnapi_shim.ops.schema.table import OPS, Op, Operator

_Codes = tuple[OperandCode, ...]


def bind(
    code: OperationCode,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    *,
    extended: bool = False,
    lenient: bool = False,
    origin: Origin | None = None,
) -> Node[Operator]:
    """The source node for an operation, or an OperandError that names what is wrong with it."""
    origin = origin or Origin.of(0, code.name)
    if code not in OPS:
        raise OperandError(f"{origin}: this operation is not implemented")
    codes = tuple(map(code_of, inputs)), tuple(map(code_of, outputs))
    try:
        operator, faults = _nearest(OPS[code], *codes, extended or code >= EXTENSION_BASE, lenient)
    except OperandError as error:
        raise OperandError(f"{origin}: {error}") from None
    call = Call(Node(operator, tuple(inputs), tuple(outputs), origin))
    for position, cause in faults:
        raise call.error((*inputs, *outputs)[position], cause)
    check_ranks(call)
    if operator.entry.check is not None:
        operator.entry.check(call)
    return _with_data_slots(call)


def signature(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Hashable:
    """All that a check or a shape rule can learn of operands, so that layers are worked out once.

    Constants and models count by their identity, which a front end gives to equal parameters.
    """
    seen = [x if x.is_constant or x.omitted or x.subgraph else x.type for x in (*inputs, *outputs)]
    return len(inputs), *seen


@lru_cache(maxsize=256)  # A model repeats a few combinations.
def _nearest(
    entry: Op, inputs: _Codes, outputs: _Codes, extended: bool, lenient: bool
) -> tuple[Operator, list[tuple[int, str]]]:
    """Forms of one length differ in their types. The nearest is the one that the caller meant."""
    input_forms = _fitting(entry.input_forms, len(inputs), extended, "inputs")
    output_form, *_ = _fitting(entry.output_forms, len(outputs), extended, "outputs")
    operators = (Operator(entry, form, output_form, extended, lenient) for form in input_forms)
    return min(
        ((op, _type_faults(op, inputs + outputs)) for op in operators),
        key=lambda pair: len(pair[1]),
    )


def _with_data_slots(call: Call) -> Node[Operator]:
    op = call.node.op
    if not any(slot.is_data for _, slot in op.parameters):
        return call.node
    slots = tuple(
        slot._replace(role=Role.DATA) if slot.is_data and slot.is_data(call) else slot
        for slot in op.input_slots
    )
    return replace(call.node, op=replace(op, input_slots=slots))


def _fitting(forms: Sequence[Form], count: int, extended: bool, kind: str) -> list[Form]:
    allowed = [form for form in forms if extended or not any(slot.extended_only for slot in form)]
    fitted = [slots for form in allowed if (slots := fit(form, count)) is not None]
    if not fitted:
        counts = " or ".join(dict.fromkeys(map(_count_of, sorted(allowed, key=len))))
        raise OperandError(f"has {count} {kind} but takes {counts}")
    return fitted


def _count_of(form: Form) -> str:
    repeats = [slot.repeated for slot in form if slot.repeated is not None]
    return f"at least {len(form) - 1 + repeats[0]}" if repeats else str(len(form))


def _type_faults(op: Operator, codes: _Codes) -> list[tuple[int, str]]:
    """The position of each operand of a wrong type, and what it must be."""
    slots = op.slots
    leader = next((position for position, slot in enumerate(slots) if slot.types is same), 0)
    leading_types = op.entry.types + op.entry.extended_types if op.extended else op.entry.types
    expected = {leader: leading_types}
    if codes[leader] in leading_types:
        expected = dict(enumerate(slot.codes(codes[leader], op.extended) for slot in slots))
    return [
        (position, f"must be {' or '.join(code.name for code in dict.fromkeys(allowed))}")
        for position, allowed in expected.items()
        if codes[position] not in allowed
    ]


def check_ranks(call: Call) -> None:
    """Checks the ranks of the inputs, as far as they are known."""
    op = call.node.op
    for position, slot in op.ranked:
        tensor = call.node.inputs[position]
        if (dims := tensor.type.dims) is None or tensor.omitted or is_scalar(tensor.type):
            continue
        if slot.rank is not None and len(dims) != slot.rank:
            raise call.error(tensor, f"must have rank {slot.rank}")
        if (
            slot.max_rank is not None
            and len(dims) > slot.max_rank
            and not (op.extended or op.lenient)
        ):
            raise call.error(
                tensor, f"must have a rank of at most {slot.max_rank}, unless NNAPI_SHIM_LENIENT=1"
            )
