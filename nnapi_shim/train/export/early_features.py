"""Features from a convolutional network's earlier stages, for a new classifier to read as well.

The last ones are fitted to the old classes, and have forgotten where things lie. For pictures
unlike those that the network learnt from, the earlier ones often tell more.
"""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from nnapi_shim._frontend import Shape
from nnapi_shim.toolkit.editing import type_name
from nnapi_shim.train.export.document import Document, Operator
from nnapi_shim.train.export.quantization import (
    LAYER_TYPES,
    dequantize,
    scales_of,
    set_scales,
    zero_points_of,
)

_STAGES = 2
_GRID = 2  # A map is averaged over so many cells each way.
_JOINED = b"/with_early_features"  # Ends the name of what the layer then reads.
_UNIT = 64  # A stored weight. Some drivers need a layer's multiplier, its inverse, to be below 1.


def add_early_features(document: Document, layer: Operator) -> int:
    """After the layer's own, if it has one vector of those for each example.

    Returns how many it reads now. Its weights are left for the caller to widen.
    """
    own = layer.inputs[0]
    name, shape = document.tensors[own].name or b"", document.shape(own)
    if joining := _joining(document, layer):
        return shape[-1] - document.shape(joining.inputs[0])[-1]
    if len(shape) < 2 or math.prod(shape[1:-1]) != 1 or _has_open_sizes(document):
        return 0
    maps = [index for index in _stage_ends(document, own) if _suits(document, index, own)]
    if not maps:
        return 0
    parts = [_as_vector(document, layer, index) for index in maps]
    count = sum(document.shape(index)[-1] for index in parts)
    joined = document.add_like(own, (*shape[1:-1], shape[-1] + count), name + _JOINED)
    options = schema.ConcatenationOptionsT(axis=len(shape) - 1)
    document.add_operator("CONCATENATION", [own, *parts], joined, options, before=layer)
    document.set_operand(layer, 0, joined)
    return count


def drop_unused_early_features(document: Document, trained: Collection[int]) -> None:
    """Those whose weights are all 0 would cost time and fix the picture's size, for nothing."""
    for layer in list(document.operators):
        joining = _joining(document, layer)
        if not joining or (stored := document.stored(layer.inputs[1])) not in trained:
            continue
        own = joining.inputs[0]
        tensor, values = document.tensors[stored], document.values(stored)
        real = dequantize(tensor, values) if len(scales_of(tensor)) else values
        axis, depth = depth_axis(document, layer), document.shape(own)[-1]
        if not np.split(real, [depth], axis)[1].any():
            document.store(tensor, np.split(values, [depth], axis)[0])
            for index in {stored, layer.inputs[1]}:
                document.resize(index, axis, depth)
            document.set_operand(layer, 0, own)
            document.remove_unread(joining.outputs[0])


def depth_axis(document: Document, layer: Operator) -> int:
    """That of its weights which runs over the features."""
    is_product, options = document.name_of(layer) == "BATCH_MATMUL", layer.builtinOptions
    return -2 if is_product and not (options and options.adjY) else -1


def _joining(document: Document, layer: Operator) -> Operator | None:
    """The op that gives it early features, if one does."""
    op = document.producer(layer.inputs[0]) if len(layer.inputs) > 1 else None
    return op if op and (document.tensors[layer.inputs[0]].name or b"").endswith(_JOINED) else None


def _has_open_sizes(document: Document) -> bool:
    signatures = (document.tensors[index].shapeSignature for index in document.graph.inputs)
    return any(sizes is not None and -1 in sizes[1:] for sizes in signatures)


def _stage_ends(document: Document, features: int) -> list[int]:
    """For the next sizes above the smallest, the last map that a convolution reads."""
    needed, maps = {features}, []
    for op in reversed(document.operators):
        if needed.intersection(op.outputs):
            needed.update(op.inputs)
            if document.name_of(op) == "CONV_2D":
                maps.append(_unpadded(document, op.inputs[0]))
    by_size: dict[Shape, int] = {}
    for index in maps[:-1]:  # The first convolution reads the picture itself.
        if len(shape := document.shape(index)) == 4 and min(shape[1:3]) >= _GRID:
            by_size.setdefault(shape[1:3], index)
    return [by_size[size] for size in sorted(by_size)[1 : 1 + _STAGES]]


def _unpadded(document: Document, index: int) -> int:
    op = document.producer(index)
    return int(op.inputs[0]) if op and document.name_of(op) == "PAD" else index


def _suits(document: Document, index: int, features: int) -> bool:
    kind = type_name(document.tensors[features])
    is_alike = kind == type_name(document.tensors[index]) and kind in LAYER_TYPES
    return is_alike and document.shape(index)[0] == document.shape(features)[0]


def _as_vector(document: Document, layer: Operator, index: int) -> int:
    """The means of the map's cells, with the rank and the quantisation of the layer's features."""
    own, name = layer.inputs[0], document.tensors[index].name or b""
    _, height, width, depth = document.shape(index)

    def add(op: str, inputs: list[int], like: int, sizes: Shape, options: Any) -> int:
        result = document.add_like(like, sizes, name + b"/" + op.lower().encode())
        document.add_operator(op, inputs, result, options, before=layer)
        return result

    grid, valid = (_GRID, _GRID, depth), schema.Padding.VALID
    strides = width // _GRID, height // _GRID
    window = width - (_GRID - 1) * strides[0], height - (_GRID - 1) * strides[1]
    cells = add(
        "AVERAGE_POOL_2D", [index], index, grid, schema.Pool2DOptionsT(valid, *strides, *window)
    )
    if len(scales_of(document.tensors[own])):
        options = schema.DepthwiseConv2DOptionsT(valid, strideW=1, strideH=1, depthMultiplier=1)
        operands = [cells, *_keeping_integers(document, cells, own)]
        cells = add("DEPTHWISE_CONV_2D", operands, own, grid, options)
    sizes = (*document.shape(own)[1:-1], math.prod(grid))
    target = document.add_constant(name + b"/vector", np.array([-1, *sizes], np.int32))
    return add("RESHAPE", [cells, target], own, sizes, schema.ReshapeOptionsT([-1, *sizes]))


def _keeping_integers(document: Document, source: int, like: int) -> tuple[int, int]:
    """The filter and bias that give `source` another's scale and zero point, but not its values.

    A CONCATENATION needs the same for all operands, and a QUANTIZE would clip or coarsen these.
    The stored integers stay as they are, and the classifier learns what they now mean.
    """
    old, new = document.tensors[source], document.tensors[like]
    (weight_type, bias_type), depth = LAYER_TYPES[type_name(old)], document.shape(source)[-1]
    shift = zero_points_of(old)[0] - zero_points_of(new)[0]
    weights = np.full((1, 1, 1, depth), _UNIT, weight_type)
    weights_index = document.add_constant(old.name + b"/weights", weights)
    bias = document.add_constant(old.name + b"/bias", np.full(depth, shift * _UNIT, bias_type))
    set_scales(document.tensors[weights_index], scales_of(new) / scales_of(old) / _UNIT)
    set_scales(document.tensors[bias], scales_of(new) / _UNIT)
    return weights_index, bias
