"""The operations: each is declared once, with its operands, checks, shapes and a reference."""

from nnapi_shim.ops.schema.binding import bind
from nnapi_shim.ops.schema.call import Call
from nnapi_shim.ops.schema.evaluation import evaluate, infer
from nnapi_shim.ops.schema.table import OPS, Op, Operator

__all__ = ["OPS", "Call", "Op", "Operator", "bind", "evaluate", "infer"]
