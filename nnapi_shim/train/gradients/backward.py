"""The walk from the loss back to the weights."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from nnapi_shim.compiler.lowering.builder import Builder
from nnapi_shim.graph import Element, Node, Tensor
from nnapi_shim.numerics.clamp import Clamp
from nnapi_shim.primitives.elementwise import Cast, Unary
from nnapi_shim.primitives.gradients import MaxPoolGradient
from nnapi_shim.train.gradients.table import DISCRETE, QUANTIZED, RULES, Site, why_no_rule
from nnapi_shim.train.gradients.terms import Term


class NoGradientError(ValueError):
    """An operation between a trainable weight and the loss has no gradient."""


def _is_discrete(node: Node[Any]) -> bool:
    y = node.outputs[0]
    truncates = isinstance(node.op, Cast) and not y.type.is_float and node.inputs[0].type.is_float
    return truncates or y.element is Element.BOOL or isinstance(node.op, DISCRETE)


def _varying(nodes: Sequence[Node[Any]], weights: Sequence[Tensor]) -> set[Tensor]:
    """The tensors that change with a small change of the weights."""
    varying = set(weights)
    for node in nodes:
        if not varying.isdisjoint(node.inputs) and not _is_discrete(node):
            varying.update(y for y in node.outputs if y.size)
    return varying


def _check(node: Node[Any], inputs: Sequence[Tensor]) -> None:
    why = why_no_rule(type(node.op))
    if why is None and not all(x.type.is_float for x in inputs):
        why = QUANTIZED
    if why is not None:
        raise NoGradientError(f"{node.origin} has no gradient: {why}")


def _before_clamp(dy: Term, y: Term, clamp: Clamp) -> Term:
    """A max pool picks from y, so if dy has just come through one, its fewer values will do."""
    match dy.b.nodes[-1]:
        case Node(MaxPoolGradient() as op, (x, pooled, d), (dx,)) if (x, dx) == (
            y.tensor,
            dy.tensor,
        ):
            return y.apply(op, pooled, y.of(d).where_within(y.of(pooled), clamp))
    return dy.where_within(y, clamp)


def _recomputing(
    forward: Sequence[Node[Any]], backward: Sequence[Node[Any]]
) -> Iterator[Node[Any]]:
    """The backward nodes, which apply a function again if its argument is kept anyway.

    The gate of a swish is one. The fuser computes it as it is read, so nothing stores it.
    """
    kept = {x for node in backward for x in node.inputs}
    stored = {x for node in backward if not node.op.is_elementwise for x in node.inputs}
    functions: dict[Tensor, Node[Any]] = {}
    for node in forward:
        if isinstance(node.op, Unary) and node.inputs[0] in kept and node.output not in stored:
            functions[node.output] = node
            kept.discard(node.output)
    copies: dict[Tensor, Tensor] = {}
    for node in backward:
        for x in node.inputs:
            if x in functions and x not in copies:
                copies[x] = Tensor(x.type)
                yield replace(functions[x], outputs=(copies[x],))
        yield node.reading(tuple(map(copies.get, node.inputs, node.inputs)))


def backpropagate(
    b: Builder, seeds: Mapping[Tensor, Tensor], weights: Sequence[Tensor]
) -> dict[Tensor, Tensor]:
    """Appends the backward pass of the builder's nodes, and returns the weights' gradients.

    `seeds` are the gradients of the loss with respect to some float tensors. Every gradient is
    float32. A weight whose gradient is zero whatever the inputs is left out.
    """
    forward, origin = list(b.nodes), b.origin
    varying = _varying(forward, weights)
    gradients = {y: Term(b, dy) for y, dy in seeds.items()}
    for node in reversed(forward):
        wanted = [k for k, x in enumerate(node.inputs) if x in varying and x.size]
        if not wanted or not any(y in varying and y in gradients for y in node.outputs):
            continue
        _check(node, [node.inputs[k] for k in wanted])
        b.origin, dy = node.origin, gradients[node.output]
        if (clamp := node.op.final_clamp()) and clamp != Clamp():
            dy = _before_clamp(dy, Term(b, node.output), clamp)
        for position in wanted:
            x = node.inputs[position]
            if dx := RULES[type(node.op)](Site(b, node, dy), position):
                dx = dx.reshape(x.shape)
                gradients[x] = gradients[x] + dx if x in gradients else dx
    b.origin = origin
    b.nodes[len(forward) :] = _recomputing(forward, b.nodes[len(forward) :])
    return {weight: gradients[weight].tensor for weight in weights if weight in gradients}
