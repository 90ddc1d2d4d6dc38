"""Models with the shapes of real ones and seeded random weights, so their outputs mean nothing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnapi_shim.tflite.model.graph import Shape
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model

# Expansion, output channels, blocks, and the first block's stride.
_MOBILENET_V2_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


class Network:
    """Adds float32 layers to `graph`."""

    def __init__(self) -> None:
        self.graph = GraphWriter()
        self._rng = np.random.default_rng(0)

    def add(
        self, op: str, inputs: Sequence[TensorSpec | None], shape: Shape, **options: Any
    ) -> TensorSpec:
        return self.graph.add(op, inputs, TensorSpec(shape), **options)

    def weights(self, shape: Shape, fan_in: float) -> TensorSpec:
        return constant(
            self._rng.standard_normal(shape, np.float32) / np.float32(math.sqrt(fan_in))
        )

    def bias(self, size: int) -> TensorSpec:
        return self.weights((size,), fan_in=100)

    def convolve(
        self, x: TensorSpec, channels: int | None, size: int, stride: int, activation: str
    ) -> TensorSpec:
        """Depthwise if `channels` is None."""
        batch, height, width, depth = x.shape
        if channels is None:
            op, channels, taps = "DEPTHWISE_CONV_2D", depth, size * size
            shape = (1, size, size, depth)
        else:
            op, taps, shape = "CONV_2D", size * size * depth, (channels, size, size, depth)
        gain = 1 if activation == "NONE" else 2  # A rectifier drops half of the variance.
        return self.add(
            op,
            [x, self.weights(shape, taps / gain), self.bias(channels)],
            (batch, -(-height // stride), -(-width // stride), channels),
            padding="SAME",
            stride_w=stride,
            stride_h=stride,
            fused_activation_function=activation,
        )

    def dense(self, x: TensorSpec, units: int, activation: str = "NONE") -> TensorSpec:
        *leading, depth = x.shape
        inputs = [x, self.weights((units, depth), depth), self.bias(units)]
        options = {"keep_num_dims": True, "fused_activation_function": activation}
        return self.add("FULLY_CONNECTED", inputs, (*leading, units), **options)

    def lstm(self, x: TensorSpec, units: int) -> TensorSpec:
        batch, steps, depth = x.shape
        gates = range(4)
        inputs = [
            x,
            *(self.weights((units, depth), depth) for _ in gates),
            *(self.weights((units, units), units) for _ in gates),
            *[None] * 3,  # Peepholes.
            *(self.bias(units) for _ in gates),
            *[None] * 2,  # Projection.
            *(TensorSpec((batch, units), is_variable=True) for _ in ("output", "cell")),
            *[None] * 4,  # Layer normalisation.
        ]
        op = "UNIDIRECTIONAL_SEQUENCE_LSTM"
        return self.add(op, inputs, (batch, steps, units), fused_activation_function="TANH")


def mobilenet_v2_logits(net: Network, images: TensorSpec) -> TensorSpec:
    x = net.convolve(images, 32, 3, 2, "RELU6")
    for expansion, channels, blocks, first_stride in _MOBILENET_V2_STAGES:
        for stride in [first_stride] + [1] * (blocks - 1):
            y = x if expansion == 1 else net.convolve(x, expansion * x.shape[3], 1, 1, "RELU6")
            y = net.convolve(y, None, 3, stride, "RELU6")
            y = net.convolve(y, channels, 1, 1, "NONE")
            x = net.add("ADD", [x, y], y.shape) if x.shape == y.shape else y
    x = net.convolve(x, 1280, 1, 1, "RELU6")
    return net.dense(net.add("MEAN", [x, constant([1, 2])], (x.shape[0], 1280)), 1000)


def mobilenet_v2(size: int = 224, batch: int = 1) -> bytes:
    """Float32, ending in the logits of 1000 classes."""
    net = Network()
    images = net.graph.input(TensorSpec((batch, size, size, 3)))
    return write_model(net.graph.returning(mobilenet_v2_logits(net, images)))


def lstm(steps: int = 100, units: int = 256, batch: int = 1) -> bytes:
    """Two float32 layers over 80 features, and a dense layer on each step."""
    net = Network()
    x = net.graph.input(TensorSpec((batch, steps, 80)))
    return write_model(net.graph.returning(net.dense(net.lstm(net.lstm(x, units), units), 32)))
