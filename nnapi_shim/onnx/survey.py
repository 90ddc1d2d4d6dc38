"""What can be told of a model without its inputs: what we lack, and which values it is built on."""

import graphlib
from collections import Counter
from collections.abc import Collection, Mapping
from functools import cache

import onnx

from nnapi_shim._frontend import ModelError
from nnapi_shim.onnx.model import Graph, Model, Node
from nnapi_shim.onnx.operators.table import NEWEST_OPSET, TABLE
from nnapi_shim.onnx.values import DTYPES

_MAX_NODES = 1_000_000  # With the model's functions inlined.
_MAX_SETTING_ELEMENTS = 32  # Anything larger is data.
_READ_NO_VALUES = ("Shape", "Size")


@cache
def schema_of(name: str, opset: int) -> onnx.defs.OpSchema | None:
    """None for an operator of another domain."""
    try:
        return onnx.defs.get_schema(name, opset) if 0 < opset < 2**31 else None
    except onnx.defs.SchemaError:
        return None


def _lack(node: Node) -> str | None:
    entry, schema = TABLE.get(node.name), schema_of(node.name, node.opset)
    if entry is None:
        return node.name
    if not onnx.defs.has(node.name) and entry.mapping:
        return entry.refused_form(node)
    oldest = schema_of(node.name, entry.since)
    if (
        schema is None
        or not (oldest.since_version if oldest else 0) <= schema.since_version <= NEWEST_OPSET
    ):
        return f"{node.name} of opset {node.opset}"
    unknown = [name for name in node.attributes if name not in schema.attributes]
    return f"{node.name} with {unknown[0]}" if unknown else entry.refused_form(node)


def _functions_in_order(model: Model) -> list[str]:
    """Those that are used, each after those that it calls."""

    def calls(graph: Graph) -> list[str]:
        return [node.name for node in graph.walk() if node.name in model.functions]

    callees: dict[str, list[str]] = {}
    pending = calls(model.graph)
    while pending:
        if (name := pending.pop()) not in callees:
            callees[name] = calls(model.functions[name])
            pending += callees[name]
    try:
        return list(graphlib.TopologicalSorter(callees).static_order())
    except graphlib.CycleError as error:
        raise ModelError(f"the function {error.args[1][0]} calls itself") from None


def count_operators(model: Model) -> Counter[str]:
    """With the model's functions inlined. Raises ModelError, naming all that we lack."""
    counts: dict[str, Counter[str]] = {}
    lacking = {
        f"{p.dtype} for {p.name!r}": None
        for p in model.inputs + model.outputs
        if p.dtype not in DTYPES
    }
    for name in (*_functions_in_order(model), ""):
        counts[name] = Counter()
        for node in model.functions.get(name, model.graph).walk():
            if node.name in model.functions:
                counts[name] += counts[node.name] + Counter({"": 1})
            else:
                counts[name][node.name] += 1
                lacking[_lack(node) or ""] = None
        if counts[name].total() > _MAX_NODES:
            raise ModelError(f"it has over {_MAX_NODES} nodes, with its functions inlined")
    if listed := ", ".join(sorted(filter(None, lacking))):
        raise ModelError(f"it needs what is not supported: {listed}")
    del counts[""][""]
    return counts[""]


def _wanted(graph: Graph, by_function: Mapping[str, Collection[int]]) -> set[str]:
    """The names whose values decide a setting."""
    wanted: set[str] = set()
    for node in reversed(graph.nodes):
        positions = (
            by_function[node.name] if node.name in by_function else TABLE[node.name].settings
        )
        wanted.update(name for i, name in enumerate(node.inputs) if i in positions and name)
        if node.name not in _READ_NO_VALUES and not wanted.isdisjoint(node.outputs):
            wanted.update(node.reads)
        for inner in node.graphs:
            wanted |= _wanted(inner, by_function).intersection(inner.captures)
    # A flag that is an input has two values, and each branch may suit only its own shapes.
    flags = {name for node in graph.nodes if node.name == "If" for name in node.inputs}
    return wanted | flags.intersection(graph.inputs)


def settings(model: Model) -> list[int]:
    """The positions of the small inputs that decide a shape or an axis."""
    by_function: dict[str, Collection[int]] = {}
    for name in _functions_in_order(model):
        function = model.functions[name]
        wanted = _wanted(function, by_function)
        by_function[name] = {i for i, each in enumerate(function.inputs) if each in wanted}
    wanted = _wanted(model.graph, by_function)

    def is_small(shape: tuple[int | None, ...] | None) -> bool:
        return (
            shape is not None
            and len(shape) <= 1
            and all(n is not None and n <= _MAX_SETTING_ELEMENTS for n in shape)
        )

    return [
        i for i, port in enumerate(model.inputs) if port.name in wanted and is_small(port.shape)
    ]
