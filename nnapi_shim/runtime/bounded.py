"""Makes and remembers the plans that each serve a range of shapes."""

from collections.abc import Sequence

from nnapi_shim import _native
from nnapi_shim._enums import LogLevel
from nnapi_shim.compiler.extents.analysis import COUNTING, analyze
from nnapi_shim.compiler.extents.buckets import (
    Buckets,
    Crowds,
    Narrowing,
    TooWideError,
    coarse_buckets,
    crowds,
    narrow_all,
    only,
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
        buckets = tuple(map(coarse_buckets, self._graph.inputs, shapes, usual))
        while any(len(sizes) > 1 for axes in buckets for sizes in axes):
            found = self._attempt_for(keys, shapes, buckets)
            if isinstance(found, Narrowing):
                found = self._attempt_trailing(keys, shapes, buckets) or found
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
        self, keys: Sequence[InputKey], shapes: Sequence[Shape], buckets: Buckets
    ) -> Plan | None:
        """Only a plan that needs its axes so, or else two plans could serve one shape."""
        for moved in trailing(buckets, shapes):
            found = self._attempt_for(keys, shapes, moved)
            if isinstance(found, Plan) and any(link.offset for link in links_of(found.image)):
                return found
        return None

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
        except (ModelError, ExecutionError, DataDependentError) as error:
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
