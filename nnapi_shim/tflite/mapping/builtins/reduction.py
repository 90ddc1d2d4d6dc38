"""Reductions, softmax and normalisation."""

import math

from nnapi_shim._enums import OperationCode as Op
from nnapi_shim.tflite.mapping.builder import Argument, Builder
from nnapi_shim.tflite.mapping.builtins.elementwise import (
    UNSCALED,
    float_like,
    is_narrow_integer,
    require_scales,
    spanning,
    stored_alike,
)
from nnapi_shim.tflite.mapping.builtins.table import builtin, direct
from nnapi_shim.tflite.model.graph import Node
from nnapi_shim.tflite.model.refusals import Unsupported

# The window reaches `radius` both ways, as in the host's usual kernel. Its reference kernel stops
# one short on the far side.
direct("LOCAL_RESPONSE_NORMALIZATION", "radius", "bias", "alpha", "beta")
direct("RFFT2D")


@builtin("REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN")
def reduce(builder: Builder, node: Node) -> None:
    x, axes, (y,) = node.required(0), builder.as_vector(node.required(1)), node.outputs
    op = Op.REDUCE_SUM if node.name == "SUM" else Op[node.name]
    keep_dims = int(node.params.keep_dims) if op == Op.MEAN else node.params.keep_dims
    builder.emit(op, [x, axes, keep_dims], [y], extended=not stored_alike(x, y))


@builtin("MEAN", "SUM", limits=UNSCALED)
def total(builder: Builder, node: Node) -> None:
    require_scales(node.required(0), *node.outputs)
    reduce(builder, node)


@builtin("REDUCE_PROD", limits="8- and 16-bit integers")
def product(builder: Builder, node: Node) -> None:
    if is_narrow_integer(node.required(0)):
        raise Unsupported("the host rounds a product of 8- or 16-bit integers after every factor")
    reduce(builder, node)


def _axis(node: Node) -> Argument:
    """A scalar where it can be one, which the standard form needs."""
    axis = node.required(1)
    return int(axis.value.item()) if axis.is_constant and axis.value.size == 1 else axis


@builtin("ARG_MAX", "ARG_MIN")
def index(builder: Builder, node: Node) -> None:
    """The host passes over a leading NaN. NNAPI says nothing of NaN."""
    x = node.required(0)
    skips_nan = x.is_float and builder.has_extension
    builder.emit(Op[node.name.replace("_", "")], [x, _axis(node)], node.outputs, dialect=skips_nan)


@builtin("CUMSUM")
def cumulative_sum(builder: Builder, node: Node) -> None:
    flags = [node.params.exclusive, node.params.reverse]
    builder.emit(Op.CUMSUM, [node.required(0), _axis(node), *flags], node.outputs)


@builtin(
    "SOFTMAX", limits="a beta that is not positive; a quantised output that does not span 0 to 1"
)
def softmax(builder: Builder, node: Node) -> None:
    x, (y,) = node.required(0), node.outputs
    require_scales(x)
    if not node.params.beta > 0:
        raise Unsupported("its beta is not positive, which the host's kernels do not expect")
    exact = spanning(y, -1 if x.dtype == "int16" else 0, 1)
    if y.zero_point != exact.zero_point or not math.isclose(y.scale, exact.scale, rel_tol=1e-3):
        builder.host_differs(
            "its output does not span 0 to 1, as the host's reference kernel assumes"
        )
        exact = y
    # Converters also write a scale of 1/65535, which the host takes to mean 1/65536.
    result = y if stored_alike(y, exact) else builder.temporary(exact, y.shape)
    builder.emit(Op.SOFTMAX, [x, float_like(x, node.params.beta)], [result])
    if result is not y:
        builder.emit(Op.CAST, [result], [y], extended=True)


@builtin("LOG_SOFTMAX", limits=UNSCALED)
def log_softmax(builder: Builder, node: Node) -> None:
    x = node.required(0)
    require_scales(x, *node.outputs)
    builder.emit(Op.LOG_SOFTMAX, [x, float_like(x, 1.0), -1], node.outputs)


@builtin("L2_NORMALIZATION")
def l2_normalization(builder: Builder, node: Node) -> None:
    if node.params.fused_activation_function:
        raise Unsupported("it has a fused activation, which the host refuses")
    builder.emit(Op.L2_NORMALIZATION, node.operands, node.outputs)
