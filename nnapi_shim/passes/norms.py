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

import numpy as np

from nnapi_shim._enums import BinaryFunction, ReduceFunction, UnaryFunction
from nnapi_shim._record import NamedTuple
from nnapi_shim.graph import Array, Element, Graph, Node, Origin, Tensor
from nnapi_shim.graph.rewrite import remove_dead_nodes
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives import Primitive
from nnapi_shim.primitives.elementwise import Binary, Clip, Unary
from nnapi_shim.primitives.reduction import Norm, Reduce
from nnapi_shim.primitives.storage import Reshape

# No spelling comes near these, and they keep the search short.
_MAX_NODES, _MAX_TERMS = 64, 4
_TOTALS = Reduce(ReduceFunction.MEAN), Reduce(ReduceFunction.SUM)
_ROOTS = {UnaryFunction.RSQRT: -0.5, UnaryFunction.SQRT: 0.5}


class _Powers(NamedTuple):
    """The exponent of each factor in a term."""

    x: int = 0
    mean: int = 0
    variance: int = 0
    scale: int = 0  # 1 / sqrt(epsilon + the variance or the mean square).


# A coefficient is one number, or one for each place in a row. Terms of zero are left out.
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
    return {
        powers: coefficient
        for powers, coefficient in total.items()
        if np.count_nonzero(coefficient)
    }


def _product(a: _Polynomial, b: _Polynomial) -> _Polynomial:
    pairs = itertools.product(a.items(), b.items())
    return _sum(*[{_Powers(*map(int.__add__, p, q)): c * d} for (p, c), (q, d) in pairs])


def _difference(a: _Polynomial, b: _Polynomial) -> _Polynomial:
    return _sum(a, {powers: -coefficient for powers, coefficient in b.items()})


def _equal(a: _Polynomial, b: _Polynomial) -> bool:
    return not _difference(a, b)


def _is_row_total(node: Node[Primitive]) -> bool:
    """Whether it gives the float sum or mean of each row."""
    if not isinstance(node.op, Reduce) or node.op not in _TOTALS or not node.output.type.is_float:
        return False
    _, length, inner = node.inputs[0].shape
    return length > 1 and inner == 1


def _number(polynomial: _Polynomial) -> float | None:
    """Its value, if it is one nonzero constant."""
    is_number = list(polynomial) == [_CONSTANT] and polynomial[_CONSTANT].size == 1
    return polynomial[_CONSTANT].item() if is_number else None


def _snapped(coefficient: Array) -> Array:
    """A sum times the float32 nearest to 1 / n is meant as a mean."""
    return _ONE if coefficient.size == 1 and abs(coefficient.item() - 1) < 2**-23 else coefficient


class _Algebra:
    """What is known of the tensors that follow from x, taken as rows of `length`."""

    def __init__(self, x: Tensor, length: int) -> None:
        self.x, self.length, self._rows = x, length, x.size // length
        self.known: dict[Tensor, _Polynomial] = {x: {_Powers(x=1): _ONE}}
        self._scale: tuple[float, bool] | None = None  # Its epsilon, and whether it is centred.

    def learn(self, node: Node[Primitive]) -> bool:
        """Whether the node's result is a polynomial too."""
        if len(node.outputs) != 1 or node.output.element is not Element.FLOAT32:
            return False
        if node.output.size not in (self.x.size, self._rows):
            return False
        result = self._evaluate(node)
        if result is None or len(result) > _MAX_TERMS:
            return False
        clamp = node.op.clamp if isinstance(node.op, Binary | Clip) else Clamp()
        if clamp != Clamp() and not (clamp == Clamp(low=0) and _equal(result, {_VARIANCE: _ONE})):
            return False
        self.known[node.output] = {powers: _snapped(c) for powers, c in result.items()}
        return True

    def as_norm(self, tensor: Tensor) -> Node[Norm] | None:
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

    def _evaluate(self, node: Node[Primitive]) -> _Polynomial | None:
        op = node.op
        if isinstance(op, Binary):
            a, b = (self._operand(tensor, node.output) for tensor in node.inputs)
            if a is None or b is None:
                return None
            is_power = op.function == BinaryFunction.POW
            return self._power(a, _number(b)) if is_power else _combine(op.function, a, b)
        argument = self.known.get(node.inputs[0])
        if argument is None or isinstance(op, Reshape | Clip):
            return argument
        if _is_row_total(node) and node.inputs[0].shape == (self._rows, self.length, 1):
            count = self.length if op == Reduce(ReduceFunction.SUM) else 1
            return _row_mean(_product(argument, {_CONSTANT: count * _ONE}))
        if op == Unary(UnaryFunction.NEG):
            return _difference({}, argument)
        return self._power(argument, _ROOTS.get(op.function)) if isinstance(op, Unary) else None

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

    def _power(self, base: _Polynomial, exponent: float | None) -> _Polynomial | None:
        """A square, or a root that is a multiple of `scale`. The first such root defines it."""
        if exponent == 2:
            return _product(base, base)
        factor, offset = base.get(_VARIANCE, _MINUS_ONE), base.get(_CONSTANT, np.zeros(1))
        if exponent not in (0.5, -0.5) or max(factor.size, offset.size) > 1 or factor.item() < 0:
            return None
        spread = {powers: c / factor for powers, c in base.items() if powers != _CONSTANT}
        centered = _equal(spread, {_VARIANCE: _ONE})
        if not (centered or _equal(spread, _MEAN_SQUARE)):
            return None
        scale = (offset / factor).item(), centered
        self._scale = self._scale or scale
        root = {_Powers(scale=-int(2 * exponent)): factor**exponent}
        return root if self._scale == scale else None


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
        case BinaryFunction.DIV if len(b) == 1:
            ((powers, coefficient),) = b.items()
            if powers == _Powers(scale=powers.scale) and coefficient.size == 1:
                return _product(a, {_Powers(scale=-powers.scale): 1 / coefficient})
    return None


def _row_mean(polynomial: _Polynomial) -> _Polynomial | None:
    terms = polynomial.items()
    if any(powers.x >= len(_MEANS) or coefficient.size > 1 for powers, coefficient in terms):
        return None
    return _sum(*(_product({p._replace(x=0): c}, _MEANS[p.x]) for p, c in terms))


def _candidates(graph: Graph[Primitive]) -> Iterator[tuple[Tensor, int]]:
    """Each tensor that may be the x of a norm, and the length of its rows."""
    producers = graph.producers()

    def unshaped(tensor: Tensor) -> Tensor:
        while tensor in producers and isinstance(producers[tensor].op, Reshape):
            tensor = producers[tensor].inputs[0]
        return tensor

    for total in filter(_is_row_total, graph.nodes):
        sources = {unshaped(total.inputs[0])}
        for _ in range(3):  # What is summed may be x, squared and then scaled.
            (x,) = sources
            yield x, total.inputs[0].shape[1]
            if x not in producers or not isinstance(producers[x].op, Binary):
                break
            sources = {unshaped(each) for each in producers[x].inputs if not each.is_constant}
            if len(sources) != 1:
                break


def _may_be_root(op: Primitive) -> bool:
    return isinstance(op, Unary | Binary) and op.function.name in ("SQRT", "RSQRT", "POW")


def raise_norms(graph: Graph[Primitive]) -> Graph[Primitive]:
    if not any(_may_be_root(node.op) for node in graph.nodes):
        return graph
    readers, positions = graph.consumers(), {node: i for i, node in enumerate(graph.nodes)}
    replacements: dict[Node[Primitive], Node[Primitive]] = {}
    for x, length in dict.fromkeys(_candidates(graph)):
        algebra, origins = _Algebra(x, length), {x: Origin()}
        pending = sorted({positions[node] for node in readers[x]})
        while pending and len(origins) <= _MAX_NODES:
            node = graph.nodes[heapq.heappop(pending)]
            if node in replacements or node.outputs[0] in origins or not algebra.learn(node):
                continue
            earlier = (origins[tensor] for tensor in node.inputs if tensor in origins)
            origins[node.output] = Origin.union([*earlier, node.origin])
            for reader in readers[node.output]:
                heapq.heappush(pending, positions[reader])
            if not isinstance(node.op, Reshape) and (found := algebra.as_norm(node.output)):
                replacements[node] = replace(found, origin=origins[node.output])
    nodes = tuple(replacements.get(node, node) for node in graph.nodes)
    return remove_dead_nodes(replace(graph, nodes=nodes))
