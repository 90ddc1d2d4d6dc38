"""Makes and remembers the plans that each serve a range of shapes."""

from collections.abc import Sequence
from functools import lru_cache, partial

from nnapi_shim._tuples import NamedTuple
from nnapi_shim.compiler.extents.analysis import analyze
from nnapi_shim.compiler.extents.buckets import (
    Buckets,
    Narrowing,
    TooWideError,
    coarse_buckets,
    only,
)
from nnapi_shim.compiler.extents.lowering import lower_bounded
from nnapi_shim.compiler.options import Options
from nnapi_shim.devices import CpuDevice
from nnapi_shim.graph import Graph, Tensor
from nnapi_shim.graph.extents import extents_of
from nnapi_shim.ops import Operator
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.extents import Extents
from nnapi_shim.runtime.plan import Plan
from nnapi_shim.runtime.planner import InputKey, input_for, log_graph, make_plan

_ATTEMPTS_KEPT = 64


class _Made(NamedTuple):
    plan: Plan
    # Axes, each as an input and an axis of it, that the plan takes to have one size.
    equal_axes: list[tuple[tuple[int, int], tuple[int, int]]]


class BoundedPlanner:
    def __init__(self, graph: Graph[Operator], device: CpuDevice, options: Options) -> None:
        self._graph = graph
        self._usual = options.usual_shapes or [()] * len(graph.inputs)
        self._attempt = lru_cache(_ATTEMPTS_KEPT)(partial(_attempt, graph, device, options))

    def plan_for(self, keys: Sequence[InputKey]) -> Plan | None:
        """None if these inputs need a plan of their own."""
        shapes = [key.shape or () for key in keys]
        usual = [
            key.shape or () if key.value else each
            for key, each in zip(keys, self._usual, strict=True)
        ]
        buckets = tuple(map(coarse_buckets, self._graph.inputs, shapes, usual))
        while any(len(sizes) > 1 for axes in buckets for sizes in axes):
            found = self._attempt(tuple(map(_at_bounds, keys, buckets)), buckets)
            if isinstance(found, _Made):
                fits = all(shapes[i][m] == shapes[j][n] for (i, m), (j, n) in found.equal_axes)
                return found.plan if fits else None
            wider, buckets = buckets, found.apply(buckets, shapes)
            if buckets == wider:  # The objection is to a count.
                break
        return None

    def plan_for_counts(self, keys: tuple[InputKey, ...]) -> Plan | None:
        """One for these very inputs, whose only extents are what its operations count."""
        found = self._attempt(keys, tuple(tuple(map(only, key.shape or ())) for key in keys))
        return found.plan if isinstance(found, _Made) else None


def _at_bounds(key: InputKey, buckets: tuple[range, ...]) -> InputKey:
    return key if key.shape is None else key._replace(shape=tuple(sizes[-1] for sizes in buckets))


def _attempt(
    graph: Graph[Operator],
    device: CpuDevice,
    options: Options,
    keys: tuple[InputKey, ...],
    buckets: Buckets,
) -> _Made | Narrowing:
    inputs: list[Tensor] = list(map(input_for, graph.inputs, keys))
    try:
        analysis = analyze(graph, inputs, buckets)
        canonical, sizes = lower_bounded(analysis)
    except TooWideError as error:
        return error.narrowing
    log_graph(canonical)
    algorithms = Algorithms(options.placement.algorithms)
    extents = Extents(sizes, canonical.inputs, canonical.outputs[: len(graph.outputs)])
    steps = device.schedule(canonical, options.threads, algorithms, extents)
    equal_axes = [
        ((port, axis), (extent.input, extent.axis))
        for port, x in enumerate(canonical.inputs)
        for axis, size in enumerate(sizes.get(x, ()))
        for extent in extents_of(size)
    ]
    return _Made(make_plan(steps, analysis.graph, algorithms, options), equal_axes)
