"""IF and WHILE."""

from collections.abc import Sequence

from nnapi_shim._enums import OperationCode
from nnapi_shim.compiler.lowering.builder import Builder, lowers
from nnapi_shim.graph import Tensor
from nnapi_shim.ops import Call
from nnapi_shim.ops.defs.control import subgraph
from nnapi_shim.primitives.control import If, While


@lowers(OperationCode.IF)
def _if(b: Builder, call: Call) -> Sequence[Tensor]:
    op = If(b.subgraph(subgraph(call, "then_model")), b.subgraph(subgraph(call, "else_model")))
    return b.add_many(op, [call.condition, *call.arguments], [t.type for t in call.results])


@lowers(OperationCode.WHILE)
def _while(b: Builder, call: Call) -> Sequence[Tensor]:
    condition, body = subgraph(call, "condition_model"), subgraph(call, "body_model")
    op = While(b.subgraph(condition), b.subgraph(body))
    return b.add_many(op, call.arguments, [t.type for t in call.results])
