"""Random chains of operations on images, with shapes far larger and odder than those of CTS."""

import math

import numpy as np

from nnapi_shim import ops
from nnapi_shim.ops.schema.slots import F32, I32, S8, S8_CHANNEL, U8
from tests.support.graphs import GraphBuilder, tensor_type

SAME, VALID = 1, 2
MAX_ELEMENTS = 60_000


class Chain(GraphBuilder):
    """Each link takes an image and returns one, whose real values stay near [-2, 2]."""

    def __init__(self, code, seed):
        super().__init__([seed, code])
        self.code = code
        self.shaped = {}
        shape = (self.pick(1, 1, 2), *self.rng.integers(5, 34, 2).tolist(), self.between(1, 40))
        of = self.image_type()
        image = self.input(code, shape, of.scale, of.zero_point)
        self.shaped[image] = image
        links = [link for name, link in vars(Chain).items() if name.startswith("link_")]
        for _ in range(self.between(4, 9)):
            image = self.pick(*links)(self, image)
            if math.prod(self.shape(image)) > MAX_ELEMENTS:
                image = self.link_slice(image)
        self.result = image

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def shape(self, tensor):
        return self.shaped[tensor].shape

    def op(self, name, *inputs, **keywords):
        output = super().op(name, *inputs, **keywords)
        node = self.nodes[-1]
        self.shaped[output] = ops.infer(node, [self.shaped.get(t, t) for t in node.inputs]).output
        return output

    def image_type(self):
        if self.code == F32:
            return tensor_type(F32)
        zero_point = self.between(-30, 30) + 128 * (self.code == U8)
        return tensor_type(self.code, None, self.rng.uniform(0.01, 0.02), zero_point)

    def filtered(self, name, x, shape, axis, *parameters):
        outputs = shape[axis]
        reach = 2 / math.sqrt(math.prod(shape) / outputs)
        source = self.input if self.rng.random() < 0.1 else self.constant
        if self.code == F32:
            weights = source(F32, shape, value=self.rng.uniform(-reach, reach, shape))
            bias = self.constant(F32, (outputs,))
        elif self.code == S8:
            scales = self.rng.uniform(0.5, 1, outputs) * reach / 128
            weights = source(S8_CHANNEL, shape, channels=(axis, scales))
            bias = self.constant(I32, (outputs,))
        else:
            weights = source(U8, shape, reach / 128, self.between(110, 145))
            bias = self.constant(I32, (outputs,), x.type.scale * weights.type.scale)
        return self.op(name, x, weights, bias, *parameters, out=self.image_type())

    def window(self, x, largest):
        """A size that fits the image, and the operands for padding and strides."""
        size = [self.between(1, min(largest, side)) for side in self.shape(x)[1:3]]
        explicit = [self.between(0, (side - 1) // 2) for side in size[::-1] for _ in range(2)]
        return size, [*self.pick([SAME], [VALID], explicit), self.pick(1, 1, 2), self.pick(1, 1, 3)]

    def pointwise(self, x, outputs, activation):
        shape = (outputs, 1, 1, self.shape(x)[3])
        return self.filtered("CONV_2D", x, shape, 0, VALID, 1, 1, activation)

    def depthwise(self, x, size, multiplier, *parameters):
        shape = (1, *size, self.shape(x)[3] * multiplier)
        return self.filtered("DEPTHWISE_CONV_2D", x, shape, 3, *parameters)

    def link_convolution(self, x):
        size, window = self.window(x, 5)
        shape = (self.between(1, 50), *size, self.shape(x)[3])
        return self.filtered("CONV_2D", x, shape, 0, *window, self.between(0, 3))

    def link_3x3_convolution(self, x):
        shape, dilation = (self.between(8, 70), 3, 3, self.shape(x)[3]), self.pick(1, 1, 2)
        return self.filtered("CONV_2D", x, shape, 0, SAME, 1, 1, 0, False, dilation, dilation)

    def link_depthwise(self, x):
        (size, window), multiplier = self.window(x, 5), self.pick(1, 1, 2)
        return self.depthwise(x, size, multiplier, *window, multiplier, self.between(0, 3))

    def link_inverted_residual(self, x):
        channels, size, stride = self.shape(x)[3], self.pick(3, 5), self.pick(1, 1, 2)
        wide = self.pointwise(x, min(channels * 3, 150), 3)
        wide = self.depthwise(wide, (size, size), 1, SAME, stride, stride, 1, 3)
        y = self.pointwise(wide, channels, 0)
        if self.shape(y) != self.shape(x):
            return y
        return self.op("ADD", *self.pick((x, y), (y, x)), self.pick(0, 1), out=self.image_type())

    def link_transposed_convolution(self, x):
        shape = (self.between(1, 12), self.between(2, 4), self.between(2, 4), self.shape(x)[3])
        padding = [self.between(0, 1), 0, 0, self.between(0, 1)]
        strides = self.between(1, 2), self.between(1, 2)
        return self.filtered("TRANSPOSE_CONV_2D", x, shape, 0, *padding, *strides, 0, False)

    def link_pool(self, x):
        size, window = self.window(x, 4)
        return self.op(self.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), x, *window, *size[::-1], 0)

    def link_resize(self, x):
        name = self.pick("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
        corners = self.pick((False, False), (True, False), (False, True))
        return self.op(name, x, self.between(2, 40), self.between(2, 40), False, *corners)

    def link_squeeze_and_excite(self, x):
        gate = self.pointwise(self.op("MEAN", x, [1, 2], 1), self.shape(x)[3], 2)
        return self.op("MUL", x, gate, 0, out=self.image_type())

    def link_broadcast(self, x):
        shape = [self.pick(1, size) for size in self.shape(x)[self.between(0, 3) :]]
        of = self.image_type()
        other = self.pick(self.input, self.constant)(self.code, shape, of.scale, of.zero_point)
        name = self.pick("ADD", "SUB", "MAXIMUM", "PRELU")
        return self.op(name, x, other, *[0] * (len(name) == 3), out=self.image_type())

    def link_activation(self, x):
        return self.op(self.pick("RELU", "RELU1", "RELU6", "HARD_SWISH"), x)

    def link_pad(self, x):
        margins = self.rng.integers(0, 3, (4, 2)) * [[0], [1], [1], [self.pick(0, 0, 1)]]
        return self.op("PAD", x, margins.astype(np.int32))

    def link_concatenation(self, x):
        axis = self.pick(1, 2, 3, 3)
        return self.op("CONCATENATION", x, self.op("REVERSE", x, [self.between(0, 3)]), axis)

    def link_transpose(self, x):
        return self.op("TRANSPOSE", x, [0, *(1 + self.rng.permutation(3)).tolist()])

    def link_slice(self, x):
        begin = [self.between(0, size // 3) for size in self.shape(x)]
        strides = [1, self.pick(1, 2), 2, self.pick(1, 1, 3)]
        return self.op("STRIDED_SLICE", x, begin, list(self.shape(x)), strides, 0, 0, 0)
