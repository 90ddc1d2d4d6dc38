"""Convolutions of float32 images by int8 filters, in 8-bit products.

A window spans several pixels, so they share a scale: each image is quantised over its whole range.
"""

import math
from typing import Any

from nnapi_shim._enums import Activation, Isa
from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.gemm import gemm
from nnapi_shim.devices.cpu.gemm.images import Extremes, Image
from nnapi_shim.devices.cpu.gemm.layers import ROW_SCALE_BYTES, Layer
from nnapi_shim.devices.cpu.gemm.machine import machine
from nnapi_shim.graph import Element, Node
from nnapi_shim.numerics.quantization import stored_form
from nnapi_shim.plan.steps import params
from nnapi_shim.primitives.convolution import Conv

# Threads find the extremes of an image's parts, and each band then joins those.
_MAX_PARTS, _MIN_PART_SIZE = 64, 4096
# Of a vector of inputs: finding its extremes, and quantising it.
_INPUT_CYCLES = 6
# Float32 is more accurate, so 8 bits must be clearly quicker.
_MAX_COST_RATIO = 0.8


def in_bytes(node: Node[Any], layer: Layer) -> Layer | None:
    """The layer with its filter as it is stored, if the model allows and the kernels take that."""
    if not (isinstance(node.op, Conv) and node.op.is_dynamic_range):
        return None
    stored = stored_form(layer.weights)
    is_plain = stored.element is Element.INT8 and not stored.type.zero_point and layer.groups == 1
    fits = layer.activation != Activation.PRELU  # Its slopes take the place of the scales.
    return layer._replace(weights=stored) if is_plain and fits else None


def cycles(emit: Emitter, narrow: Layer, source: Image, target: Image) -> float:
    """To compare with those of a method in float32."""
    if emit.isa == Isa.PORTABLE:  # Its integer products are no quicker.
        return math.inf
    m = machine(emit.isa)
    inputs = source.batch * source.height * m.vectors(source.width * source.channels)
    pixel = gemm.pixel_cycles(narrow, m) + 2 * m.vectors(narrow.outputs)
    return (inputs * _INPUT_CYCLES + target.pixel_count * pixel) / _MAX_COST_RATIO


def quantizing(emit: Emitter, layer: Layer, source: Image) -> Layer:
    """Runs the step that finds the images' ranges, and returns the layer that quantises by them."""
    pixels = source.height * source.width
    size = pixels * source.channels
    parts = max(min(size // _MIN_PART_SIZE, _MAX_PARTS, pixels), 1)
    extremes = Extremes(emit.temporary(source.batch * parts * 2 * 4), 2 * parts)
    sizes = {"pixels": pixels, "channels": source.channels, "pixel_stride": source.pixel_stride}
    layout, args = params("nk_extremes_params", parts=parts, **sizes), [source.ref, extremes.ref]
    emit.run(
        emit.call("find_extremes", layout, args, source.batch * parts, cycles=size / parts / 4)
    )
    return layer.dequantizing(emit.scratch(ROW_SCALE_BYTES), extremes)
