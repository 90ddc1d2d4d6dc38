"""What a model's output is: logits, probabilities or their logarithms.

A softmax can be spelled in many ways, so no spelling is looked for. The nodes after the last layers
are run on made-up values, and what they give decides.
"""

import math
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from nnapi_shim.graph import Array, Element, Graph, Node, Shape, Tensor
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.numerics.reductions import log_softmax
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.convolution import Convolution, MatMul
from nnapi_shim.primitives.interpreter import interpret
from nnapi_shim.primitives.reduction import Norm, Softmax

_LAYERS = (Convolution, MatMul, Norm)  # Their results may be anything that their clamps allow.
# The offset and the spread of the made-up values. The far ones show what bounds there are.
_NEAR, _FAR = ((1, 2), (-1, 2)), ((1e4, 1e3), (-1e4, 1e3), (0, 1e4))
_MAX_DRAWS = 4099  # They are repeated in a larger tensor. A prime does so in no two rows alike.


class Kind(Enum):
    LOGITS = auto()  # Or any other numbers of both signs.
    MAGNITUDES = auto()  # Never negative.
    PROBABILITIES = auto()  # Each on its own, as a sigmoid's.
    DISTRIBUTION = auto()  # With the same sum over the classes, as a softmax's.
    LOG_DISTRIBUTION = auto()

    @property
    def is_normalized(self) -> bool:
        return self in (Kind.DISTRIBUTION, Kind.LOG_DISTRIBUTION)


class Layout(NamedTuple):
    """Scores lie as [any number, classes, inner]. Channels-first ones have inner pixels."""

    classes: int
    inner: int

    def rows(self, scores: Array) -> Array:
        return scores.reshape(-1, *self).swapaxes(1, 2).reshape(-1, self.classes)


def layouts_of(shape: Shape) -> list[Layout]:
    """With each axis for the classes, from the last."""
    axes = reversed(range(len(shape)))
    found = [Layout(shape[axis], math.prod(shape[axis + 1 :])) for axis in axes] or [Layout(1, 1)]
    return found[:1] + [layout for layout in found[1:] if layout.classes > 1]


class Ending(NamedTuple):
    kind: Kind
    layout: Layout | None = None  # Of a distribution.
    logits: Tensor | None = None  # Of which the output is the softmax or the sigmoid, if any is.
    beta: float = 1.0  # What they are multiplied by first.


def find_ending(graph: Graph[Primitive], shape: Shape) -> Ending:
    """Of the first output, which has this shape for each example."""
    tail = _tail(graph)
    near, far = ([_probe(graph, tail, *each) for each in group] for group in (_NEAR, _FAR))
    values = {y: np.concatenate([each[y] for each in near]) for y in near[0]}
    output = values[graph.outputs[0]]
    extremes = np.concatenate([output, *(each[graph.outputs[0]] for each in far)])
    size, betas = math.prod(shape), [n.op.beta for n in tail.nodes if isinstance(n.op, Softmax)]

    def ending(kind: Kind, layout: Layout | None, expected: Array) -> Ending:
        for z, found in reversed(values.items()):
            for beta in (1.0, *betas) if not np.array_equal(found, output) else ():
                if np.allclose(_probabilities(found * beta, layout), expected, 1e-4, 1e-6):
                    return Ending(kind, layout, z, beta)
        return Ending(kind, layout)

    with np.errstate(all="ignore"):
        flattened = [Layout(y.shape[-1], 1) for y in values if y.rank and size % y.shape[-1] == 0]
        for layout in sorted({*layouts_of(shape), *flattened}):  # The fewest classes come first.
            for kind, rows in _as_distributions(layout.rows(output)):
                return ending(kind, layout, rows)
        if np.isnan(output).any() or np.nanmin(extremes) < 0:
            return Ending(Kind.LOGITS)
        if np.nanmax(extremes) > 1 + 1e-5:
            return Ending(Kind.MAGNITUDES)
        return ending(Kind.PROBABILITIES, None, output)


def _as_distributions(rows: Array) -> Iterator[tuple[Kind, Array]]:
    for kind, weights in ((Kind.DISTRIBUTION, rows), (Kind.LOG_DISTRIBUTION, np.exp(rows))):
        sums = weights.sum(1, keepdims=True)
        is_even = np.allclose(sums, sums[0] if kind is Kind.DISTRIBUTION else 1, 1e-3, 0)
        if rows.shape[1] > 1 and is_even and weights.min() >= 0 and (rows != rows[0]).any():
            yield kind, weights / sums


def _probabilities(logits: Array, layout: Layout | None) -> Array:
    return np.exp(log_softmax(layout.rows(logits), -1)) if layout else 1 / (1 + np.exp(-logits))


def _tail(graph: Graph[Primitive]) -> Graph[Primitive]:
    """The nodes after the last layers. Its outputs are all values that could be the logits."""
    needed, nodes = dict.fromkeys(graph.outputs[:1]), list[Node[Primitive]]()
    for node in reversed(graph.nodes):
        if not (isinstance(node.op, _LAYERS) or needed.keys().isdisjoint(node.outputs)):
            nodes.insert(0, node)
            needed |= dict.fromkeys(node.variable_inputs)
    results = [y for node in nodes for y in node.outputs]
    inputs = [x for x in needed if x not in results and not x.is_constant]
    output = graph.outputs[0]
    alike = [y for y in inputs + results if (y.size, y.element) == (output.size, Element.FLOAT32)]
    return Graph(tuple(nodes), tuple(inputs), (*alike, output))


def _probe(
    graph: Graph[Primitive], tail: Graph[Primitive], offset: float, spread: float
) -> dict[Tensor, Array]:
    random, producers = np.random.RandomState(int(offset) % 7), graph.producers()

    def made_up(x: Tensor) -> Tensor:
        if not x.type.is_float:  # A mask, a length or an index.
            return x.with_value(np.ones(x.shape, x.dtype))
        clamp = (producers[x].op.final_clamp() if x in producers else None) or Clamp()
        draws = random.normal(offset, spread, min(x.size, _MAX_DRAWS)).clip(*clamp)
        return x.with_value(np.resize(draws.astype(x.dtype), x.shape))

    results = interpret(tail, list(map(made_up, tail.inputs)))
    return {y: each.array.ravel() for y, each in zip(tail.outputs, results, strict=True)}
