"""Carries extents through a source graph while it is specialised to their bounds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnapi_shim.compiler.extents import computation, movement  # noqa: F401  They register rules.
from nnapi_shim.compiler.extents.algebra import SameAxesError, fixed, require
from nnapi_shim.compiler.extents.buckets import Buckets, is_fine, needs_exact, needs_fine
from nnapi_shim.compiler.extents.site import RULES, Site
from nnapi_shim.compiler.extents.values import output_values
from nnapi_shim.compiler.folding import Folder
from nnapi_shim.compiler.specialize import DataDependentError, Propagation, specialize
from nnapi_shim.graph import UNKNOWN, Array, ExecutionError, Graph, ModelError, Node, Tensor
from nnapi_shim.graph.extents import Extent, Sizes, bound_of, extents_of, product
from nnapi_shim.ops import Operator
from nnapi_shim.plan.extents import MAX_EXTENTS

_MAX_BOUND = 2**31 - 1


class Analysis(NamedTuple):
    graph: Graph[Operator]  # Specialised to the bounds.
    sizes: dict[Tensor, Sizes]  # Of its tensors that have padding.
    sites: dict[Node[Operator], Site]  # Of its nodes that read or write those.


class _Walk(Propagation):
    def __init__(self, sizes: dict[Tensor, Sizes]) -> None:
        super().__init__(Folder())
        # By source tensor, where extents decide them.
        self.sizes = sizes
        self.values: dict[Tensor, Array] = {}
        self.sites: dict[Node[Operator], Site] = {}

    def add(self, source: Node[Operator]) -> Node[Operator] | None:
        node = super().add(source)
        sizes = {self.known[x]: self.sizes[x] for x in source.inputs if x in self.sizes}
        values = {self.known[x]: self.values[x] for x in source.inputs if x in self.values}
        if sizes or values:
            inputs, outputs = self.found(source.inputs), self.found(source.outputs)
            site = Site(node or replace(source, inputs=inputs, outputs=outputs), sizes, values)
            self._follow(source, site, is_folded=node is None)
            self.sites[site.node] = site
        return node

    def _follow(self, source: Node[Operator], site: Site, *, is_folded: bool) -> None:
        if is_folded and all(y.size for y in site.node.outputs) and (found := output_values(site)):
            for declared, y, value in zip(source.outputs, site.node.outputs, found, strict=True):
                self._note_value(declared, y, np.reshape(value, y.shape))
        elif rule := RULES.get(source.op.code):
            shapes = rule(site)
            every = shapes if isinstance(shapes, list) else [shapes]
            for declared, y, sizes in zip(source.outputs, site.node.outputs, every, strict=False):
                self._note_sizes(declared, y, sizes)
        for x in site.unasked_sizes:
            fixed(*site.open_sizes[x])
        for x in site.unasked_values:
            fixed(*site.open_values[x].flat)
        for x, axes, _, is_guard in site.fills:
            if is_folded and not is_guard:  # The padding is in the result already.
                fixed(*(site.open_sizes[x][axis] for axis in axes))
        if not all(y.size for y in site.node.outputs):
            fixed(*(size for sizes in site.open_sizes.values() for size in sizes))

    def _note_value(self, declared: Tensor, folded: Tensor, value: Array) -> None:
        if extents_of(*value.flat):
            # They differ where an integer has wrapped around.
            require(list(map(bound_of, value.flat)) == folded.array.ravel().tolist(), *value.flat)
            self.values[declared] = value

    def _note_sizes(self, declared: Tensor, specialized: Tensor, sizes: Sizes) -> None:
        if extents_of(*sizes):
            require(tuple(map(bound_of, sizes)) == specialized.shape, *sizes)
            given = zip(sizes, declared.type.dims or (), strict=False)
            fixed(*(size for size, known in given if known != UNKNOWN))
            self.sizes[declared] = sizes


def analyze(graph: Graph[Operator], inputs: Sequence[Tensor], buckets: Buckets) -> Analysis:
    """The inputs have the largest shapes of their buckets. Raises TooWideError."""
    extents = {
        (i, axis): Extent(i, axis, sizes)
        for i, axes in enumerate(buckets)
        for axis, sizes in enumerate(axes)
    }
    while True:
        try:
            return _analyze(graph, inputs, extents)
        except SameAxesError as error:
            kept, dropped = (extents[axis] for axis in error.axes)
            extents = {axis: kept if e == dropped else e for axis, e in extents.items()}
        except (ModelError, ExecutionError, DataDependentError):  # Maybe only at the bounds.
            varying = [extent for extent in extents.values() if len(extent.sizes) > 1]
            coarse = [extent for extent in varying if not is_fine(extent.sizes)]
            raise (needs_fine(coarse) if coarse else needs_exact(varying)) from None


def _analyze(
    graph: Graph[Operator], inputs: Sequence[Tensor], extents: dict[tuple[int, int], Extent]
) -> Analysis:
    shapes = (
        tuple(product(extents[i, axis]) for axis in range(0 if x.omitted else x.rank))
        for i, x in enumerate(inputs)
    )
    walk = _Walk({x: s for x, s in zip(graph.inputs, shapes, strict=True) if extents_of(*s)})
    specialized = specialize(graph, inputs, propagation=walk)
    for y in graph.outputs:
        if y in walk.values:
            fixed(*walk.values[y].flat)
    every = {extent for sizes in walk.sizes.values() for extent in extents_of(*sizes)}
    if len(every) > MAX_EXTENTS or any(extent.bound > _MAX_BOUND for extent in every):
        raise needs_exact(every)
    return Analysis(specialized, {walk.known[x]: s for x, s in walk.sizes.items()}, walk.sites)
