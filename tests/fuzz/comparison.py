"""Runs one operation through the C API, on the default device and on the reference.

Rounding is the conformance suite's subject. The bounds here are to catch results that are garbage.
"""

import math
import os
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import numpy as np

from nnapi_shim import ops
from nnapi_shim._enums import EXTENSION_BASE, ResultCode
from nnapi_shim._ffi import ffi
from nnapi_shim.client import Compilation, Execution, Model, NnapiError
from nnapi_shim.client._types import c_type
from nnapi_shim.conformance.cases import Lifetime
from nnapi_shim.conformance.judge import Tolerance, TrialError, compare
from nnapi_shim.conformance.suite.export import operand_type
from nnapi_shim.graph import ModelError, Tensor
from nnapi_shim.ops.schema.operand_types import is_scalar
from tests.support.descriptors import add_operand, for_callers
from tests.support.guard import guarded
from tests.support.memory import capped

# An operation with a larger operand is compiled, but would take too long to run.
MAX_ELEMENTS = 1 << 19
_EMPTY_INPUTS = {("org.nnapi_shim.tflite", ffi.integer_const("SHIM_ATTRIBUTE_EMPTY_INPUTS")): b""}
_SHARE_OF_RANGE = {np.float16: 2e-2, np.float32: 1e-3, np.complex64: 1e-3}
# Beyond this, float32 overflows or cancels where the reference's float64 does not.
_TAME = 1e4
_TAME_SCALE = 1e12


@contextmanager
def within_memory():
    """CUDA maps far more than it uses, so a campaign on the GPU has no cap."""
    with nullcontext() if os.environ.get("NNAPI_SHIM_DEVICE") == "shim-cuda" else capped():
        yield


class Subject:
    """An operation whose outputs' shapes are left open, compiled for one device."""

    def __init__(self, step, device=None, threads=1, is_open=lambda size: False):
        """`is_open` picks the sizes of the inputs that the model leaves unknown."""
        self.node = node = step.node
        self._is_open = is_open
        self.fed = [t for t in dict.fromkeys(node.inputs) if _is_fed(t, step.lifetimes)]
        model = Model()
        operands = {t: self._operand(model, t) for t in dict.fromkeys(node.inputs)}
        code = node.op.code % EXTENSION_BASE + EXTENSION_BASE * node.op.extended
        outputs = [add_operand(model, operand_type(t.type)) for t in node.outputs]
        model.add_operation(code, [operands[t] for t in node.inputs], outputs)
        model.finish([operands[t] for t in self.fed], outputs)
        self._compilation = Compilation(model, device and [device], threads=threads)

    def _operand(self, model, tensor):
        type = operand_type(tensor.type)
        if tensor in self.fed and not tensor.type.per_axis:
            type = replace(type, shape=tuple(0 if self._is_open(n) else n for n in type.shape))
        operand = add_operand(model, type)
        if tensor.omitted:
            model._set("Value", operand, ffi.NULL, 0)
        elif tensor not in self.fed:
            model._set_value(operand, guarded(tensor.array))
        return operand

    def run(self, sizes, values=None):
        """With outputs of so many elements. `values` replaces those of some inputs."""
        execution = Execution(self._compilation, attributes=_EMPTY_INPUTS)
        for index, tensor in enumerate(self.fed):
            _set_input(execution, index, tensor, guarded((values or {}).get(tensor, tensor.array)))
        rooms = zip(sizes, self.node.outputs, strict=True)
        buffers = [guarded(np.ones(max(size, 1), t.dtype)) for size, t in rooms]
        for index, buffer in enumerate(buffers):
            execution.set_output(index, buffer.view(np.uint8).data)
        execution.compute()
        shapes = map(execution.output_shape, range(len(buffers)))
        return [b[: math.prod(s)].reshape(s) for b, s in zip(buffers, shapes, strict=True)]


def _is_fed(tensor, lifetimes):
    if tensor.omitted:
        return False
    is_constant = lifetimes.get(tensor, Lifetime.INPUT) is not Lifetime.INPUT
    return not (is_constant and 0 < tensor.size <= MAX_ELEMENTS)


def _set_input(execution, index, tensor, array):
    if array.size:
        execution.set_input(index, array)
    else:  # The client would pass no type, and the model's 0 is an unknown size.
        struct, _sizes = c_type(for_callers(operand_type(tensor.type)))
        execution._call("setInput", index, struct, ffi.NULL, 0)


def attempt(action):
    """The action's result, or the error that the library gave. That must be one it means."""
    try:
        return action()
    except NnapiError as error:
        if "internal error" in error.reason:
            raise
        return error


def opened(step):
    """The step with outputs of unknown shape."""
    types = (t.type if is_scalar(t.type) else t.type.with_shape(None) for t in step.node.outputs)
    return step._replace(node=replace(step.node, outputs=tuple(map(Tensor, types))))


def output_sizes(node):
    """A guess where the operation is invalid, or its shapes depend on data."""
    try:
        bound = ops.bind(node.op.code, node.inputs, node.outputs, extended=node.op.extended)
        outputs = ops.infer(bound, node.inputs).outputs
    except ModelError:
        outputs = node.outputs
    return [t.size if t.type.has_shape else MAX_ELEMENTS // 16 for t in outputs]


def judge(node, actual, expected):
    """Each is a list of arrays or an error. True if they agree, False if both are errors."""
    errors = [each for each in (actual, expected) if isinstance(each, NnapiError)]
    if len(errors) == 2:
        return False
    if isinstance(expected, NnapiError):
        is_empty = not any(array.size for array in actual)  # Then a plan reads no index.
        if is_empty or expected.code == ResultCode.OUT_OF_MEMORY:
            return False
    if errors:
        side = "the reference" if errors[0] is expected else "the default device"
        raise TrialError(f"{node.op}: only {side} fails: {errors[0]}")
    is_tame = not node.op.entry.is_random and all(map(_is_tame, node.inputs + node.outputs))
    outputs = zip(node.op.output_slots, node.outputs, actual, expected, strict=True)
    for slot, tensor, got, wanted in outputs:
        is_judged = got.shape != wanted.shape or (is_tame and slot.name != "scratch")
        if is_judged and (fault := _compare(tensor.type, got, wanted)):
            raise TrialError(f"{node.op}: {slot.name}, {tensor.type}: {fault}")
    return True


def _is_tame(tensor):
    if tensor.dtype.kind not in "fc":
        return not tensor.type.scale or 1 / _TAME_SCALE < tensor.type.scale < _TAME_SCALE
    sizes = np.abs([] if tensor.value is None else tensor.value[tensor.value != 0])
    return bool(((sizes > 1 / _TAME_SCALE) & (sizes < _TAME)).all())


def _compare(type, got, wanted):
    share = _SHARE_OF_RANGE.get(type.dtype.type)
    if share is None or got.shape != wanted.shape:
        return compare(got, wanted, Tolerance(int(type.is_quantized)))
    got, wanted = (x.reshape(-1).view(x.real.dtype) for x in (got, wanted))
    kept = np.isfinite(wanted)
    reach = float(np.abs(wanted[kept]).max(initial=1))
    # A result may round to infinity, or a factor of it overflow in float32, as in TFLite.
    edge = min(np.finfo(got.dtype).max * (1 - share), np.finfo(np.float32).max / _TAME_SCALE)
    kept &= ~(np.isinf(got) & (np.sign(got) * wanted > edge))
    if np.isinf(wanted).any():  # Then partial sums may overflow both ways, and add up to NaN.
        kept &= ~(np.isnan(got) & (np.abs(wanted) > edge))
    return compare(got[kept], wanted[kept], Tolerance(share * reach))
