"""Applies the mappings to a graph's nodes, with functions inlined."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import onnx
from onnx import helper

from nnapi_shim._frontend import ModelError
from nnapi_shim.client import NnapiError
from nnapi_shim.onnx.arrays import require
from nnapi_shim.onnx.model import Graph, Node, Reference, read_function
from nnapi_shim.onnx.operators.table import TABLE
from nnapi_shim.onnx.patterns import simplified
from nnapi_shim.onnx.survey import schema_of
from nnapi_shim.onnx.values import Value, writer
from nnapi_shim.tflite.library.private import begin_node
from nnapi_shim.tflite.model.refusals import Declined, Unsupported

# No host has checked the file, so a mapping may be given anything for an input or an attribute.
_MISUSE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)

Scope = Mapping[str, Value | None]
Attributes = Mapping[str, Any]


class Translation:
    def __init__(self, functions: Mapping[str, Graph]) -> None:
        self._functions = functions
        self.nodes: list[tuple[int, str]] = []  # The one that each operation was made for.
        self.origins: list[Node] = []  # Likewise for each of the writer's calls.

    def run(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        """Of the model's own graph. Raises ModelError."""
        return self._graph(graph, {}, {}, *inputs, is_main=True)

    def _graph(
        self,
        graph: Graph,
        outer: Scope,
        given: Attributes,
        *inputs: Value | None,
        is_main: bool = False,
    ) -> list[Value]:
        """`given` are the attributes of the function that the graph belongs to."""
        own: dict[str, Value | None] = {name: Value(x) for name, x in graph.constants.items()}
        own.update(zip(graph.inputs, inputs, strict=True))
        scope, output = ChainMap(own, outer), writer()  # type: ignore[arg-type]
        for node in simplified(graph):
            if is_main:
                begin_node(output.builder.model, node.index)
            try:
                results = self._node(node, scope, given)
                require(
                    not any(node.outputs[len(results) :]),
                    f"it has only {len(results)} of its outputs here",
                )
            except (Declined, NnapiError, *_MISUSE) as error:
                raise ModelError(f"{node}: {getattr(error, 'reason', None) or error}") from error
            own.update(zip(node.outputs, results, strict=False))
            if is_main:
                self.nodes += [(node.index, node.name)] * (
                    output.builder.operation_count - len(self.nodes)
                )
                self.origins += [node] * (len(output.calls) - len(self.origins))
        return [scope[name] for name in graph.outputs]  # type: ignore[misc]

    def _node(self, node: Node, scope: Scope, given: Attributes) -> Sequence[Value]:
        inputs = [scope[name] if name else None for name in node.inputs]
        attributes = {}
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
        return self._graph(function, {}, given, *inputs, *left_out)

    def _inline_standard(
        self, node: Node, inputs: list[Value | None], given: Attributes
    ) -> list[Value]:
        schema = schema_of(node.name, node.opset)
        assert schema is not None
        call = helper.make_node(
            node.name, ["x" if x else "" for x in inputs], ["y" if y else "" for y in node.outputs]
        )
        declared = schema.attributes
        call.attribute.extend(
            helper.make_attribute(k, v, attr_type=int(declared[k].type)) for k, v in given.items()
        )  # type: ignore[arg-type]
        types = tuple(_type_of(x).SerializeToString() for x in inputs)
        function = _standard_function(node.name, node.opset, call.SerializeToString(), types)
        return self._inline(function, inputs, {**function.defaults, **given})


def _type_of(x: Value | None) -> onnx.TypeProto:
    if x is None:
        return onnx.TypeProto()
    sizes = x.shape if x.has_shape and not x.varies else [None] * x.rank
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), sizes)


@lru_cache(maxsize=64)  # Every layer has the same.
def _standard_function(name: str, opset: int, call: bytes, types: tuple[bytes, ...]) -> Graph:
    schema: Any = schema_of(name, opset)
    versions = schema.all_function_opset_versions
    version = max((v for v in versions if v <= opset), default=min(versions))
    if version in schema.context_dependent_function_opset_versions:
        content = schema.get_context_dependent_function_with_opset_version(version, call, types)
    else:
        content = schema.get_function_with_opset_version(version)
    proto = onnx.FunctionProto.FromString(content)
    require(proto.node, "the onnx package has no function for this form")
    defaults = (each.default_value for each in schema.attributes.values())
    proto.attribute_proto.extend(each for each in defaults if each.name)
    used = onnx.NodeProto.FromString(call).output  # It leaves out those that the call does.
    defined = {*proto.input, *(y for node in proto.node for y in node.output)}
    proto.output[:] = [y if y in defined else proto.input[0] for y in proto.output[: len(used)]]
    return read_function(proto)
