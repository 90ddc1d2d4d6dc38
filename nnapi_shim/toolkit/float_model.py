"""A dynamic-range model in float, with its weights dequantised: the truth that it approximates."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from nnapi_shim.tflite.model.constants import along_axis, dequantize
from nnapi_shim.tflite.model.graph import Array
from nnapi_shim.toolkit.editing import Model, op_name, pack, stored_values, type_name, unpack

# Given float data and quantised weights, these may quantise the data as they run.
_HYBRID_OPS = {
    "BATCH_MATMUL",
    "BIDIRECTIONAL_SEQUENCE_LSTM",
    "BIDIRECTIONAL_SEQUENCE_RNN",
    "CONV_2D",
    "DEPTHWISE_CONV_2D",
    "FULLY_CONNECTED",
    "LSTM",
    "RNN",
    "SVDF",
    "TRANSPOSE_CONV",
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "UNIDIRECTIONAL_SEQUENCE_RNN",
}
_WEIGHT_TYPES = ("int8", "uint8", "int4", "uint4", "int2")


def float_model(content: bytes) -> bytes | None:
    """None unless the model has dynamic-range nodes, and all their weights can be read."""
    model = unpack(content)
    buffers: dict[object, int] = {}  # Of floats. Signatures share their weights.
    for graph in model.subgraphs:
        for op, position in list(_hybrid_weights(model, graph)):
            weights = graph.tensors[op.inputs[position]]
            try:
                scales, zero_points = _parameters(model, graph, weights)
                key = weights.buffer, scales.shape, scales.tobytes(), zero_points.tobytes()
                if key not in buffers:
                    steps = stored_values(model, weights)
                    steps = steps.view(np.int8) if type_name(weights) == "uint8" else steps
                    values = dequantize(steps, scales, zero_points)
                    buffers[key] = len(model.buffers)
                    model.buffers.append(schema.BufferT(data=values.ravel().view(np.uint8)))
            except (ValueError, LookupError):
                return None
            # A new tensor, since a look-up may read the old one too.
            op.inputs = [*op.inputs[:position], len(graph.tensors), *op.inputs[position + 1 :]]
            graph.tensors.append(schema.TensorT(shape=weights.shape, buffer=buffers[key]))
    return pack(model) if buffers else None


def _hybrid_weights(model: Model, graph: Any) -> Iterator[tuple[Any, int]]:
    """Each operator, and the position of the weights among its inputs."""
    for op in graph.operators:
        name = op_name(model, op)
        types = [type_name(graph.tensors[index]) if index >= 0 else "" for index in op.inputs]
        if name in _HYBRID_OPS and "float32" in types[: 3 if name == "TRANSPOSE_CONV" else 1]:
            yield from ((op, n) for n, each in enumerate(types) if each in _WEIGHT_TYPES)


def _parameters(model: Model, graph: Any, weights: Any) -> tuple[Array, Array]:
    """Scales and zero points, of the weights' rank. Each axis has one for each block along it."""
    quantization = weights.quantization or schema.QuantizationParametersT()
    details = quantization.details
    if isinstance(details, schema.BlockwiseQuantizationT):
        block = details.blockShape
        if block is None:
            block = [1] * (len(weights.shape) - 1) + [details.blockSize]
        shape = weights.shape // np.maximum(block, 1)
        scales = stored_values(model, graph.tensors[details.scales]).reshape(shape)
        if details.zeroPoints < 0:
            return scales, np.zeros(())
        return scales, stored_values(model, graph.tensors[details.zeroPoints]).reshape(shape)
    if details is not None or quantization.scale is None:
        raise ValueError("unknown quantisation")
    axis = quantization.quantizedDimension
    scales = along_axis(quantization.scale, axis, len(weights.shape))
    # Old converters called symmetric int8 weights uint8, whatever zero point they wrote.
    if quantization.zeroPoint is None or type_name(weights) == "uint8":
        return scales, np.zeros(())
    return scales, along_axis(quantization.zeroPoint, axis, len(weights.shape))
