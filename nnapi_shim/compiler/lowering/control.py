"""The operations that call models."""

from collections.abc import Sequence
from contextlib import suppress

from nnapi_shim._enums import OperationCode
from nnapi_shim.compiler.lowering.builder import Builder, lowers
from nnapi_shim.graph import Tensor
from nnapi_shim.ops import Call
from nnapi_shim.ops.defs.control import subgraph
from nnapi_shim.primitives.control import Composite, If, While


@lowers(OperationCode.IF)
def _if(b: Builder, call: Call) -> Sequence[Tensor]:
    op = If(b.subgraph(subgraph(call, "then_model")), b.subgraph(subgraph(call, "else_model")))
    condition = b.reshape(call.condition, (1,))
    return b.add_many(op, [condition, *call.arguments], [t.type for t in call.results])


@lowers(OperationCode.WHILE)
def _while(b: Builder, call: Call) -> Sequence[Tensor]:
    condition, body = subgraph(call, "condition_model"), subgraph(call, "body_model")
    op = While(b.subgraph(condition), b.subgraph(body), is_timed=not call.extended)
    return b.add_many(op, call.arguments, [t.type for t in call.results])


def _attributes(text: bytes) -> dict[str, object]:
    """They are only hints, so those that cannot be read are left out."""
    import json  # Few models come here.

    with suppress(ValueError, RecursionError):
        if isinstance(attributes := json.loads(text), dict):
            return attributes
    return {}


@lowers(OperationCode.COMPOSITE)
def _composite(b: Builder, call: Call) -> Sequence[Tensor]:
    name, attributes = bytes(call.name).decode(errors="replace"), bytes(call.attributes)
    source = subgraph(call, "body")
    # The body is optimised where it is inlined, together with what surrounds it.
    body = b.bodies.get(source) or b.subgraph(source, optimized=False)
    if not body.has(If | While | Composite):  # Inlining renews tensors, but not a nested graph's.
        b.bodies[source] = body
    op = Composite(name, _attributes(attributes), body)
    return b.add_many(op, call.arguments, [t.type for t in call.results])
