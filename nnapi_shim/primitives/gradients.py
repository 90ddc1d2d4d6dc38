"""What a backward pass needs, and the other primitives could only express slowly. All float32."""

from __future__ import annotations

import numpy as np

from nnapi_shim.graph import Array, Element, Node, Tensor
from nnapi_shim.numerics import windows
from nnapi_shim.numerics.blas import matmul
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.quantization import real
from nnapi_shim.numerics.windows import Window
from nnapi_shim.primitives.base import Primitive, Work
from nnapi_shim.primitives.elementwise import Elementwise
from nnapi_shim.primitives.type_rules import Inputs, Types, broadcast, expect, require


class ClampGradient(Elementwise):
    """(dy, y) -> dy where y lies strictly within the bounds, and 0 elsewhere."""

    bounds: Clamp

    def infer(self, inputs: Inputs, like: Types) -> Types:
        dy, y = inputs
        for each in (dy, y):
            expect(each, Element.FLOAT32)
        return [broadcast(inputs, dy.type.with_shape(like[0].dims))]

    def reference(self, node: Node[Primitive]) -> Array:
        dy, y = (each.array for each in node.inputs)
        low, high = np.array(self.bounds, np.float32)
        return np.where((y <= low) | (y >= high), 0, dy)


class _WindowGradient(Primitive):
    """Its inputs are an image x [N, H, W, C] and what has a pixel for each window over it."""

    rows: Window = Window()
    columns: Window = Window()

    def _check(self, x: Tensor, dy: Tensor, channels: int) -> None:
        batch, height, width, _ = x.shape
        sizes = self.rows.output_size(height), self.columns.output_size(width)
        expect(x, Element.FLOAT32)
        expect(dy, Element.FLOAT32, shape=(batch, *sizes, channels))


class FilterGradient(_WindowGradient):
    """(x, dy [N, H', W', O]) -> the gradient of a Conv's filter, [O, KH, KW, C / groups]."""

    groups: int = 1

    def infer(self, inputs: Inputs, like: Types) -> Types:
        x, dy = inputs
        channels, outputs = x.shape[-1], dy.shape[-1]
        self._check(x, dy, outputs)
        require(channels % self.groups == outputs % self.groups == 0, "the groups are uneven")
        shape = outputs, self.rows.size, self.columns.size, channels // self.groups
        return [x.type.with_shape(shape)]

    def reference(self, node: Node[Primitive]) -> Array:
        def by_group(image: Array) -> Array:
            return image.reshape(-1, self.groups, image.shape[-1] // self.groups).swapaxes(0, 1)

        x, dy = map(real, node.inputs)
        seen = (by_group(view) for _, view in windows.views(x, (self.rows, self.columns)))
        return np.stack([matmul(by_group(dy).swapaxes(1, 2), each) for each in seen], 2)

    def work(self, node: Node[FilterGradient]) -> Work:
        return super().work(node).with_product(node.inputs[1], node.output)


class DepthwiseFilterGradient(_WindowGradient):
    """(x, dy [N, H', W', C]) -> the gradient of a DepthwiseConv's filter, [1, KH, KW, C]."""

    def infer(self, inputs: Inputs, like: Types) -> Types:
        x, dy = inputs
        self._check(x, dy, x.shape[-1])
        return [x.type.with_shape((1, self.rows.size, self.columns.size, x.shape[-1]))]

    def reference(self, node: Node[Primitive]) -> Array:
        x, dy = map(real, node.inputs)
        views = windows.views(x, (self.rows, self.columns))
        return np.stack([(seen * dy).sum((0, 1, 2)) for _, seen in views])

    def work(self, node: Node[DepthwiseFilterGradient]) -> Work:
        return super().work(node).with_product(node.inputs[1], node.output)


class MaxPoolGradient(_WindowGradient):
    """(x, y, dy) -> dx. Each dy is added to the first pixel of its window that equals y."""

    def infer(self, inputs: Inputs, like: Types) -> Types:
        x, y, dy = inputs
        for each in (y, dy):
            self._check(x, each, x.shape[-1])
        return [x.type]

    def reference(self, node: Node[Primitive]) -> Array:
        x, y, left = (each.array.astype(np.float64) for each in node.inputs)
        dx = np.zeros_like(x)
        for _, when, where in windows.taps((self.rows, self.columns), y.shape[1:3], x.shape[1:3]):
            is_largest = x[where] == y[when]
            dx[where] += np.where(is_largest, left[when], 0)
            left[when][is_largest] = 0
        return dx
