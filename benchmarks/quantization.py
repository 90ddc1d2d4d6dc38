"""Post-training quantisation by the rules of TFLite's converter, for the generated networks."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from benchmarks.layers import CHANNEL_AXES
from nnapi_shim.tflite.model.graph import Array
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant

_KEEP_THEIR_INPUTS_SCALE = ("CONCATENATION", "MAX_POOL_2D", "RESIZE_BILINEAR")
_MIN_WEIGHTS = 1024  # Dynamic-range quantisation leaves smaller tensors in float.


def with_dynamic_range(graph: GraphWriter) -> GraphWriter:
    """int8 weights and float32 activations."""
    specs, flags = {}, {"FULLY_CONNECTED": {"asymmetric_quantize_inputs": True}}
    for op in graph.operators:
        if op.name in CHANNEL_AXES and op.inputs[1].value.size >= _MIN_WEIGHTS:
            specs[op.inputs[1]] = _symmetric(op.inputs[1].value, CHANNEL_AXES[op.name])
    result = _substituted(graph, specs)
    for op in result.operators:
        op.options = op.options | flags.get(op.name, {})
    return result


def as_int8(graph: GraphWriter, samples: Mapping[TensorSpec, Array]) -> GraphWriter:
    """int8 throughout, with the ranges of `samples` and a scale for each channel of weights."""
    specs = {}
    for group in _sharing_a_scale(graph, samples):
        values = np.concatenate([samples[tensor].ravel() for tensor in group])
        specs |= {t: TensorSpec(t.shape, "int8", *_scale_and_zero_point(values)) for t in group}
    for op in graph.operators:
        if op.name == "LOGISTIC":
            specs[op.outputs[0]] = TensorSpec(op.outputs[0].shape, "int8", 1 / 256, -128)
        elif op.name == "PRELU":
            specs[op.inputs[1]] = _asymmetric(op.inputs[1].value)
        elif op.name in CHANNEL_AXES:
            x, weights, bias = op.inputs
            specs[weights] = _symmetric(weights.value, CHANNEL_AXES[op.name])
            scales = specs[x].scale * specs[weights].scale
            specs[bias] = constant(np.rint(bias.value / scales), "int32", scale=scales)
    return _substituted(graph, specs)


def _sharing_a_scale(
    graph: GraphWriter, samples: Mapping[TensorSpec, Array]
) -> set[frozenset[TensorSpec]]:
    groups = {tensor: frozenset([tensor]) for tensor in samples}
    for op in graph.operators:
        if op.name in _KEEP_THEIR_INPUTS_SCALE:
            joined = frozenset().union(*(groups.get(t, ()) for t in (*op.inputs, *op.outputs)))
            groups |= dict.fromkeys(joined, joined)
    return set(groups.values())


def _scale_and_zero_point(values: Array) -> tuple[np.float32, int]:
    low, high = min(values.min(), 0), max(values.max(), 0)
    scale = np.float32((high - low) / 255)
    return scale, round(float(-128 - low / scale))


def _asymmetric(values: Array) -> TensorSpec:
    scale, zero_point = _scale_and_zero_point(values)
    steps = np.clip(np.rint(values / scale) + zero_point, -128, 127)
    return constant(steps, "int8", scale=scale, zero_point=zero_point)


def _symmetric(weights: Array, axis: int) -> TensorSpec:
    others = tuple(other for other in range(weights.ndim) if other != axis)
    scales = np.abs(weights).max(axis=others, keepdims=True) / np.float32(127)
    return constant(np.rint(weights / scales), "int8", scale=scales.ravel(), axis=axis)


def _substituted(graph: GraphWriter, specs: Mapping[TensorSpec, TensorSpec]) -> GraphWriter:
    def swap(tensors):
        return [specs.get(tensor, tensor) for tensor in tensors]

    operators = [
        replace(op, inputs=swap(op.inputs), outputs=swap(op.outputs)) for op in graph.operators
    ]
    return GraphWriter(swap(graph.inputs), swap(graph.outputs), operators)
