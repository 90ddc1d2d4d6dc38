"""Carries extents through a source graph while it is specialised to their bounds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from nnapi_shim._enums import OperationCode
from nnapi_shim._record import NamedTuple
from nnapi_shim.compiler.extents import computation, movement  # noqa: F401  They register rules.
from nnapi_shim.compiler.extents.algebra import SameAxesError, fixed, require
from nnapi_shim.compiler.extents.buckets import Buckets, Crowds, TooWideError, needs_exact
from nnapi_shim.compiler.extents.site import RULES, Site
from nnapi_shim.compiler.extents.values import MAX_COMPUTED_SIZES, output_values
from nnapi_shim.compiler.folding import Folder
from nnapi_shim.compiler.specialize import Propagation, specialize
from nnapi_shim.graph import UNKNOWN, Array, Graph, Node, Tensor
from nnapi_shim.graph.extents import Extent, Sizes, bound_of, extents_of, factors_of, product
from nnapi_shim.ops import Operator
from nnapi_shim.ops.schema.slots import Role
from nnapi_shim.plan.extents import MAX_EXTENTS

COUNTING = (OperationCode.WHERE, OperationCode.NON_MAX_SUPPRESSION)
_MAX_BOUND = 2**31 - 1
_MAX_SKIPPED_BYTES, _MAX_WASTED_BYTES = 16 << 20, 1 << 20  # Of a tensor that a count sizes.
_MAX_PADDED_BYTES = 256 << 20  # Beside work on so much, a plan costs less than padding's memory.


class Analysis(NamedTuple):
    graph: Graph[Operator]  # Specialised to the bounds.
    sizes: dict[Tensor, Sizes]  # Of its tensors that have padding.
    values: dict[Tensor, Array]  # Of its constants that extents decide.
    sites: dict[Node[Operator], Site]  # Of its nodes that read or write either.


class _Walk(Propagation):
    def __init__(self, sizes: dict[Tensor, Sizes]) -> None:
        super().__init__(Folder())
        # By source tensor, where extents decide them.
        self.sizes = sizes
        self.values: dict[Tensor, Array] = {}
        self.sites: dict[Node[Operator], Site] = {}

    def add(self, source: Node[Operator]) -> Node[Operator] | None:
        node = super().add(source)
        slots = zip(source.op.input_slots, source.inputs, strict=True)
        read = [(slot.role, x) for slot, x in slots if x in self.values]
        valued = [x for role, x in read if role is not Role.SHAPE]
        is_padded = any(x in self.sizes for x in source.inputs)
        if not (valued or is_padded or (node and source.op.code in COUNTING)):
            return node
        site = self._site(source, node, valued)
        try:
            if node or not self._follow_arithmetic(source, site):
                if data := [x for role, x in read if role is Role.DATA]:
                    node, site = self._add_again(source, data, valued)
                self._apply_rule(source, site)
            _check_complete(site, is_folded=node is None)
        except TooWideError as error:
            error.origin = source.origin
            raise
        self.sites[site.node] = site
        return node

    def _follow_arithmetic(self, source: Node[Operator], site: Site) -> bool:
        """False if the folded node is none on sizes."""
        outputs = site.node.outputs
        found = output_values(site) if all(y.size for y in outputs) else None
        for declared, y, value in zip(source.outputs, outputs, found or (), strict=bool(found)):
            self._note_value(declared, np.reshape(value, y.shape))
        return bool(found)

    def _site(
        self, source: Node[Operator], node: Node[Operator] | None, valued: Iterable[Tensor]
    ) -> Site:
        inputs, outputs = self.found(source.inputs), self.found(source.outputs)
        sizes = {self.known[x]: self.sizes[x] for x in source.inputs if x in self.sizes}
        values = {self.known[x]: self.values[x] for x in valued}
        node = node or replace(source, inputs=inputs, outputs=outputs)
        return Site(node, sizes, values, len(self.sites))

    def _add_again(
        self, source: Node[Operator], data: list[Tensor], valued: Iterable[Tensor]
    ) -> tuple[Node[Operator] | None, Site]:
        """With sizes that it reads as data no longer constant."""
        constants = {x: self.known[x] for x in data}
        self.known.update((x, old.with_shape(old.shape)) for x, old in constants.items())
        node = super().add(source)
        site = self._site(source, node, (x for x in valued if x not in constants))
        site.computed = {self.known[x]: _few(self.values[x]) for x in constants}
        self.known.update(constants)
        return node, site

    def _apply_rule(self, source: Node[Operator], site: Site) -> None:
        if not (site.open_sizes or site.open_values or source.op.code in COUNTING):
            return
        shapes = RULES[source.op.code](site) if source.op.code in RULES else []
        if source.op.code in RULES and (apart := site.with_operands_apart()):
            RULES[source.op.code](apart)
            _fix_unasked(apart)
        every = shapes if isinstance(shapes, list) else [shapes]
        for declared, y, sizes in zip(source.outputs, site.node.outputs, every, strict=False):
            self._note_sizes(declared, y, sizes)
        if site.count is not None:
            y, extent, rest = site.count
            declared = source.outputs[site.node.outputs.index(y)]
            value = np.array([product(extent), *rest], object)
            bounds = np.array(list(map(bound_of, value)), y.dtype)
            self.known[declared] = y.with_value(bounds.reshape(y.shape))
            self._note_value(declared, value.reshape(y.shape))

    def _note_value(self, declared: Tensor, value: Array) -> None:
        if extents_of(*value.flat):
            folded = self.known[declared].array.ravel().tolist()  # It may have wrapped around.
            require(list(map(bound_of, value.flat)) == folded, *value.flat)
            self.values[declared] = value

    def _note_sizes(self, declared: Tensor, specialized: Tensor, sizes: Sizes) -> None:
        if extents_of(*sizes):
            require(tuple(map(bound_of, sizes)) == specialized.shape, *sizes)
            given = zip(sizes, declared.type.dims or (), strict=False)
            fixed(*(size for size, known in given if known != UNKNOWN))
            require(specialized.type.nbytes <= _MAX_PADDED_BYTES, *sizes)
            self.sizes[declared] = sizes
            # A count is often far below its bound, and only padding at the end is skipped.
            counts = [product(extent) for extent in extents_of(*sizes) if extent.is_counted]
            is_outermost = counts and factors_of(*counts) == factors_of(*sizes)[:1]
            limit = _MAX_SKIPPED_BYTES if is_outermost else _MAX_WASTED_BYTES
            require(specialized.type.nbytes <= limit, *counts)


def _few(sizes: Array) -> Array:
    require(sizes.size <= MAX_COMPUTED_SIZES, *sizes.flat)
    return sizes


def _fix_unasked(site: Site) -> None:
    """Whatever extent no rule has vouched for needs a plan for each value."""
    for x in site.unasked_sizes:
        fixed(*site.open_sizes[x])
    for x in site.unasked_values:
        fixed(*site.open_values[x].flat)


def _check_complete(site: Site, *, is_folded: bool) -> None:
    _fix_unasked(site)
    if is_folded:  # It is too late to mend its operands.
        for x, axes, _, is_guard in site.fills:
            require(is_guard, *(site.open_sizes[x][axis] for axis in axes))
        fixed(*(size for limits in site.limits.values() for size in limits))
    is_plain = not (site.steps or site.lowering or site.alignments)
    if not all(y.size for y in site.node.outputs) or (is_folded and not is_plain):
        fixed(*(size for sizes in site.open_sizes.values() for size in sizes))


def analyze(
    graph: Graph[Operator], inputs: Sequence[Tensor], buckets: Buckets, crowds: Crowds = ()
) -> Analysis:
    """The inputs have the largest shapes of their buckets. Raises TooWideError.

    Also raises as `specialize` does, maybe for a fault that smaller shapes would not have.
    """
    extents = {
        (i, axis): Extent(i, axis, sizes)
        for i, axes in enumerate(buckets)
        for axis, sizes in enumerate(axes)
    }
    extents |= {axis: extents[axes[0]] for axes in crowds for axis in axes}
    while True:
        try:
            return _analyze(graph, inputs, extents)
        except SameAxesError as error:
            kept, dropped = error.kept, error.dropped
            for axis, n in extents.items():
                if (n.input, n.axis) == (dropped.input, dropped.axis):
                    offset = n.offset + kept.offset - dropped.offset
                    extents[axis] = Extent(kept.input, kept.axis, kept.sizes, offset)


def _analyze(
    graph: Graph[Operator], inputs: Sequence[Tensor], extents: dict[tuple[int, int], Extent]
) -> Analysis:
    shapes = (
        tuple(product(extents[i, axis]) for axis in range(0 if x.omitted else x.rank))
        for i, x in enumerate(inputs)
    )
    walk = _Walk({x: s for x, s in zip(graph.inputs, shapes, strict=True) if extents_of(*s)})
    specialized = specialize(graph, inputs, propagation=walk)
    sizes = {walk.known[x]: each for x, each in walk.sizes.items()}
    values = {walk.known[y]: _few(walk.values[y]) for y in graph.outputs if y in walk.values}
    every = set(extents_of(*(n for each in sizes.values() for n in each)))
    every.update(n for value in walk.values.values() for n in extents_of(*value.flat))
    if len(every) > MAX_EXTENTS or any(extent.bound > _MAX_BOUND for extent in every):
        raise needs_exact(every)
    # Where only its count is used, an operation has been dropped as dead.
    counting = {node: site.count.extent for node, site in walk.sites.items() if site.count}
    if dropped := counting.keys() - specialized.nodes:
        raise needs_exact(map(counting.__getitem__, dropped))
    return Analysis(specialized, sizes, values, walk.sites)
