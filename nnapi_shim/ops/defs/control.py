"""The operations that call models. Only their operands are declared here: the runtime runs them."""

from collections.abc import Sequence
from functools import partial

from nnapi_shim._enums import OperandCode, OperationCode
from nnapi_shim.graph import UNKNOWN, Graph, Tensor, TensorType
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.operand_types import code_of, declared_type
from nnapi_shim.ops.schema.slots import BOOL8, U8, Slot, parameter
from nnapi_shim.ops.schema.table import Op, Operator

_ANY = tuple(code for code in OperandCode if code != OperandCode.MODEL)
_ARGUMENTS = Slot("arguments", _ANY, omittable=True, repeated=0)
_RESULTS = (Slot("results", _ANY, repeated=1),)
_CONDITION = declared_type(BOOL8, (1,))


def subgraph(call: Call, name: str) -> Graph[Operator]:
    operand = call.operand(name)
    if operand is None or operand.subgraph is None:
        raise call.error(name, "has no model as its value")
    return operand.subgraph


def loop_state(call: Call) -> list[Tensor]:
    """The initial values of the arguments that WHILE's body replaces."""
    state: list[Tensor] = call.arguments[: len(subgraph(call, "body_model").outputs)]
    for tensor in state:
        call.require(not tensor.omitted, tensor, "may not be omitted")
    return state


def _compatible(a: TensorType, b: TensorType) -> bool:
    if (code_of(a), a.quantization) != (code_of(b), b.quantization):
        return False
    if a.dims is None or b.dims is None:
        return True
    sizes = zip(a.dims, b.dims, strict=False)
    return len(a.dims) == len(b.dims) and all(m == n or UNKNOWN in (m, n) for m, n in sizes)


def _is_condition(call: Call, tensor: Tensor) -> bool:
    """The extended forms take any shape of one element, and check that once it is known."""
    if call.extended:
        return code_of(tensor) == BOOL8 and (not tensor.type.has_shape or tensor.size == 1)
    return tensor.type.has_shape and _compatible(tensor.type, _CONDITION)


def check_condition(call: Call, tensor: Tensor) -> None:
    call.require(_is_condition(call, tensor), "condition", f"must be {_CONDITION}")


def _match(
    call: Call, name: str, kind: str, inner: Sequence[Tensor], outer: Sequence[Tensor]
) -> None:
    call.require(len(inner) == len(outer), name, f"has {len(inner)} {kind}s, not {len(outer)}")
    for index, (a, b) in enumerate(zip(inner, outer, strict=True)):
        fits = _compatible(a.type, b.type)
        call.require(fits, name, f"has {a.type} for {kind} {index}, which does not fit {b.type}")


def _check_callee(call: Call, name: str) -> None:
    model = subgraph(call, name)
    _match(call, name, "input", model.inputs, call.arguments)
    _match(call, name, "output", model.outputs, call.results)


def _check_if(call: Call) -> None:
    check_condition(call, call.node.inputs[0])
    _check_callee(call, "then_model")
    _check_callee(call, "else_model")


def _check_while(call: Call) -> None:
    """The body's outputs replace its leading inputs, and a prefix of those is WHILE's result."""
    condition, body = subgraph(call, "condition_model"), subgraph(call, "body_model")
    _match(call, "condition_model", "input", condition.inputs, call.arguments)
    gives_flag = [_is_condition(call, flag) for flag in condition.outputs] == [True]
    call.require(gives_flag, "condition_model", f"must have one output, {_CONDITION}")
    _match(call, "body_model", "input", body.inputs, call.arguments)
    _match(call, "body_model", "output", body.outputs, body.inputs[: len(body.outputs)])
    _match(call, "body_model", "output", body.outputs[: len(call.results)], call.results)


Op(
    code=OperationCode.IF,
    types=(BOOL8,),
    inputs=(
        Slot("condition"),
        Slot("then_model", OperandCode.MODEL),
        Slot("else_model", OperandCode.MODEL),
        _ARGUMENTS,
    ),
    outputs=_RESULTS,
    check=_check_if,
    shape=None,
    reference=None,
)

# The extended form has no time limit, as the loops of TFLite and ONNX have none.
Op(
    code=OperationCode.WHILE,
    types=(OperandCode.MODEL,),
    inputs=(Slot("condition_model"), Slot("body_model"), _ARGUMENTS._replace(repeated=1)),
    outputs=_RESULTS,
    check=_check_while,
    shape=None,
    reference=None,
)

# It computes what its body does. The name, in UTF-8, and the attributes, a JSON object, may let
# the compiler use a primitive instead. Their scales and zero points play no part.
Op(
    code=OperationCode.COMPOSITE,
    types=(OperandCode.MODEL,),
    inputs=(
        Slot("body"),
        parameter("name", U8, rank=1, omittable=True, default=()),
        parameter("attributes", U8, rank=1, omittable=True, default=()),
        _ARGUMENTS,
    ),
    outputs=_RESULTS,
    check=partial(_check_callee, name="body"),
    shape=None,
    reference=None,
)
