"""Control flow whose shapes are fixed."""

from dataclasses import field

from nnapi_shim.graph.graph import Graph
from nnapi_shim.primitives.base import Primitive


class If(Primitive):
    """(condition, *arguments) -> the outputs of one branch."""

    then: Graph[Primitive] = field(repr=False)
    otherwise: Graph[Primitive] = field(repr=False)


class While(Primitive):
    """(*arguments) -> the first arguments, which the body's outputs replace on each iteration."""

    condition: Graph[Primitive] = field(repr=False)
    body: Graph[Primitive] = field(repr=False)
