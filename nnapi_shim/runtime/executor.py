"""Runs a graph from Python, when no single plan can: part by part, as the shapes become known."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace

from nnapi_shim import _native, ops
from nnapi_shim._enums import OperationCode
from nnapi_shim.compiler.options import Options
from nnapi_shim.compiler.partition import Part, partition
from nnapi_shim.compiler.specialize import fold_weights
from nnapi_shim.devices import Device, ModelDevice, PlanDevice
from nnapi_shim.graph import Graph, ModelError, Node, Tensor
from nnapi_shim.ops import Call, Operator
from nnapi_shim.ops.defs.control import loop_state
from nnapi_shim.runtime.plan import Limits
from nnapi_shim.runtime.planner import Planner

_PLANS_KEPT = 16  # Of each part.


class Executor:
    def __init__(self, graph: Graph[Operator], devices: Sequence[Device], options: Options) -> None:
        if not any(isinstance(device, ModelDevice) for device in devices):
            graph = fold_weights(graph)  # Or parts would pass weights to each other on every run.
        self._graph = graph
        self._parts = partition(graph, devices)
        self._planners = {
            part: Planner(part.graph, part.device, options, _PLANS_KEPT)
            for part in self._parts
            if isinstance(part.device, PlanDevice)
        }
        self._programs = {
            part: part.device.prepare(part.graph)
            for part in self._parts
            if isinstance(part.device, ModelDevice)
        }
        # No disk cache for these: a loop may meet a new shape in every iteration.
        self._models = {
            tensor: Executor(tensor.subgraph, devices, replace(options, cache=None))
            for node in graph.nodes
            for tensor in node.inputs
            if tensor.subgraph is not None
        }
        self._last_readers = {t: part for part in self._parts for t in part.graph.inputs}

    def run(
        self, inputs: Sequence[Tensor], workspaces: _native.Workspaces, limits: Limits
    ) -> list[Tensor]:
        """The outputs, with values. Each input has a value or is omitted."""
        values = dict(zip(self._graph.inputs, map(_as, self._graph.inputs, inputs), strict=True))
        for part in self._parts:
            limits.check_deadline(part.graph.nodes[0].origin)
            arguments = [values[tensor] for tensor in part.graph.inputs]
            results = self._run_part(part, arguments, workspaces, limits)
            values.update(zip(part.graph.outputs, results, strict=True))
            for tensor in part.graph.inputs:
                if self._last_readers[tensor] is part and tensor not in self._graph.outputs:
                    del values[tensor]
        return [values.get(tensor, tensor) for tensor in self._graph.outputs]

    def _run_part(
        self, part: Part, inputs: list[Tensor], workspaces: _native.Workspaces, limits: Limits
    ) -> list[Tensor]:
        if part in self._programs:
            arrays = self._programs[part]([tensor.value for tensor in inputs])
            outputs = zip(part.graph.outputs, arrays, strict=True)
            return [_as(tensor, tensor.with_value(array)) for tensor, array in outputs]
        if part in self._planners:
            plan = self._planners[part].plan_for(inputs)
            assert plan is not None, "no shape within a part depends on data"
            arrays = plan.run([tensor.value for tensor in inputs], workspaces, limits)
            return list(map(Tensor.with_value, part.graph.outputs, arrays))

        (source,) = part.graph.nodes
        given = dict(zip(part.graph.inputs, inputs, strict=True))
        node = ops.infer(source, [given.get(tensor, tensor) for tensor in source.inputs])
        results: Sequence[Tensor]
        if node.op.code == OperationCode.IF:
            condition, then, otherwise, *arguments = node.inputs
            branch = self._models[then if condition.array.any() else otherwise]
            results = branch.run(arguments, workspaces, limits)
        elif node.op.code == OperationCode.WHILE:
            results = self._run_while(node, workspaces, limits)
        elif node.op.code == OperationCode.COMPOSITE:
            results = self._models[node.inputs[0]].run(Call(node).arguments, workspaces, limits)
        else:
            results = ops.evaluate(node)
        computed = dict(zip(source.outputs, results, strict=False))
        return [_as(tensor, computed[tensor]) for tensor in part.graph.outputs]

    def _run_while(
        self, node: Node[Operator], workspaces: _native.Workspaces, limits: Limits
    ) -> list[Tensor]:
        condition, body, *arguments = node.inputs
        state = loop_state(Call(node))
        fixed = arguments[len(state) :]
        start = time.monotonic_ns()
        while self._models[condition].run(state + fixed, workspaces, limits)[0].array.any():
            limits.check_deadline(node.origin)
            if not node.op.extended and time.monotonic_ns() - start > limits.loop_timeout_ns:
                raise TimeoutError(f"{node.origin}: the loop ran past its timeout")
            state = self._models[body].run(state + fixed, workspaces, limits)
        return state


def _as(declared: Tensor, given: Tensor) -> Tensor:
    """The given value as the declared operand, if its shape may stand there."""
    if given.omitted:
        return replace(declared, omitted=True)
    if not declared.type.admits(given.shape):
        raise ModelError(f"{declared.name}, {declared.type}, cannot be {list(given.shape)}")
    return replace(declared.with_shape(given.shape), data=given.data)
