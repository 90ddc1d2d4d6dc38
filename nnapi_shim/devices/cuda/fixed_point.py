"""Arithmetic on int16. It gives the bytes that shim-cpu's kernels give."""

from functools import lru_cache

import numpy as np

from nnapi_shim._enums import BinaryFunction
from nnapi_shim.devices.cuda.emitter import Emitter, emits
from nnapi_shim.devices.cuda.fusion import expression_of
from nnapi_shim.devices.cuda.maps import MAX_INPUTS, run_width
from nnapi_shim.devices.cuda.routine import Routine, Run, Values
from nnapi_shim.devices.cuda.source import literal
from nnapi_shim.graph import Element, Node, Tensor, TensorType
from nnapi_shim.numerics.quantization import stored_bounds
from nnapi_shim.primitives.fixed_point import Int16Binary, RescaleSums, Rounding, SplitBytes

_OPERATORS = {BinaryFunction.ADD: "+", BinaryFunction.SUB: "-", BinaryFunction.MUL: "*"}


def _doubles(rounding: Rounding) -> str:
    return ", ".join(float(value).hex() for value in rounding)


@emits(SplitBytes)
def _split(emit: Emitter, node: Node[SplitBytes]) -> None:
    (x,) = node.inputs
    width = run_width(x, x.size)
    emit.each("split_bytes", {"WIDTH": width}, [x, *node.outputs], x.size // width)


@lru_cache(MAX_INPUTS)
def _table(op: RescaleSums, length: int) -> Tensor:
    """No tensor holds doubles, so this one has their bits."""
    return Tensor(TensorType(Element.INT64)).with_value(op.table(length).view(np.int64))


@expression_of(RescaleSums)
def _rescale(code: Routine, node: Node[RescaleSums], run: Run) -> Values:
    op, y = node.op, node.output
    length, bounds = y.shape[-1], literal(stored_bounds(op.clamp, y.type))
    table, rows = _table(op, length), (y.size // length, length)
    settings = (code.view(table, rows, (0, 1), run, row * length) for row in range(table.shape[0]))

    def compute(*values: str) -> str:
        terms = (f"{term} * {weight}.0" for term, weight in zip(values, op.weights, strict=False))
        bias, factor, nudge = (f"double_of_bits({bits})" for bits in values[len(op.weights) :])
        return f"stored_int16({' + '.join([bias, *terms])}, {factor}, {nudge}, {bounds})"

    return list(map(compute, *(code.values(x, run) for x in node.inputs), *settings))


@expression_of(Int16Binary)
def _binary(code: Routine, node: Node[Int16Binary], run: Run) -> Values:
    op, y = node.op, node.output
    bounds = literal(stored_bounds(op.clamp, y.type))
    forms = [f"rounded_operand({{}}, {_doubles(by)})" for by in op.operands] or ["{}", "{}"]
    exact = f" {_OPERATORS[op.function]} ".join(forms)
    form = f"stored_int16({exact}, {_doubles(op.result)}, {bounds})"
    return list(map(form.format, *(code.broadcast(x, y.shape, run) for x in node.inputs)))
