"""New scales for what depends on trained weights, within the rules of TFLite's kernels."""

from collections.abc import Collection, Mapping

import numpy as np

from nnapi_shim._frontend import Array
from nnapi_shim.tflite.model.codes import PRODUCTS
from nnapi_shim.toolkit.editing import type_name
from nnapi_shim.train.export.document import Document, Operator, Tensor
from nnapi_shim.train.export.quantization import (
    LIMITS,
    dequantize,
    fit_range,
    scales_of,
    zero_points_of,
)

Range = tuple[float, float]

_FIXED_OUTPUTS = ("L2_NORMALIZATION", "LOGISTIC", "LOG_SOFTMAX", "SOFTMAX", "TANH")
_RESCALING = (*_FIXED_OUTPUTS, *PRODUCTS, "ADD", "DIV", "MUL", "SUB")
_OPAQUE = ("ASSIGN_VARIABLE", "CUSTOM", "IF", "STABLEHLO_COMPOSITE", "WHILE")
# Kernels refuse scales that are far apart, as a layer that was all but 0 on the data would give.
_MAX_SHRINKING = 256


def set_ranges(
    document: Document, values: dict[int, Array], ranges: Mapping[int, Range]
) -> set[int]:
    """Returns the tensors whose scales are now settled.

    `values` are the trained constants' real ones. Any other that gets a new scale is added.
    """
    tensors, pinned = document.tensors, _pinned(document)
    changeable = dependents(document, values) - pinned
    settled = pinned.copy()
    for group in _tied_groups(document):
        constants = set(filter(document.is_constant, group))
        if not (results := group - constants):
            continue
        settled |= group
        if not results <= changeable or constants & pinned:
            continue
        if not (results & ranges.keys() or constants & values.keys()):
            continue
        for index in constants - values.keys():
            values[index] = dequantize(tensors[index], document.values(index))
        ends = [ranges[index] for index in results & ranges.keys()]
        ends += [(values[index].min(), values[index].max()) for index in constants]
        is_table = any(not zero_points_of(tensors[index]).any() for index in constants)
        for tensor in (tensors[index] for index in group):
            least = scales_of(tensor) / _MAX_SHRINKING
            fit_range(tensor, np.min(ends), np.max(ends), least, is_weights=is_table)
    return settled


def dependents(document: Document, tensors: Collection[int]) -> set[int]:
    found = set(tensors)
    for op in document.operators:
        if found.intersection(op.inputs):
            found.update(op.outputs)
    return found


def _pinned(document: Document) -> set[int]:
    pinned: set[int] = set()
    for op in document.operators:
        if document.name_of(op) in _FIXED_OUTPUTS:
            pinned.update(op.outputs)
        elif _has_inner_scales(document, op):
            pinned.update(op.inputs, op.outputs)
    return pinned


def _has_inner_scales(document: Document, op: Operator) -> bool:
    """Whether its operands' scales are bound to those of a body, a state or sums within it."""
    keeps_state = any(document.tensors[index].isVariable for index in op.inputs if index >= 0)
    is_integer = any(len(scales_of(document.tensors[index])) for index in op.outputs)
    name = document.name_of(op)
    return name in _OPAQUE or (is_integer and (keeps_state or name == "LSTM"))


def _tied_groups(document: Document) -> list[set[int]]:
    """Of all tensors that have one scale.

    An op that had the same on both sides is taken to need that, as those do that only move values.
    """
    grids = {i: grid for i, tensor in enumerate(document.tensors) if (grid := _grid(tensor))}
    groups = {index: {index} for index in grids}
    for op in document.operators:
        if document.name_of(op) not in _RESCALING:
            for x, y in ((x, y) for x in op.inputs for y in op.outputs if x in grids):
                if grids[x] == grids.get(y):
                    groups[x] |= groups[y]
                    groups |= dict.fromkeys(groups[y], groups[x])
    return [group for index, group in groups.items() if index == min(group)]


def _grid(tensor: Tensor) -> tuple[float, int, int] | None:
    """Equal for tensors with one scale that can hold the same real values, signed or not."""
    if type_name(tensor) not in LIMITS or len(scales_of(tensor)) != 1:
        return None
    (low, high), zero = LIMITS[type_name(tensor)], int(zero_points_of(tensor)[0])
    return float(scales_of(tensor)[0]), low - zero, high - zero
