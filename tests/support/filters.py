"""Layers with filters, in each family of types, with scales that keep the results spread out."""

import math
from dataclasses import replace

import numpy as np

from nnapi_shim._enums import OperandCode
from nnapi_shim.devices import CpuDevice
from nnapi_shim.graph import Element, PerBlock, Tensor
from nnapi_shim.graph.constant import Stored
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.steps import kernel_calls
from tests.support.graphs import GraphBuilder, tensor_type

F32, I32 = OperandCode.TENSOR_FLOAT32, OperandCode.TENSOR_INT32
FAMILIES = {
    "float32": F32,
    "int8": OperandCode.TENSOR_QUANT8_ASYMM_SIGNED,
    "uint8": OperandCode.TENSOR_QUANT8_ASYMM,
}
SAME, VALID = 1, 2
NONE, RELU, RELU6 = 0, 1, 3


class Network(GraphBuilder):
    """Int8 filters have a scale for each channel, and uint8 ones a zero point."""

    def __init__(self, family, *, fed_filters=False):
        super().__init__()
        self.code = FAMILIES[family]
        self.parameter = self.input if fed_filters else self.constant

    def activations(self):
        """The scale and zero point of a new tensor."""
        if self.code == F32:
            return ()
        middle = 128 if self.code == FAMILIES["uint8"] else 0
        return self.rng.uniform(0.02, 0.03), middle + int(self.rng.integers(-40, 40))

    def result(self):
        return tensor_type(self.code, None, *self.activations())

    def image(self, *shape):
        return self.input(self.code, shape, *self.activations())

    def filter(self, x, shape, axis=0):
        """The weights and the bias."""
        outputs = shape[axis]
        scale = math.sqrt(outputs / math.prod(shape))
        if self.code == F32:
            weights = self.rng.uniform(-scale, scale, shape)
            return self.parameter(F32, shape, value=weights), self.parameter(F32, (outputs,))
        bias = self.rng.integers(-3000, 3000, outputs)
        if self.code == FAMILIES["uint8"]:
            weights = self.parameter(self.code, shape, scale / 128, 141)
            return weights, self.parameter(I32, (outputs,), x.type.scale * scale / 128, value=bias)
        channels = axis, self.rng.uniform(0.5, 1.5, outputs) * scale / 128
        code = OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL
        weights = self.parameter(code, shape, channels=channels)
        return weights, self.parameter(I32, (outputs,), value=bias)

    def conv(self, x, inputs, outputs, size=1, stride=1, dilation=1, padding=SAME, clamp=NONE):
        """Sizes are a number or (rows, columns). Explicit padding is (left, right, top, bottom)."""
        operands = self.filter(x, (outputs, *_pair(size), inputs))
        options = *_window(padding, stride), clamp, False, *_pair(dilation)[::-1]
        return self.op("CONV_2D", x, *operands, *options, out=self.result())

    def image_on_steps(self, batch, *shape):
        """Float32 images, each with a range of its own, that lose nothing by being quantised."""
        steps = self.rng.integers(0, 256, (batch, math.prod(shape)))
        steps[:, :2] = 0, 255
        values = (steps - self.rng.integers(0, 256, (batch, 1))) / 2.0 ** (8 + np.c_[:batch] % 3)
        return self.input(F32, (batch, *shape), value=self.rng.permuted(values, axis=1))

    def dynamic_conv(self, x, inputs, outputs, size=1, stride=1, dilation=1, padding=SAME):
        shape = outputs, *_pair(size), inputs
        scales = self.rng.uniform(0.5, 1.5, outputs) / 128 / math.prod(shape[1:]) ** 0.5
        code = OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL
        operands = self.constant(code, shape, channels=(0, scales)), self.constant(F32, (outputs,))
        options = *_window(padding, stride), NONE, False, *_pair(dilation)[::-1]
        return self.op("CONV_2D", x, *operands, *options, extended=True)

    def grouped(self, x, inputs, outputs, groups, size=1, stride=1):
        operands = self.filter(x, (outputs, *_pair(size), inputs // groups))
        options = *_window(SAME, stride), groups, NONE, False
        return self.op("GROUPED_CONV_2D", x, *operands, *options, out=self.result())

    def depthwise(self, x, inputs, size=3, stride=1, dilation=1, padding=SAME, clamp=NONE, times=1):
        operands = self.filter(x, (1, *_pair(size), inputs * times), axis=3)
        options = *_window(padding, stride), times, clamp, False, *_pair(dilation)[::-1]
        return self.op("DEPTHWISE_CONV_2D", x, *operands, *options, out=self.result())

    def transposed(self, x, inputs, outputs, size, stride, padding):
        operands = self.filter(x, (outputs, *_pair(size), inputs))
        options = *_window(padding, stride), RELU6, False
        return self.op("TRANSPOSE_CONV_2D", x, *operands, *options, out=self.result())

    def add(self, a, b, clamp=NONE):
        return self.op("ADD", a, b, clamp, out=self.result())


def kernels_used(g, *outputs, isa):
    steps = CpuDevice(isa=isa).schedule(g.canonical(*outputs), 1, Algorithms()).steps
    return {call.kernel for step in steps for call in kernel_calls(step.calls)}


def _pair(size):
    return size if isinstance(size, tuple) else (size, size)


def _window(padding, stride):
    return *(padding if isinstance(padding, tuple) else (padding,)), *_pair(stride)[::-1]


def packed(weights, bits):
    """An int8 constant whose values fit, as int2 or int4."""
    column = weights.array.astype(np.uint8).reshape(-1, 1)
    low_bits = np.unpackbits(column, axis=1, count=bits, bitorder="little")
    stored = Stored(np.packbits(low_bits, bitorder="little"))
    return Tensor(replace(weights.type, element=Element[f"INT{bits}"]), stored)


def in_blocks(g, weights, size):
    """The same int4 matrix, with a scale of either sign for each block."""
    n, k = weights.shape
    scales = g.rng.uniform(-1, 1, (n, k // size)) / 8 / k**0.5
    blocks = PerBlock(size, scales.astype(np.float16))
    return replace(weights, type=replace(weights.type, quantization=blocks))
