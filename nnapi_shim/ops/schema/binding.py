"""Matches a caller's operands to an entry of the table: the checks of Model_addOperation."""

from collections.abc import Sequence
from dataclasses import replace

from nnapi_shim._enums import EXTENSION_BASE, OperationCode
from nnapi_shim.graph import Node, OperandError, Origin, Tensor
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.operand_types import code_of, is_scalar
from nnapi_shim.ops.schema.slots import Form, Role, fit, same
from nnapi_shim.ops.schema.table import OPS, Operator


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
    entry = OPS[code]
    extended = extended or code >= EXTENSION_BASE
    input_forms = _fitting(entry.input_forms, len(inputs), extended, f"{origin}: has", "inputs")
    output_form, *_ = _fitting(
        entry.output_forms, len(outputs), extended, f"{origin}: has", "outputs"
    )

    # Forms of one length differ in their types. The nearest is the one that the caller meant.
    operators = [Operator(entry, form, output_form, extended, lenient) for form in input_forms]
    nodes = [Node(operator, tuple(inputs), tuple(outputs), origin) for operator in operators]
    node, faults = min(((n, _type_faults(n)) for n in nodes), key=lambda pair: len(pair[1]))
    call = Call(node)
    if faults:
        raise call.error(*faults[0])
    check_ranks(call)
    if entry.check is not None:
        entry.check(call)
    return _with_data_slots(call)


def _with_data_slots(call: Call) -> Node[Operator]:
    op = call.node.op
    slots = tuple(
        replace(slot, role=Role.DATA) if slot.is_data and slot.is_data(call) else slot
        for slot in op.input_slots
    )
    if slots == op.input_slots:
        return call.node
    return replace(call.node, op=replace(op, input_slots=slots))


def _fitting(
    forms: Sequence[Form], count: int, extended: bool, subject: str, kind: str
) -> list[Form]:
    allowed = [form for form in forms if extended or not any(slot.extended_only for slot in form)]
    fitted = [slots for form in allowed if (slots := fit(form, count)) is not None]
    if not fitted:
        counts = " or ".join(dict.fromkeys(map(_count_of, sorted(allowed, key=len))))
        raise OperandError(f"{subject} {count} {kind} but takes {counts}")
    return fitted


def _count_of(form: Form) -> str:
    repeats = [slot.repeated for slot in form if slot.repeated is not None]
    return f"at least {len(form) - 1 + repeats[0]}" if repeats else str(len(form))


def _type_faults(node: Node[Operator]) -> list[tuple[Tensor, str]]:
    op = node.op
    operands = list(zip(op.input_slots + op.output_slots, node.inputs + node.outputs, strict=True))
    leader = next((tensor for slot, tensor in operands if slot.types is same), operands[0][1])
    leading_types = op.entry.types + op.entry.extended_types if op.extended else op.entry.types
    if code_of(leader) in leading_types:
        expected = [(tensor, slot.codes(code_of(leader), op.extended)) for slot, tensor in operands]
    else:
        expected = [(leader, leading_types)]
    return [
        (tensor, f"must be {' or '.join(code.name for code in dict.fromkeys(codes))}")
        for tensor, codes in expected
        if code_of(tensor) not in codes
    ]


def check_ranks(call: Call) -> None:
    """Checks the ranks of the inputs, as far as they are known."""
    op = call.node.op
    for slot, tensor in zip(op.input_slots, call.node.inputs, strict=True):
        dims = tensor.type.dims
        if dims is None or tensor.omitted or is_scalar(tensor.type):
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
