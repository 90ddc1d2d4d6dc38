"""The operations: a module for each family, declaring operands, checks, shapes and a reference."""

from nnapi_shim.ops.binding import bind
from nnapi_shim.ops.call import Call
from nnapi_shim.ops.evaluation import evaluate, infer
from nnapi_shim.ops.table import OPS, Op, Operator

__all__ = ["OPS", "Call", "Op", "Operator", "bind", "evaluate", "infer"]

OPS.import_common(
    "arithmetic",
    "arrangement",
    "conversion",
    "convolution",
    "dense",
    "normalization",
    "padding",
    "pooling",
    "products",
    "reduction",
    "resizing",
    "shapes",
    "slicing",
    "unary",
)
