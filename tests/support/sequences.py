"""Graphs whose sizes are open, written as converters write them, and run through the C API."""

import numpy as np

from nnapi_shim._enums import EXTENSION_BASE, RecurrentActivation
from nnapi_shim._ffi import ffi
from nnapi_shim.client import Model
from nnapi_shim.conformance.suite.export import operand_type
from nnapi_shim.graph import UNKNOWN, Tensor
from nnapi_shim.ops.schema.slots import BOOL8, F32, I32, I64
from tests.support.chains import SAME, VALID
from tests.support.descriptors import add_operand
from tests.support.graphs import GraphBuilder, omitted, tensor_type

OPEN = UNKNOWN


def to_model(graph):
    model, operands = Model(), {}

    def operand(tensor):
        if tensor not in operands:
            dims = tensor.type.dims and tuple(max(n, 0) for n in tensor.type.dims)
            operands[tensor] = add_operand(model, operand_type(tensor.type.with_shape(dims)))
            if tensor.omitted:
                model._set("Value", operands[tensor], ffi.NULL, 0)
            elif tensor.is_constant:
                model._set_value(operands[tensor], np.ascontiguousarray(tensor.array))
        return operands[tensor]

    for node in graph.nodes:
        code = node.op.code % EXTENSION_BASE + EXTENSION_BASE * node.op.extended
        model.add_operation(code, map(operand, node.inputs), list(map(operand, node.outputs)))
    model.finish(list(map(operand, graph.inputs)), list(map(operand, graph.outputs)))
    return model


class Sequences(GraphBuilder):
    """Each link takes float32 [batch, length, width] and returns such, with values near [-2, 2]."""

    def __init__(self, seed=0, width=16):
        super().__init__(seed)
        self.width = width

    def open_input(self, code, shape):
        tensor = Tensor(tensor_type(code, shape))
        self.feeds[tensor] = tensor
        return tensor

    def op(self, name, *inputs, out=None):
        out = tensor_type(out) if out in (F32, I32, BOOL8) else out
        return super().op(name, *inputs, out=out, extended=True)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def weights(self, *shape):
        reach = 2 / np.sqrt(np.prod(shape[1:]))
        return self.constant(F32, shape, value=self.rng.uniform(-reach, reach, shape))

    def size(self, x, axis):
        """As a vector of one element."""
        return self.op("GATHER", self.op("SHAPE", x, out=I32), 0, [axis])

    def shape(self, *sizes):
        parts = (size if isinstance(size, Tensor) else [size] for size in sizes)
        return self.op("CONCATENATION", *parts, 0, out=I32)

    def positions(self, x):
        return self.op("RANGE", [0], self.size(x, 1), [1])

    def dense(self, x):
        weights = self.weights(self.width, self.width)
        return self.op("FULLY_CONNECTED", x, weights, self.weights(self.width), 0, True)

    def attention(self, x, mask=None):
        """`mask` is added to the scores."""
        heads, batch, length = self.pick(1, 2, 4), self.size(x, 0), self.size(x, 1)
        split = self.shape(batch, self.pick(length, -1), heads, self.width // heads)
        q, k, v = (
            self.op("TRANSPOSE", self.op("RESHAPE", self.dense(x), split), [0, 2, 1, 3])
            for _ in range(3)
        )
        scores = self.op("BATCH_MATMUL", q, k, False, True)
        scores = scores if mask is None else self.op("ADD", scores, mask, 0)
        mixed = self.op("BATCH_MATMUL", self.op("SOFTMAX", scores, 0.25), v, False, False)
        mixed = self.op("TRANSPOSE", mixed, [0, 2, 1, 3])
        return self.op("ADD", x, self.op("RESHAPE", mixed, self.op("SHAPE", x, out=I32)), 0)

    def link_dense(self, x):
        return self.op("TANH", self.dense(x))

    def link_flat_dense(self, x):
        rows = self.op("MUL", self.size(x, 0), self.size(x, 1), 0)
        flat = self.op("RESHAPE", x, self.shape(rows, -1))
        return self.op("RESHAPE", self.dense(flat), self.op("SHAPE", x, out=I32))

    def link_attention(self, x):
        return self.attention(x)

    def link_causal_attention(self, x):
        keys = self.positions(x)
        is_later = self.op("GREATER", keys, self.op("EXPAND_DIMS", keys, 1), out=BOOL8)
        return self.attention(x, self.op("MUL", self.op("CAST", is_later, out=F32), _f(-1e9), 0))

    def link_norm(self, x):
        centered = self.op("SUB", x, self.op("MEAN", x, [self.pick(1, 2, 2)], 1), 0)
        variance = self.op("MEAN", self.op("MUL", centered, centered, 0), [self.pick(1, 2, 2)], 1)
        return self.op("MUL", centered, self.op("RSQRT", self.op("ADD", variance, _f(0.1), 0)), 0)

    def link_reduction(self, x):
        name, axes = self.pick("MEAN", "REDUCE_MAX", "REDUCE_MIN"), self.pick([0], [1], [0, 1])
        return self.op("SUB", x, self.op(name, x, axes, 1 if name == "MEAN" else True), 0)

    def link_softmax(self, x):
        return self.op("ADD", x, self.op("SOFTMAX", x, 1.0, self.pick(0, 1, 2)), 0)

    def link_running_sum(self, x):
        sums = self.op("CUMSUM", x, self.pick(0, 1), self.pick(False, True), self.pick(False, True))
        return self.op("TANH", self.op("MUL", sums, _f(0.1), 0))

    def link_positions(self, x):
        table = self.constant(F32, (self.pick(100, 512), self.width))
        if self.pick(False, True):
            return self.op("ADD", x, self.op("GATHER", table, 0, self.positions(x)), 0)
        return self.op(
            "ADD", x, self.op("SLICE", table, [0, 0], self.shape(self.size(x, 1), -1)), 0
        )

    def link_shared_table(self, x):
        """One that is computed, and is read both whole and as far as the length."""
        table = self.op(
            "ADD", self.constant(F32, (64, self.width)), self.op("MEAN", x, [0, 1], 0), 0
        )
        part = self.op("SLICE", table, [0, 0], self.shape(self.size(x, 1), -1))
        y = self.op("ADD", x, self.op("SOFTMAX", part, 1.0, 0), 0)
        return self.op("SUB", y, self.op("MEAN", table, [0], 0), 0)

    def link_class_token(self, x):
        token = self.constant(F32, (1, 1, self.width))
        tokens = self.op("TILE", token, self.shape(self.size(x, 0), 1, 1))
        return self.op(
            "CONCATENATION", *self.pick((tokens, x), (x, tokens), (tokens, x, tokens)), 1
        )

    def link_new_tokens(self, x):
        """Appends a few, at the positions that follow."""
        count, length = self.pick(1, 2), self.size(x, 1)
        positions = self.op("RANGE", length, self.op("ADD", length, [count], 0), [1])
        new = self.op("GATHER", self.constant(F32, (600, self.width)), 0, positions)
        return self.op("CONCATENATION", x, self.op("ADD", self.op("MEAN", x, [1], 1), new, 0), 1)

    def link_slice(self, x):
        start, stop = self.pick(0, 0, 1, -1, -3), self.pick(-1, 1 << 30, -1 << 30, 20)
        step, masks = self.pick(1, 1, 2, -1, -2), (self.pick(1, 1, 3), self.pick(1, 3))
        return self.op("STRIDED_SLICE", x, [0, start], [0, stop], [1, step], *masks, 0)

    def link_reverse(self, x):
        return self.op("ADD", x, self.op("REVERSE", x, self.pick([0], [1], [0, 1])), 0)

    def link_pad(self, x):
        return self.op("PAD", x, [[0, 0], [self.pick(0, 2), self.pick(0, 3)], [0, 0]])

    def link_convolution(self, x):
        axis, size, stride = self.pick(1, 2), self.pick(1, 3, 4), self.pick(1, 1, 2)
        image, window = self.op("EXPAND_DIMS", x, axis), [(1, size), (size, 1)][axis - 1]
        rest = self.weights(self.width), self.pick(SAME, VALID), stride, stride
        if self.pick(False, True):
            y = self.op("CONV_2D", image, self.weights(self.width, *window, self.width), *rest, 0)
        else:
            y = self.op(
                "DEPTHWISE_CONV_2D", image, self.weights(1, *window, self.width), *rest, 1, 0
            )
        return self.op("SQUEEZE", y, [axis])

    def link_gate(self, x):
        halves = self.op("SPLIT", x, 2, 2, out=[tensor_type(F32)] * 2)
        return self.op("CONCATENATION", self.op("MUL", *halves, 0), self.op("NEG", halves[0]), 2)

    def link_last(self, x):
        index = self.op("SUB", self.size(x, 1), [self.pick(1, 4)], 0)
        return self.op("SUB", x, self.op("GATHER", x, 1, index), 0)

    def link_size_as_data(self, x):
        sizes = self.op("CAST", self.op("SHAPE", x, out=I32), out=F32)
        return self.op("MUL", x, self.op("COS", self.op("REDUCE_SUM", sizes, [0], True)), 0)

    def link_recurrence(self, x):
        return self.recurrence(x, time_major=self.pick(False, True))

    def recurrence(self, x, time_major):
        square = self.width, self.width
        state = self.op("FILL", self.shape(self.size(x, int(time_major)), self.width), 0.5, out=F32)

        def layer():
            return self.weights(*square), self.weights(*square), self.weights(self.width), state

        both, nothing = [tensor_type(F32)] * 4, [omitted(F32)] * 3
        operands = x, *layer(), *layer(), *nothing, RecurrentActivation.TANH, time_major, False
        ahead, back, *states = self.op("BIDIRECTIONAL_SEQUENCE_RNN", *operands, out=both)
        ends = self.op("EXPAND_DIMS", self.op("MUL", *states, 0), 1 - time_major)
        return self.op("ADD", self.op("MUL", ahead, back, 0), ends, 0)

    def where(self, condition):
        types = [tensor_type(I64), tensor_type(I32)]
        padded, extent = self.op("WHERE", condition, out=types)
        return self.op("SLICE", padded, [0, 0], extent)

    def link_mask(self, x):
        """Keeps some rows, or all, or none, as one sequence."""
        scores = self.op("STRIDED_SLICE", x, [0] * 3, [0, 0, 1], [1] * 3, 3, 3, 4)
        kept = self.op("GREATER", scores, _f(self.pick(-9, 0.3, 0.3, 9)), out=BOOL8)
        return self.op("EXPAND_DIMS", self.op("GATHER_ND", x, self.where(kept)), 0)

    def suppress(self, boxes, scores):
        """The indices of those that are kept, and their count."""
        types = [tensor_type(code) for code in (I32, F32, I32)]
        thresholds = _f(0.2), _f(0.1), _f(0)
        indices, _, count = self.op(
            "NON_MAX_SUPPRESSION", boxes, scores, [9], *thresholds, out=types
        )
        return self.op(
            "STRIDED_SLICE", indices, [0], self.op("RESHAPE", count, [1]), [1], 0, 0, 0
        ), count

    def link_suppression(self, x):
        rows = self.op("RESHAPE", x, [-1, self.width])
        scores = self.op("SQUEEZE", self.op("GATHER", rows, 1, [4]), [1])
        indices, _ = self.suppress(self.op("SLICE", rows, [0, 0], [-1, 4]), scores)
        return self.op("EXPAND_DIMS", self.op("GATHER", rows, 0, indices), 0)

    def link_swap(self, x):
        return self.op("TRANSPOSE", x, [1, 0, 2])


def _f(value):
    return np.array([value], np.float32)
