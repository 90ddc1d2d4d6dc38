"""Finds layer and RMS normalisation among the dozen small operations that converters write for it.

Each framework spells it differently, so no pattern is matched. Instead every tensor computed from
x alone is worked out as a polynomial in x and the statistics of its row. Any that comes to
`gain * (x - mean) / deviation + shift` is then computed in one pass, with less rounding.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nnapi_shim._enums import BinaryFunction, ReduceFunction, UnaryFunction
from nnapi_shim.graph import Array, Graph, Node, Origin, Tensor
from nnapi_shim.graph.rewrite import remove_dead_nodes
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.elementwise import Binary, Clip, Unary
from nnapi_shim.primitives.reduction import Norm, Reduce
from nnapi_shim.primitives.storage import Reshape

# No spelling comes near these, and they keep the search short.
_MOST_NODES, _MOST_TERMS = 64, 4
_ROOTS = {UnaryFunction.RSQRT: 1, UnaryFunction.SQRT: -1}  # As powers of `scale`.


class _Powers(NamedTuple):
    """Of the factors of a term."""

    x: int = 0
    mean: int = 0
    variance: int = 0
    scale: int = 0  # 1 / sqrt(epsilon + the variance or the mean square).


# A coefficient is one number, or one for each place in a row. None is all zeros.
_Polynomial = dict[_Powers, Array]

_ONE, _MINUS_ONE = np.ones(1), -np.ones(1)
_CONSTANT, _VARIANCE = _Powers(), _Powers(variance=1)
_MEAN_SQUARE = {_VARIANCE: _ONE, _Powers(mean=2): _ONE}
_MEANS = ({_CONSTANT: _ONE}, {_Powers(mean=1): _ONE}, _MEAN_SQUARE)  # Of 1, x and x * x.


def _sum(*polynomials: _Polynomial) -> _Polynomial:
    total: _Polynomial = {}
    for polynomial in polynomials:
        for powers, coefficient in polynomial.items():
            total[powers] = total.get(powers, 0) + coefficient
    return {powers: coefficient for powers, coefficient in total.items() if coefficient.any()}


def _product(a: _Polynomial, b: _Polynomial) -> _Polynomial:
    pairs = itertools.product(a.items(), b.items())
    return _sum(*({_Powers(*map(int.__add__, p, q)): c * d} for (p, c), (q, d) in pairs))


def _difference(a: _Polynomial, b: _Polynomial) -> _Polynomial:
    return _sum(a, _product(b, {_CONSTANT: _MINUS_ONE}))


def _equal(a: _Polynomial, b: _Polynomial) -> bool:
    return not _difference(a, b)


def _is_row_mean(node: Node[Any]) -> bool:
    if node.op != Reduce(ReduceFunction.MEAN) or not node.output.type.is_float:
        return False
    _, length, inner = node.inputs[0].shape
    return length > 1 and inner == 1


class _Algebra:
    """What is known of the tensors that follow from x, taken as rows of `length`."""

    def __init__(self, x: Tensor, length: int) -> None:
        self.x, self.length, self._rows = x, length, x.size // length
        self.known: dict[Tensor, _Polynomial] = {x: {_Powers(x=1): _ONE}}
        self._scale: tuple[float, bool] | None = None  # Its epsilon, and whether it is centred.

    def learn(self, node: Node[Any]) -> bool:
        """Whether the node's result is a polynomial too."""
        if len(node.outputs) != 1 or not node.output.type.is_float:
            return False
        if node.output.size not in (self.x.size, self._rows):
            return False
        result = self._evaluate(node)
        if result is None or len(result) > _MOST_TERMS:
            return False
        clamp = node.op.clamp if isinstance(node.op, Binary | Clip) else Clamp()
        if clamp != Clamp() and not (clamp == Clamp(low=0) and _equal(result, {_VARIANCE: _ONE})):
            return False
        self.known[node.output] = result
        return True

    def as_layer_norm(self, tensor: Tensor) -> Node[Norm] | None:
        polynomial = self.known[tensor]
        gain = polynomial.get(_Powers(x=1, scale=1))
        if gain is None or self._scale is None:
            return None
        epsilon, centered = self._scale
        shift = polynomial.get(_CONSTANT, np.zeros(1))
        centering = {_Powers(mean=1, scale=1): -gain} if centered else {}
        if not _equal(polynomial, {_Powers(x=1, scale=1): gain, _CONSTANT: shift} | centering):
            return None
        rows = (np.broadcast_to(row, self.length).astype(np.float32) for row in (gain, shift))
        return Node(Norm(epsilon, centered), (self.x, *map(Tensor.of, rows)), (tensor,))

    def _evaluate(self, node: Node[Any]) -> _Polynomial | None:
        if isinstance(node.op, Binary):
            a, b = (self._operand(tensor, node.output) for tensor in node.inputs)
            return None if a is None or b is None else _combine(node.op.function, a, b)
        argument = self.known.get(node.inputs[0])
        if argument is None:
            return None
        if isinstance(node.op, Reshape | Clip):
            return argument
        if _is_row_mean(node) and node.inputs[0].shape == (self._rows, self.length, 1):
            return _row_mean(argument)
        if node.op == Unary(UnaryFunction.NEG):
            return _difference({}, argument)
        if isinstance(node.op, Unary) and node.op.function in _ROOTS and self._is_scale(argument):
            return {_Powers(scale=_ROOTS[node.op.function]): _ONE}
        return None

    def _operand(self, tensor: Tensor, output: Tensor) -> _Polynomial | None:
        """None unless broadcasting keeps a statistic with its row, and a constant in its place."""
        value = tensor.value
        if value is not None and value.min() == value.max():
            return _sum({_CONSTANT: value.ravel()[:1].astype(np.float64)})
        if value is None and tensor.size == output.size:
            return self.known.get(tensor)
        spans = [math.prod(output.shape[-axes:]) for axes in range(1, output.rank + 1)]
        if self.length not in spans or output.size != self.x.size:
            return None
        along_row = math.prod(tensor.shape[-1 - spans.index(self.length) :])
        if value is None:
            return self.known.get(tensor) if along_row == 1 else None
        is_one_row = along_row == tensor.size == self.length
        return {_CONSTANT: value.ravel().astype(np.float64)} if is_one_row else None

    def _is_scale(self, radicand: _Polynomial) -> bool:
        """Whether 1 / sqrt(radicand) is `scale`. The first one that could be defines it."""
        epsilon = radicand.get(_CONSTANT, np.zeros(1))
        spread = _difference(radicand, {_CONSTANT: epsilon})
        centered = _equal(spread, {_VARIANCE: _ONE})
        if epsilon.size > 1 or not (centered or _equal(spread, _MEAN_SQUARE)):
            return False
        self._scale = self._scale or (epsilon.item(), centered)
        return self._scale == (epsilon.item(), centered)


def _combine(function: BinaryFunction, a: _Polynomial, b: _Polynomial) -> _Polynomial | None:
    match function:
        case BinaryFunction.ADD:
            return _sum(a, b)
        case BinaryFunction.SUB:
            return _difference(a, b)
        case BinaryFunction.MUL:
            return _product(a, b)
        case BinaryFunction.SQUARED_DIFFERENCE:
            return _product(_difference(a, b), _difference(a, b))
        case BinaryFunction.DIV if _equal(b, {_Powers(scale=-1): _ONE}):
            return _product(a, {_Powers(scale=1): _ONE})
    return None


def _row_mean(polynomial: _Polynomial) -> _Polynomial | None:
    terms = polynomial.items()
    if any(powers.x >= len(_MEANS) or coefficient.size > 1 for powers, coefficient in terms):
        return None
    return _sum(*(_product({p._replace(x=0): c}, _MEANS[p.x]) for p, c in terms))


def _candidates(graph: Graph[Primitive]) -> Iterator[tuple[Tensor, int]]:
    """Each tensor whose rows, or whose squares, are averaged, and the length of those rows."""
    producers = graph.producers()

    def unshaped(tensor: Tensor) -> Tensor:
        while tensor in producers and isinstance(producers[tensor].op, Reshape):
            tensor = producers[tensor].inputs[0]
        return tensor

    for node in filter(_is_row_mean, graph.nodes):
        x = unshaped(node.inputs[0])
        if x in producers and producers[x].op == Binary(BinaryFunction.MUL):
            a, b = producers[x].inputs
            x = unshaped(a) if a is b else x
        yield x, node.inputs[0].shape[1]


def raise_norms(graph: Graph[Primitive]) -> Graph[Primitive]:
    if not any(isinstance(n.op, Unary) and n.op.function in _ROOTS for n in graph.nodes):
        return graph
    readers, positions = graph.consumers(), {node: i for i, node in enumerate(graph.nodes)}
    replacements: dict[Node[Any], Node[Any]] = {}
    for x, length in dict.fromkeys(_candidates(graph)):
        algebra, origins = _Algebra(x, length), {x: Origin()}
        pending = sorted({positions[node] for node in readers[x]})
        while pending and len(origins) <= _MOST_NODES:
            node = graph.nodes[heapq.heappop(pending)]
            if node in replacements or node.outputs[0] in origins or not algebra.learn(node):
                continue
            earlier = (origins[tensor] for tensor in node.inputs if tensor in origins)
            origins[node.output] = Origin.union([*earlier, node.origin])
            for reader in readers[node.output]:
                heapq.heappush(pending, positions[reader])
            if not isinstance(node.op, Reshape) and (found := algebra.as_layer_norm(node.output)):
                replacements[node] = replace(found, origin=origins[node.output])
    nodes = tuple(replacements.get(node, node) for node in graph.nodes)
    return remove_dead_nodes(replace(graph, nodes=nodes))
