"""What our library's compiler made of a partition: its graphs, devices and algorithms."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from nnapi_shim._ffi import ffi
from nnapi_shim._record import NamedTuple
from nnapi_shim.client import Compilation
from nnapi_shim.tflite.library.private import c_shape, check_answer, private_calls
from nnapi_shim.tflite.model.graph import Node, Shape
from nnapi_shim.tflite.plugin.partition import Partition

_NodesOf = Callable[[Iterable[int]], tuple[Node, ...]]  # Those behind the operations so numbered.


class Edge(NamedTuple):
    type: str
    bytes: int
    is_constant: bool


class Primitive(NamedTuple):
    op: str
    nodes: tuple[Node, ...]  # Those of the file that it stands for.
    device: str | None  # None before the passes.
    inputs: tuple[int, ...]  # Among the graph's tensors.
    outputs: tuple[int, ...]


class CanonicalGraph(NamedTuple):
    nodes: tuple[Primitive, ...]
    tensors: tuple[Edge, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class Decision(NamedTuple):
    """A choice that a device had among its algorithms."""

    nodes: tuple[Node, ...]
    name: str
    options: tuple[str, ...]
    chosen: str


class Description(NamedTuple):
    lowered: CanonicalGraph  # Before the passes.
    optimized: CanonicalGraph  # After them, but before each device's own fusions.
    devices: dict[Node, str]  # Of each node that takes part in a run.
    decisions: tuple[Decision, ...]  # Empty if the plan came from a cache.


def describe(partition: Partition) -> Description | None:
    """None unless the shapes of its inputs decide one plan of our library."""
    translation, compilation = partition.translation, partition.compilation
    if translation is None or compilation is None or not partition.setup.target.is_ours:
        return None
    return describe_plan(compilation, translation.input_shapes, translation.nodes_of)


def describe_plan(
    compilation: Compilation, inputs: Sequence[Shape], nodes_of: _NodesOf
) -> Description | None:
    texts: list[bytes] = []
    receive = ffi.callback("shim_receiver", lambda text: texts.append(ffi.string(text)))
    handle = ffi.cast("ANeuralNetworksCompilation*", compilation.address)
    shapes = [c_shape(shape) for shape in inputs]
    check_answer(private_calls().describe(handle, shapes, receive))
    if (answer := json.loads(texts[0])) is None:
        return None
    return Description(
        _graph(answer["lowered"], nodes_of),
        _graph(answer["optimized"], nodes_of),
        {node: device for n, device in answer["devices"] for node in nodes_of([n])},
        tuple(
            Decision(nodes_of(operations), name, tuple(options), chosen)
            for operations, name, options, chosen in answer["decisions"]
        ),
    )


def _graph(graph: dict[str, Any], nodes_of: _NodesOf) -> CanonicalGraph:
    def ends(holder: dict[str, Any]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return tuple(holder["inputs"]), tuple(holder["outputs"])

    nodes = tuple(
        Primitive(node["op"], nodes_of(node["origin"]), node["device"], *ends(node))
        for node in graph["nodes"]
    )
    return CanonicalGraph(nodes, tuple(map(Edge._make, graph["tensors"])), *ends(graph))
