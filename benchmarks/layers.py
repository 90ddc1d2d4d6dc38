"""Layers whose activations have the ranges of a trained network's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nnapi_shim.tflite.model.graph import Array, Shape
from nnapi_shim.toolkit.interpreters import Kernels, open_plain, run
from nnapi_shim.toolkit.samples import Network
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model

# For each op with weights, their axis of output channels.
CHANNEL_AXES = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 0}

_FUSED_ACTIVATIONS = ("NONE", "RELU", "RELU6")
_MIN_VALUES_TO_CENTRE = 16  # With fewer, a channel's mean is left as it is.


class CalibratedNetwork(Network):
    """Runs each layer on a sample as it is added, and folds a batch norm into its weights."""

    def __init__(self) -> None:
        super().__init__()
        self.samples: dict[TensorSpec, Array] = {}

    def input(self, *shape: int) -> TensorSpec:
        x = self.graph.input(TensorSpec(shape))
        self.samples[x] = self._rng.uniform(-1, 1, shape).astype(np.float32)
        return x

    def add(
        self, op: str, inputs: Sequence[TensorSpec | None], shape: Shape, **options: Any
    ) -> TensorSpec:
        if op in CHANNEL_AXES:
            linear = options | {"fused_activation_function": "NONE"}
            inputs = _normalized(inputs, self._evaluate(op, inputs, shape, linear))
        result = super().add(op, inputs, shape, **options)
        self.samples[result] = self._evaluate(op, inputs, shape, options)
        return result

    def _evaluate(
        self, op: str, inputs: Sequence[TensorSpec | None], shape: Shape, options: dict[str, Any]
    ) -> Array:
        alone = GraphWriter([x for x in dict.fromkeys(inputs) if x is not None and x.value is None])
        content = write_model(alone.returning(alone.add(op, inputs, TensorSpec(shape), **options)))
        return run(open_plain(content, Kernels.BUILTIN), [self.samples[x] for x in alone.inputs])[0]

    def conv(
        self, x: TensorSpec, channels: int | None, size: int, stride: int = 1, then: str = "NONE"
    ) -> TensorSpec:
        """Depthwise if `channels` is None. `then` is an activation, fused or an op of its own."""
        if then in _FUSED_ACTIVATIONS:
            return self.convolve(x, channels, size, stride, then)
        return self.activate(self.convolve(x, channels, size, stride, "NONE"), then)

    def activate(self, x: TensorSpec, function: str) -> TensorSpec:
        if function == "SWISH":
            return self.combine("MUL", x, self.activate(x, "LOGISTIC"))
        if function == "PRELU":
            slopes = self._rng.uniform(-0.1, 0.5, (1, 1, x.shape[-1])).astype(np.float32)
            return self.add("PRELU", [x, constant(slopes)], x.shape)
        return self.add(function, [x], x.shape)

    def combine(self, op: str, x: TensorSpec, y: TensorSpec, then: str = "NONE") -> TensorSpec:
        shape = np.broadcast_shapes(x.shape, y.shape)
        return self.add(op, [x, y], shape, fused_activation_function=then)

    def max_pool(self, x: TensorSpec, size: int, stride: int) -> TensorSpec:
        batch, height, width, depth = x.shape
        shape = (batch, -(-height // stride), -(-width // stride), depth)
        window = {"filter_height": size, "filter_width": size, "padding": "SAME"}
        return self.add("MAX_POOL_2D", [x], shape, stride_h=stride, stride_w=stride, **window)

    def concatenate(self, *parts: TensorSpec) -> TensorSpec:
        shape = (*parts[0].shape[:-1], sum(part.shape[-1] for part in parts))
        return self.add("CONCATENATION", parts, shape, axis=-1)

    def squeeze_and_excite(self, x: TensorSpec, narrow: int) -> TensorSpec:
        batch, _, _, depth = x.shape
        means = self.add("MEAN", [x, constant([1, 2])], (batch, 1, 1, depth), keep_dims=True)
        gates = self.conv(self.conv(means, narrow, 1, then="RELU"), depth, 1, then="LOGISTIC")
        return self.combine("MUL", x, gates)

    def classify(self, x: TensorSpec, classes: int) -> TensorSpec:
        """Ends in logits: a softmax would hide most errors from a comparison."""
        means = self.add("MEAN", [x, constant([1, 2])], (x.shape[0], x.shape[3]))
        return self.dense(means, classes)


def _normalized(inputs: Sequence[Any], result: Array) -> list[TensorSpec]:
    """The input, weights and bias that give a layer's result a mean of 0 and a variance of 1."""
    x, weights, bias = inputs
    sums = result.reshape(-1, len(bias.value)) - bias.value
    mean = sums.mean(axis=0) if len(sums) >= _MIN_VALUES_TO_CENTRE else np.zeros_like(bias.value)
    gain = 1 / (sums - mean).std()
    return [
        x,
        replace(weights, value=weights.value * gain),
        replace(bias, value=bias.value - mean * gain),
    ]
