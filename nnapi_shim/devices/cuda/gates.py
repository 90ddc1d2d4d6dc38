"""The product of rows with a recurrent layer's weights."""

import math
from typing import NamedTuple

from nnapi_shim.devices.cuda.emitter import Emitter, emits
from nnapi_shim.devices.cuda.source import Defines, Value
from nnapi_shim.devices.cuda.thread_groups import WARP, power_of_two
from nnapi_shim.devices.emitting import Args
from nnapi_shim.graph import ABSENT, Node, Tensor
from nnapi_shim.numerics.recurrence import Arithmetic, DynamicRange
from nnapi_shim.numerics.rounding import ceil_div
from nnapi_shim.plan.buffers import Ref
from nnapi_shim.primitives.recurrent import Gates

_THREADS = 128
_MAX_ROWS = 4  # That share the weights that a warp loads.


class Rows(NamedTuple):
    """Where the first row of a matrix like this tensor lies, and how far apart the rows are."""

    like: Tensor
    ref: Ref
    stride: int

    @staticmethod
    def of(emit: Emitter, tensor: Tensor) -> "Rows":
        return Rows(tensor, emit.ref(tensor), tensor.shape[-1])


class Finish(NamedTuple):
    """The macros and the further arguments that say what becomes of the sums."""

    defines: Defines
    args: Args = ()


def activated(activation: str = "NONE", clip: float = math.inf) -> Finish:
    """Sums in fixed point are left as they are."""
    return Finish({"IS_LSTM": False, "ACTIVATION": activation, "CLIP": float(clip)})


def arithmetic_defines(arithmetic: Arithmetic) -> dict[str, Value]:
    """The macros of `kernels/gate_sums.cuh`."""
    if arithmetic is None:
        return {"ARITHMETIC": "FLOAT"}
    kind = "DYNAMIC_RANGE" if isinstance(arithmetic, DynamicRange) else "FIXED_POINT"
    fields = {name.upper(): value for name, value in arithmetic._asdict().items()}
    return {"ARITHMETIC": kind, "WEIGHT_ZERO_POINT": 0, **fields}


def multiply(
    emit: Emitter,
    batch: int,
    x: Rows,
    weights: Tensor,
    arithmetic: Arithmetic,
    y: Rows,
    finish: Finish,
    *,
    bias: Tensor = ABSENT,
    addend: Rows | None = None,
) -> None:
    gates, units, depth = weights.shape
    rows = min(power_of_two(batch), _MAX_ROWS)
    defines: Defines = {
        **arithmetic_defines(arithmetic),
        "GATES": gates,
        "UNITS": units,
        "DEPTH": depth,
        "CONSTANT_WEIGHTS": weights.is_constant,
        "BATCH": batch,
        "ROWS": rows,
        "X_STRIDE": x.stride,
        "ADDEND_STRIDE": addend.stride if addend else 0,
        "Y_STRIDE": y.stride,
        "OUTPUT_TYPE": y.like.dtype,
        **finish.defines,
    }
    blocks = ceil_div(ceil_div(batch, rows) * units * WARP, _THREADS)
    args: Args = [x.ref, weights, bias, addend.ref if addend else None, y.ref, *finish.args]
    emit.launch("gates", defines, args, blocks, _THREADS)


@emits(Gates)
def _gates(emit: Emitter, node: Node[Gates]) -> None:
    x, weights, bias, addend = node.inputs
    multiply(
        emit,
        math.prod(x.shape[:-1]),
        Rows.of(emit, x),
        weights,
        node.op.arithmetic,
        Rows.of(emit, node.output),
        activated(),
        bias=bias,
        addend=None if addend.omitted else Rows.of(emit, addend),
    )
