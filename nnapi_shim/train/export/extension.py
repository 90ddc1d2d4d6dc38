"""A last layer for a model that ends in features: an embedder, or a backbone without its top."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from nnapi_shim.toolkit.editing import type_name
from nnapi_shim.train.export.document import Document
from nnapi_shim.train.export.quantization import LAYER_TYPES


def append_layer(document: Document, output: int) -> None:
    """A dense one with a single class takes the output's place and name, after a mean over pixels.

    Nothing changes unless the output is [batch, channels] or [batch, height, width, channels].
    """
    index = int(document.graph.outputs[output])
    features, shape = document.tensors[index], document.shape(index)
    is_map = len(shape) == 4 and shape[3] > max(shape[1:3])
    kind, _ = LAYER_TYPES.get(type_name(features), (None, None))
    quantization = features.quantization
    is_real = kind == "float32" or (quantization and quantization.scale is not None)
    if not (kind and is_real and (is_map or len(shape) == 2)):
        return

    name, last = features.name or b"", index
    if is_map:
        axes = document.add_constant(name + b"/axes", np.array([1, 2], np.int32))
        last = document.add_like(index, shape[-1:], name + b"/mean")
        document.add_operator("MEAN", [index, axes], last, schema.ReducerOptionsT())
    weights = document.add_constant(name + b"/weights", np.zeros((1, shape[-1]), kind))
    if kind != "float32":
        document.tensors[weights].quantization = schema.QuantizationParametersT(scale=[1.0])
    scores, options = document.add_like(index, (1,), name), schema.FullyConnectedOptionsT()
    document.add_operator("FULLY_CONNECTED", [last, weights], scores, options)
    features.name = name + b"/features"
    document.replace_output(index, scores)
