"""Reads an ONNX file with the onnx package, and checks how its nodes are joined."""

from __future__ import annotations

import graphlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, helper, numpy_helper

from nnapi_shim._frontend import ModelError, TensorInfo
from nnapi_shim.onnx.model import Graph, Model, Node, Reference, dtype_of
from nnapi_shim.onnx.patterns import simplified
from nnapi_shim.tflite.model.graph import Array, constant


def read_model(content: memoryview, path: Path | None) -> Model:
    """Raises ModelError. Nothing that it returns keeps the parsed file alive."""
    try:
        proto = onnx.ModelProto.FromString(content)
    except DecodeError:
        raise ModelError("it is cut short or damaged, or is no ONNX model") from None
    if not proto.graph.output:
        raise ModelError("it has no graph with an output")
    graph = _Reader(proto.opset_import, path).graph(proto.graph)
    functions = {_call_name(f): read_function(f, path) for f in proto.functions}
    for each in (graph, *functions.values()):
        if each.captures:
            raise ModelError(f"nothing defines the tensor {each.captures[0]!r}")
    inputs = tuple(_port(each) for each in proto.graph.input if each.name not in graph.constants)
    outputs = {each.name: _port(each) for each in proto.graph.output}
    return Model(graph, inputs, tuple(outputs.values()), functions)


def read_function(proto: onnx.FunctionProto, path: Path | None = None) -> Graph:
    reader = _Reader(proto.opset_import, path)
    nodes = simplified(_sorted(reader.nodes(proto.node), proto.input), proto.output)
    defaults = reader.attributes(proto.attribute_proto)
    return Graph(nodes, tuple(proto.input), tuple(proto.output), {}, defaults)


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _call_name(proto: onnx.NodeProto | onnx.FunctionProto) -> str:
    name = proto.op_type if isinstance(proto, onnx.NodeProto) else proto.name
    if not name:
        raise ModelError("it has an operator or a function without a name")
    return ".".join(map(str, filter(None, (_domain(proto.domain), name, proto.overload))))


def _port(proto: onnx.ValueInfoProto) -> TensorInfo:
    if not isinstance(proto.name, str):  # Protobuf gives bytes for what is not UTF-8.
        raise ModelError(f"the name {proto.name!r} is damaged")
    if (kind := proto.type.WhichOneof("value")) != "tensor_type":
        raise ModelError(f"{proto.name!r} is no tensor, but has {kind or 'no type'}")
    type = proto.type.tensor_type
    is_given = (dim.HasField("dim_value") and dim.dim_value >= 0 for dim in type.shape.dim)
    shape = tuple(d.dim_value if g else None for d, g in zip(type.shape.dim, is_given, strict=True))
    return TensorInfo(
        proto.name, shape if type.HasField("shape") else None, dtype_of(type.elem_type)
    )


class _Reader:
    def __init__(self, opsets: Iterable[onnx.OperatorSetIdProto], path: Path | None) -> None:
        self._opsets = {_domain(each.domain): each.version for each in opsets}
        self._path = path

    def graph(self, proto: onnx.GraphProto) -> Graph:
        if proto.sparse_initializer:
            raise ModelError("it has a sparse initializer")
        constants = {each.name: constant(self._array(each)) for each in proto.initializer}
        inputs = [each.name for each in proto.input if each.name not in constants]
        outputs = [each.name for each in proto.output]
        nodes = _sorted(self.nodes(proto.node), [*inputs, *constants])
        return Graph(simplified(nodes, outputs), inputs, outputs, constants, {})

    def nodes(self, protos: Iterable[onnx.NodeProto]) -> list[Node]:
        return [
            Node(
                _call_name(proto),
                self._opsets.get(_domain(proto.domain), 0),
                tuple(proto.input),
                tuple(proto.output),
                self.attributes(proto.attribute),
                index,
            )
            for index, proto in enumerate(protos)
        ]

    def attributes(self, protos: Iterable[AttributeProto]) -> dict[str, Any]:
        return {proto.name: self._attribute(proto) for proto in protos}

    def _attribute(self, proto: AttributeProto) -> Any:
        if proto.ref_attr_name:
            return Reference(proto.ref_attr_name)
        match proto.type:
            case AttributeProto.GRAPH:
                return self.graph(proto.g)
            case AttributeProto.TENSOR:
                return self._array(proto.t)
            case AttributeProto.STRING:
                return proto.s.decode(errors="replace")
            case AttributeProto.STRINGS:
                return [text.decode(errors="replace") for text in proto.strings]
            case AttributeProto.UNDEFINED:
                raise ModelError(f"the attribute {proto.name!r} has no type")
        return helper.get_attribute_value(proto)

    def _array(self, proto: onnx.TensorProto) -> Array:
        folder = Path()
        if proto.data_location == onnx.TensorProto.EXTERNAL:
            if self._path is None:
                raise ModelError(f"tensor {proto.name!r} is in another file, so a path is needed")
            proto = onnx.TensorProto.FromString(proto.SerializeToString())  # Freed with its data.
            folder = _locate_data(proto, self._path)
        if min(proto.dims, default=0) < 0:
            raise ModelError(f"tensor {proto.name!r} has a negative size")
        dtype_of(proto.data_type)
        try:
            return numpy_helper.to_array(proto, str(folder))
        except (OSError, TypeError, ValueError, onnx.checker.ValidationError) as error:
            raise ModelError(f"tensor {proto.name!r} cannot be read: {error}") from None


def _locate_data(proto: onnx.TensorProto, model: Path) -> Path:
    """The folder of a tensor's file, to which its location is then relative.

    The onnx package reads only a plain file within it. But in a cache such as Hugging Face's, the
    model and its data are links into one store. A link is followed there, and nowhere else.
    """
    entries = [each for each in proto.external_data if each.key == "location"]
    if len(entries) == 1 and model.is_symlink():
        with suppress(OSError, RuntimeError, TypeError, ValueError):  # The package names the cause.
            name, store = Path(entries[0].value), model.resolve().parent
            is_inside = not name.is_absolute() and ".." not in name.parts
            if is_inside and (file := (model.parent / name).resolve()).parent == store:
                entries[0].value = file.name
                return store
    return model.parent


def _sorted(nodes: list[Node], given: Iterable[str]) -> list[Node]:
    """The format asks for this order, but not every exporter keeps it."""
    writers: dict[str, Node | None] = {}
    for name, node in [*((n, None) for n in given), *((o, n) for n in nodes for o in n.outputs)]:
        if name and name in writers:
            raise ModelError(f"the tensor {name!r} is defined twice")
        writers[name] = node
    needs = {node: [*filter(None, map(writers.get, node.reads))] for node in nodes}
    if all(writer.index < node.index for node in nodes for writer in needs[node]):
        return nodes
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        raise ModelError(f"{error.args[1][0]} is part of a cycle") from None
