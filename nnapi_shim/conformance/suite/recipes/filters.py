"""Convolutions, matrix products, pooling and resizing."""

import math

import numpy as np

from nnapi_shim._enums import OperationCode as Code
from nnapi_shim._enums import PaddingCode
from nnapi_shim.conformance.suite.draft import Draft
from nnapi_shim.conformance.suite.encoding import Quantization, covering
from nnapi_shim.conformance.suite.recipes.book import recipe
from nnapi_shim.graph import Array, Shape, Tensor
from nnapi_shim.numerics.quantization import scales

_SIDES = (("height", "top", "bottom"), ("width", "left", "right"))
_PRIMES = (3, 5, 7, 11, 13, 17, 19)


def _weights(d: Draft, shape: Shape, terms: int) -> Array:
    """They keep the input's magnitude. In a graph most are 0, which keeps its bound tight too."""
    kept = min(terms, 3 if d.earlier[-1].type.is_quantized else 12) if d.earlier else terms
    return np.asarray(d.noise(shape, (3 / kept) ** 0.5) * (d.rng.random(shape) < kept / terms))


def _filter(d: Draft, x: Tensor, shape: Shape, axis: int = 0) -> None:
    values = _weights(d, shape, math.prod(shape) // shape[axis])
    bias = d.noise((shape[axis],), 1)
    if not x.type.is_quantized:
        d.set(filter=values, bias=bias)
        return
    weights = d.give("filter", values, covering(values, d.variant.codes["filter"], d.rng, axis))
    steps = np.rint(bias / (scales(weights.type).ravel() * x.type.scale)).clip(-(2**15), 2**15)
    scale = float(np.float32(x.type.scale * weights.type.scale))
    d.give("bias", steps.astype(np.int32), Quantization(scale))
    d.rescale_output()


def _image(d: Draft, channels: int, longest: int = 19) -> tuple[Tensor, Shape]:
    return d.image(d.pick(1, 1, 2), d.between(1, longest), d.between(1, longest), channels)


def _window(d: Draft, image: Shape) -> Shape:
    """Sets strides, dilations and explicit padding. Returns the size of a window that fits."""
    square = d.pick(1, 3, 3, 5, None, None)
    stride, dilated = d.pick(1, 1, 1, 2, None), "dilation_width" in d and d.pick(False, True)
    sizes = []
    for side, (name, before, after) in zip(image[1:3], _SIDES, strict=True):
        size, dilation = square or d.between(1, 5), d.between(1, 3) if dilated else 1
        span = (size - 1) * dilation + 1
        pads = d.pick([(span - 1) // 2, span // 2], d.rng.integers(0, size, 2).tolist())
        if "padding" in d:
            d.require(d["padding"] == PaddingCode.SAME or span <= side)
        else:
            d.require(span <= side + sum(pads))
            d.set(**{f"pad_{before}": pads[0], f"pad_{after}": pads[1]})
        d.give(f"stride_{name}", stride or d.between(1, 3))
        if f"dilation_{name}" in d:
            d.give(f"dilation_{name}", dilation)
        sizes.append(size)
    return tuple(sizes)


@recipe("CONV_2D")
def _convolution(d: Draft) -> None:
    x, image = _image(d, d.length(47))
    outputs = d.pick(d.length(), image[3]) if d.earlier else d.length()
    _filter(d, x, (outputs, *_window(d, image), image[3]))


@recipe("GROUPED_CONV_2D")
def _grouped(d: Draft) -> None:
    groups = d.between(1, 4)
    x, image = _image(d, groups * d.length(17))
    d.require(image[3] % groups == 0)
    d.set(groups=groups)
    _filter(d, x, (groups * d.length(17), *_window(d, image), image[3] // groups))


@recipe("DEPTHWISE_CONV_2D")
def _depthwise(d: Draft) -> None:
    x, image = _image(d, d.length())
    d.set(multiplier=d.pick(1, 1, 1, 2, 3))
    _filter(d, x, (1, *_window(d, image), image[3] * d["multiplier"]), axis=3)


@recipe("TRANSPOSE_CONV_2D")
def _transposed(d: Draft) -> None:
    x, (batch, *sides, channels) = _image(d, d.length(33), longest=8)
    window, outputs, reached = (d.between(1, 4), d.between(1, 4)), d.length(33), []
    for side, size, (name, before, after) in zip(sides, window, _SIDES, strict=True):
        stride, pads = d.between(1, 3), d.rng.integers(0, (size + 1) // 2, 2)
        d.set(**{f"stride_{name}": stride, f"pad_{before}": pads[0], f"pad_{after}": pads[1]})
        is_same = d["padding"] == PaddingCode.SAME
        d.require(not is_same or size >= stride)  # Padding would have to be negative.
        reached.append(side * stride if is_same else (side - 1) * stride + size)
    d.set(output_shape=d.in_layout((batch, *reached, outputs)))
    _filter(d, x, (outputs, *window, channels))


@recipe("FULLY_CONNECTED")
def _dense(d: Draft) -> None:
    rows = d.in_turn("rows", [(1,), (d.length(33),), (2, d.length(9)), (d.between(1, 3), 2, 3)])
    x = d.input((*rows, d.length() * d.pick(1, 1, 5)))
    _filter(d, x, (d.length(), x.shape[-1]))


@recipe("BATCH_MATMUL")
def _matmul(d: Draft) -> None:
    batches = d.in_turn("batches", [(), (d.between(1, 3),), (2, d.between(1, 3))])
    a = d.input((*batches, d.length(), d.length()))
    d.require(2 <= a.rank <= 4)
    depth = a.shape[-2 if d["transpose_a"] else -1]
    matrix = (depth, d.length())[:: -1 if d["transpose_b"] else 1]
    d.give("b", _weights(d, (*a.shape[:-2], *matrix), depth))
    d.rescale_output()


@recipe("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D")
def _pool(d: Draft) -> None:
    _, image = d.image(d.pick(1, 2), d.between(1, 15), d.between(1, 15), d.length())
    height, width = _window(d, image)
    d.set(window_height=height, window_width=width)


@recipe("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR")
def _resize(d: Draft) -> None:
    """For the nearest pixel, old and new spans are different odd primes, so that none is a tie."""
    if "half_pixel" in d:
        corners, centres = d.in_turn("sampling", [(False, True), (True, False), (False, False)])
        d.set(align_corners=corners, half_pixel=centres)
    if d.code == Code.RESIZE_BILINEAR:
        old, new = d.rng.integers(1, 13, 2), d.rng.integers(2, 20, 2)
    else:
        old, new = d.rng.permutation(_PRIMES)[:4].reshape(2, 2) + d["align_corners"]
    _, (_, *sides, _) = d.image(d.pick(1, 2), *old.tolist(), d.length(33))
    height_scale, width_scale = (new + 0.5) / sides
    d.set(height=new[0], width=new[1], height_scale=height_scale, width_scale=width_scale)
