"""Recurrent layers: what each step's input adds to the gates, and then the walk through time.

`numerics.recurrence` has the layout of the weights and the order of the gates.
Sums are float32, or int32 in fixed point. Any input may be computed at run time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from nnapi_shim._enums import RecurrentActivation
from nnapi_shim.graph import Array, Element, Node, Tensor, TensorType
from nnapi_shim.graph.extents import Extent
from nnapi_shim.numerics import recurrence
from nnapi_shim.numerics.integer_gates import Rescale
from nnapi_shim.numerics.recurrence import (
    Arithmetic,
    FixedPoint,
    FixedPointCell,
    FloatCell,
    LstmCell,
)
from nnapi_shim.primitives.base import Primitive, Work
from nnapi_shim.primitives.type_rules import Inputs, Types, expect, require


def _check_product(x: Tensor, weights: Tensor, arithmetic: Arithmetic) -> TensorType:
    """Gives the type of the sums."""
    (*rows, depth), (gates, units, _) = x.shape, weights.shape
    is_fixed = isinstance(arithmetic, FixedPoint)
    expect(x, Element.INT8 if is_fixed else Element.FLOAT32)
    expect(weights, Element.INT8 if arithmetic else Element.FLOAT32, shape=(gates, units, depth))
    return TensorType(Element.INT32 if is_fixed else Element.FLOAT32, (*rows, gates * units))


def _exact(x: Tensor) -> Array:
    return x.array.astype(np.float64 if x.type.is_float else np.int64)


class Gates(Primitive):
    """(x [..., K], weights, bias [G * U] or ABSENT, addend or ABSENT) -> sums [..., G * U]."""

    arithmetic: Arithmetic

    def infer(self, inputs: Inputs, like: Types) -> Types:
        x, weights, bias, addend = inputs
        sums = _check_product(x, weights, self.arithmetic)
        expect(bias, sums.element, shape=sums.shape[-1:])
        expect(addend, sums.element, shape=sums.shape)
        return [sums]

    def reference(self, node: Node[Primitive]) -> Array:
        x, weights, *others = node.inputs
        gates = weights.shape[:2]
        terms = (0 if t.omitted else _exact(t).reshape(*t.shape[:-1], *gates) for t in others)
        return recurrence.multiply(x.array, weights.array, self.arithmetic, *terms)

    def work(self, node: Node[Gates]) -> Work:
        return super().work(node).with_product(node.output, node.inputs[1])


class Recurrence(Primitive):
    """A walk along [T, B, ...] tensors, or [B, T, ...] ones if it is not time major."""

    arithmetic: Arithmetic  # Of the recurrent weights.
    time_major: bool
    reverse: bool

    def _types(self, sums: Tensor, weights: Tensor, *states: Tensor) -> Types:
        (*steps, _), (batch, width) = sums.shape, states[0].shape
        require(len(steps) == 2 and steps[self.time_major] == batch, "the batches differ")
        if not weights.omitted:
            step = _check_product(states[0], weights, self.arithmetic)
            expect(sums, step.element, shape=(*steps, step.shape[-1]))
        return [states[0].type.with_shape((*steps, width)), *(x.type for x in states)]

    def _walk(
        self, step: Callable[..., Sequence[Array]], sums: Tensor, weights: Tensor, *states: Tensor
    ) -> list[Array]:
        by_gate = _exact(sums).reshape(*sums.shape[:2], -1, states[-1].shape[1])
        if weights.omitted:
            output, *others = step(by_gate[0], *map(_exact, states[1:]))
            return [output, output, *others]
        arrays = [x.array for x in states]
        order = {"time_major": self.time_major, "reverse": self.reverse}
        return recurrence.walk(by_gate, weights.array, self.arithmetic, arrays, step, **order)


class Rnn(Recurrence):
    """(sums, weights, output state [B, U]) -> (outputs, output state)."""

    activation: RecurrentActivation
    steps: Extent | None = None  # If given, later steps are padding, and the walk leaves them out.

    def infer(self, inputs: Inputs, like: Types) -> Types:
        sums, weights, state = inputs
        expect(sums, shape=(*sums.shape[:2], state.shape[1]))
        return self._types(sums, weights, state)

    def reference(self, node: Node[Primitive]) -> list[Array]:
        return self._walk(lambda x: [recurrence.activate(x[:, 0], self.activation)], *node.inputs)

    def work(self, node: Node[Rnn]) -> Work:
        return super().work(node).with_product(*node.inputs[:2])


class Lstm(Recurrence):
    """-> (outputs, output state, cell state), from these inputs:

    sums, weights, output state [B, O], cell state [B, U], and then, each of which may be ABSENT,
    peepholes [G - 1, U], norm weights [G, U], norm biases [G, U], projection [1, O, U] and its
    bias [O]. The weights are ABSENT too if there is one step, whose sums are complete.
    """

    cell: FloatCell | FixedPointCell
    projection: Arithmetic
    steps: Extent | None = None  # As in Rnn.

    def infer(self, inputs: Inputs, like: Types) -> Types:
        sums, weights, output, cell, peepholes, norms, norm_biases, projection, bias = inputs
        (batch, width), units = output.shape, cell.shape[1]
        gates = sums.shape[-1] // units
        require(
            gates in (3, 4) and gates * units == sums.shape[-1], "the sums are not of 3 or 4 gates"
        )
        require(width == units or not projection.omitted, "the output needs a projection")
        expect(cell, shape=(batch, units))
        expect(peepholes, shape=(gates - 1, units))
        expect(norms, shape=(gates, units))
        expect(norm_biases, shape=(gates, units))
        expect(projection, shape=(1, width, units))
        expect(bias, shape=(width,))
        return self._types(sums, weights, output, cell)

    def reference(self, node: Node[Primitive]) -> list[Array]:
        peepholes, norms, norm_biases, projection, bias = (x.value for x in node.inputs[4:])
        learned = peepholes, norms, norm_biases, projection, bias
        step = LstmCell(self.cell, node.inputs[2].dtype, *learned, self.projection).step
        return self._walk(step, *node.inputs[:4])

    def work(self, node: Node[Lstm]) -> Work:
        sums, weights, projection = node.inputs[0], node.inputs[1], node.inputs[7]
        return super().work(node).with_product(sums, weights).with_product(sums, projection)


class Svdf(Primitive):
    """(features [B, F], weights [F, M], bias [U] or ABSENT, state [B, F * M]) -> (state, [B, U]).

    A filter weighs its last M features, and a unit adds up F / U filters. In fixed point the
    features are int32, weights and state int16 and the output int8.
    """

    finish: RecurrentActivation | Rescale
    # TFLite's state holds all M features. NNAPI's has dropped the oldest, and ends in a zero.
    keeps_oldest: bool

    def infer(self, inputs: Inputs, like: Types) -> Types:
        features, weights, bias, state = inputs
        (batch, filters), (_, memory), (_, units) = features.shape, weights.shape, like[1].shape
        require(filters % units == 0, "the units share the filters unevenly")
        expect(weights, state.element, shape=(filters, memory))
        expect(bias, features.element, shape=(units,))
        expect(state, shape=(batch, filters * memory))
        expect(like[0], state.element)
        return [like[0].with_shape(state.shape), like[1].with_shape((batch, units))]

    def reference(self, node: Node[Primitive]) -> list[Array]:
        features, weights, state = (_exact(node.inputs[k]) for k in (0, 1, 3))
        bias = 0 if node.inputs[2].omitted else node.inputs[2].array
        window, state = recurrence.remember(state, features, self.keeps_oldest)
        output = node.outputs[1].type
        return [state, recurrence.finish_svdf(window * weights, bias, self.finish, output)]

    def work(self, node: Node[Svdf]) -> Work:
        return super().work(node).with_product(*node.inputs[:2])
