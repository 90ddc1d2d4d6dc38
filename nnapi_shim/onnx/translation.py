"""Applies the mappings to a graph's nodes, with functions inlined."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import onnx
from onnx import helper

from nnapi_shim._frontend import ModelError
from nnapi_shim.client import NnapiError
from nnapi_shim.onnx.arrays import require
from nnapi_shim.onnx.model import Graph, Node, Reference
from nnapi_shim.onnx.operators.table import TABLE
from nnapi_shim.onnx.reader import read_function
from nnapi_shim.onnx.survey import schema_of
from nnapi_shim.onnx.values import Value, writer
from nnapi_shim.tflite.library.private import begin_node
from nnapi_shim.tflite.model.refusals import Declined, Unsupported

# No host has checked the file, so a mapping may be given anything for an input or an attribute.
_MISUSE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)

Scope = ChainMap[str, Value]
Attributes = Mapping[str, Any]


class Translation:
    def __init__(self, functions: Mapping[str, Graph]) -> None:
        self._functions = functions
        self.origins: list[Node] = []  # The model's node that each of the writer's calls is for.
        self.operation_origins: list[Node] = []  # Likewise each operation of its builder.

    def run(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        """Of the model's own graph. Raises ModelError."""
        scope, output = _scope(graph, inputs, ChainMap()), writer()
        for node in graph.nodes:
            begin_node(output.builder.model, node.index)
            self._apply(node, scope, {})
            for origins, count in (
                (self.origins, len(output.calls)),
                (self.operation_origins, output.builder.operation_count),
            ):
                origins += [node] * (count - len(origins))
        return [scope[name] for name in graph.outputs]

    def _graph(
        self, graph: Graph, outer: Scope, given: Attributes, *inputs: Value | None
    ) -> list[Value]:
        """`given` are the attributes of the function that the graph belongs to."""
        scope = _scope(graph, inputs, outer)
        for node in graph.nodes:
            self._apply(node, scope, given)
        return [scope[name] for name in graph.outputs]

    def _apply(self, node: Node, scope: Scope, given: Attributes) -> None:
        try:
            results = self._results(node, scope, given)
            require(not any(node.outputs[len(results) :]), "it has an output that we cannot give")
        except (Declined, NnapiError, *_MISUSE) as error:
            raise ModelError(f"{node}: {getattr(error, 'reason', None) or error}") from error
        scope.update((name, y) for name, y in zip(node.outputs, results, strict=False) if name)

    def _results(self, node: Node, scope: Scope, given: Attributes) -> Sequence[Value]:
        inputs = [scope.get(name) for name in node.inputs]
        attributes: dict[str, Any] = {}
        for name, value in node.attributes.items():
            if isinstance(value, Graph):
                attributes[name] = partial(self._graph, value, scope, given)
            elif not isinstance(value, Reference):
                attributes[name] = value
            elif value.name in given:
                attributes[name] = given[value.name]

        if function := self._functions.get(node.name):
            return self._inline(function, inputs, {**function.defaults, **attributes})
        if (entry := TABLE.get(node.name)) is None:
            raise Unsupported("this operator is not supported")
        if entry.mapping is None:
            return self._inline_standard(node, inputs, attributes)
        if refused := entry.refused_form(replace(node, attributes=attributes)):
            raise Unsupported(f"{refused} is not supported")
        keywords = {name.lower(): value for name, value in attributes.items()}
        facts = {"opset": node.opset, "outputs": len(node.outputs)}
        keywords |= {name: fact for name, fact in facts.items() if name in entry.parameters}
        while inputs and inputs[-1] is None:
            inputs.pop()
        results = entry.mapping(*inputs, **keywords)
        return [results] if isinstance(results, Value) else results

    def _inline(
        self, function: Graph, inputs: list[Value | None], given: Attributes
    ) -> list[Value]:
        left_out = [None] * (len(function.inputs) - len(inputs))
        return self._graph(function, ChainMap(), given, *inputs, *left_out)

    def _inline_standard(
        self, node: Node, inputs: list[Value | None], given: Attributes
    ) -> list[Value]:
        schema: Any = schema_of(node.name, node.opset)
        sources = ["x" if x else "" for x in inputs]
        call = helper.make_node(node.name, sources, [y and "y" for y in node.outputs])
        for name, value in given.items():
            kind: Any = int(schema.attributes[name].type)
            call.attribute.append(helper.make_attribute(name, value, attr_type=kind))
        types = tuple(_type_of(x).SerializeToString() for x in inputs)
        function = _standard_function(node.name, node.opset, call.SerializeToString(), types)
        return self._inline(function, inputs, {**function.defaults, **given})


def _scope(graph: Graph, inputs: Sequence[Value | None], outer: Scope) -> Scope:
    """An input that is left out has no entry."""
    given = {name: x for name, x in zip(graph.inputs, inputs, strict=True) if x}
    return outer.new_child({name: Value(x) for name, x in graph.constants.items()} | given)


def _type_of(x: Value | None) -> onnx.TypeProto:
    if x is None:
        return onnx.TypeProto()
    sizes = x.shape if x.has_shape and not x.is_open else [None] * x.rank
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), sizes)


@lru_cache(maxsize=64)  # Every layer has the same.
def _standard_function(name: str, opset: int, call: bytes, types: tuple[bytes, ...]) -> Graph:
    schema: Any = schema_of(name, opset)
    versions = schema.function_opset_versions + schema.context_dependent_function_opset_versions
    version = max((v for v in versions if v <= opset), default=min(versions))
    if version in schema.context_dependent_function_opset_versions:
        content = schema.get_context_dependent_function_with_opset_version(version, call, types)
    else:
        content = schema.get_function_with_opset_version(version)
    proto = onnx.FunctionProto.FromString(content)
    require(proto.node, "the onnx package has no function for this form")
    defaults = (each.default_value for each in schema.attributes.values())
    proto.attribute_proto.extend(each for each in defaults if each.name)
    # It does not compute an output that the call leaves out, so an input stands in for that.
    outputs = zip(proto.output, onnx.NodeProto.FromString(call).output, strict=False)
    proto.output[:] = [name if is_used else proto.input[0] for name, is_used in outputs]
    return read_function(proto)
