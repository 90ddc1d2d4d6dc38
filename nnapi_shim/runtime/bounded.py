"""Makes and remembers the plans that each serve a range of shapes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from nnapi_shim import _native
from nnapi_shim._enums import LogLevel
from nnapi_shim.compiler.extents.analysis import COUNTING, analyze
from nnapi_shim.compiler.extents.buckets import (
    Axis,
    Buckets,
    Crowds,
    Narrowing,
    TooWideError,
    coarse_buckets,
    crowds,
    narrow_all,
    only,
    overrunning,
    replaced,
    trailing,
)
from nnapi_shim.compiler.extents.lowering import lower_bounded
from nnapi_shim.compiler.options import Options
from nnapi_shim.compiler.specialize import DataDependentError
from nnapi_shim.devices import CpuDevice, PlanDevice
from nnapi_shim.graph import ExecutionError, Graph, ModelError, Shape
from nnapi_shim.ops import Operator
from nnapi_shim.plan.algorithms import Algorithms
from nnapi_shim.plan.extents import Extents, links_of
from nnapi_shim.runtime.memo import PlanMemo
from nnapi_shim.runtime.plan import Plan
from nnapi_shim.runtime.planner import InputKey, input_for, log_graph, make_plan, open_cache

_FAULTS = (ModelError, ExecutionError, DataDependentError)


class BoundedPlanner:
    def __init__(self, graph: Graph[Operator], device: PlanDevice, options: Options) -> None:
        self._graph = graph
        self._usual = options.usual_shapes or [()] * len(graph.inputs)
        self._attempt = PlanMemo(_Attempts(graph, device, options))

    def plan_for(self, keys: Sequence[InputKey]) -> Plan | None:
        """None if these inputs need a plan of their own."""
        shapes = [key.shape or () for key in keys]
        usual = [
            key.shape or () if key.value else each
            for key, each in zip(keys, self._usual, strict=True)
        ]
        buckets = coarse = tuple(map(coarse_buckets, self._graph.inputs, shapes, usual))
        while any(len(sizes) > 1 for axes in buckets for sizes in axes):
            found = self._attempt_for(keys, shapes, buckets)
            if isinstance(found, Narrowing):
                across = self._across_ends(keys, shapes, coarse) if buckets == coarse else ()
                ways = chain(across, trailing(buckets, shapes))
                found = self._attempt_trailing(keys, shapes, ways) or found
            if isinstance(found, Plan):
                return found if all(link.holds(shapes) for link in links_of(found.image)) else None
            wider, buckets = buckets, found.apply(buckets, shapes)
            if buckets == wider:  # The objection is to a count.
                break
        return None

    def _attempt_for(
        self, keys: Sequence[InputKey], shapes: Sequence[Shape], buckets: Buckets
    ) -> Plan | Narrowing:
        at_bounds = tuple(map(_at_bounds, keys, buckets))
        return self._attempt(at_bounds, buckets, crowds(buckets, shapes))

    def _attempt_trailing(
        self, keys: Sequence[InputKey], shapes: Sequence[Shape], ways: Iterable[Buckets]
    ) -> Plan | None:
        """Only a plan that needs its axes so, or else two plans could serve one shape."""
        for moved in ways:
            found = self._attempt_for(keys, shapes, moved)
            if isinstance(found, Plan) and any(link.offset for link in links_of(found.image)):
                return found
        return None

    def _across_ends(
        self, keys: Sequence[InputKey], shapes: Sequence[Shape], buckets: Buckets
    ) -> Iterator[Buckets]:
        """Lets an axis that runs ahead leave its bucket, or each end would cost a plan of its own.

        The graph must object in every bucket that it passes, so that all such shapes come here.
        """
        for ahead, sizes in overrunning(buckets, shapes):
            if all(
                len(own) > 1 and self._objects(keys, shapes, replaced(buckets, {ahead: own}))
                for own in self._buckets_of(ahead, sizes, shapes[ahead[0]])
            ):
                yield replaced(buckets, {ahead: sizes})

    def _buckets_of(self, where: Axis, sizes: range, shape: Shape) -> Iterator[range]:
        (i, axis), n = where, sizes.start
        while n in sizes:
            resized = (*shape[:axis], n, *shape[axis + 1 :])
            yield (own := coarse_buckets(self._graph.inputs[i], resized, self._usual[i])[axis])
            n = own.stop

    def _objects(self, keys: Sequence[InputKey], shapes: Sequence[Shape], buckets: Buckets) -> bool:
        inputs = list(map(input_for, self._graph.inputs, map(_at_bounds, keys, buckets)))
        try:
            analyze(self._graph, inputs, buckets, crowds(buckets, shapes))
        except (TooWideError, *_FAULTS):
            return True
        return False

    def plan_for_counts(self, keys: tuple[InputKey, ...]) -> Plan | None:
        """One for these very inputs, whose only extents are what its operations count."""
        if not any(node.op.code in COUNTING for node in self._graph.nodes):
            return None
        found = self._attempt(keys, tuple(tuple(map(only, key.shape or ())) for key in keys), ())
        return found if isinstance(found, Plan) else None


def _at_bounds(key: InputKey, buckets: tuple[range, ...]) -> InputKey:
    return key if key.shape is None else key._replace(shape=tuple(sizes[-1] for sizes in buckets))


class _Attempts:
    def __init__(self, graph: Graph[Operator], device: PlanDevice, options: Options) -> None:
        self._graph, self._device, self._options = graph, device, options
        self._cache = open_cache(graph, device, options)

    def __call__(
        self, keys: tuple[InputKey, ...], buckets: Buckets, crowds: Crowds
    ) -> Plan | Narrowing:
        name = repr((keys, buckets, crowds))
        if self._cache and (plan := self._cache.load(name)):
            return plan
        try:
            plan = self._compile(keys, buckets, crowds)
        except TooWideError as error:
            wide = sorted(map(str, error.narrowing.buckets))
            _native.log(LogLevel.DEBUG, f"{error.origin or 'the model'}: no plan for all of {wide}")
            return error.narrowing
        except _FAULTS as error:
            # Maybe only at the bounds. Any stage can find it, as large constants are folded lazily.
            _native.log(LogLevel.DEBUG, f"no plan for the bounds of {buckets}: {error}")
            return narrow_all(buckets)
        if self._cache:
            self._cache.store(name, plan)
        return plan

    def _compile(self, keys: tuple[InputKey, ...], buckets: Buckets, crowds: Crowds) -> Plan:
        graph, options = self._graph, self._options
        analysis = analyze(graph, list(map(input_for, graph.inputs, keys)), buckets, crowds)
        canonical, sizes = lower_bounded(analysis, is_clipped=isinstance(self._device, CpuDevice))
        log_graph(canonical)
        algorithms = Algorithms(options.placement.algorithms)
        extents = Extents(sizes, canonical.inputs, canonical.outputs[: len(graph.outputs)])
        steps = self._device.schedule(
            self._device.divide(canonical), options.threads, algorithms, extents
        )
        return make_plan(steps, analysis.graph, algorithms, options)
