"""Joining a package's models into one, so that whatever takes a model takes a package."""

from collections.abc import Sequence
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from nnapi_shim.session.nnpackage.manifest import Port
from nnapi_shim.session.nnpackage.wiring import Circuit
from nnapi_shim.toolkit.editing import Model, pack, renumber_calls, unpack

_TABLES_PER_MODEL = 1 << 16


def link(circuit: Circuit, contents: Sequence[bytes]) -> tuple[bytes, dict[int, range]]:
    """The model, and the nodes of its first subgraph that each of the package's models became."""
    models, wiring = list(map(unpack, contents)), circuit.wiring
    main, joined = schema.SubGraphT(), schema.ModelT()
    main.tensors, main.operators = [], []
    joined.version, joined.subgraphs = models[0].version, [main]
    joined.buffers, joined.operatorCodes = [schema.BufferT()], []

    places: dict[int, list[int]] = {}  # For each model, where its tensors are in `main`.
    spans: dict[int, range] = {}

    def index(port: Port, side: str) -> int:
        """Of the port's tensor, in its own model."""
        return int(getattr(models[port.model].subgraphs[0], f"{side}s")[port.position])

    def place(port: Port, side: str) -> int:
        return places[port.model][index(port, side)]

    for number in circuit.order:
        model = models[number]
        first = model.subgraphs[0]
        fed = {
            index(target, "input"): place(source, "output")
            for target, source in circuit.feeds.items()
            if target.model == number and source is not None
        }
        places[number] = _move_tensors(first, fed, main)
        _move_tables(model, number, joined)
        spans[number] = range(len(main.operators), len(main.operators) + len(first.operators))
        main.operators += first.operators
    main.inputs = [place(port, "input") for port in wiring.inputs]
    main.outputs = [place(port, "output") for port in wiring.outputs]
    return pack(joined), spans


def _move_tensors(graph: Any, fed: dict[int, int], main: Any) -> list[int]:
    """Appends the graph's tensors to `main`, but for those that are `fed` by one of its own."""
    places = []
    for index, tensor in enumerate(graph.tensors):
        places.append(fed.get(index, len(main.tensors)))
        main.tensors += [] if index in fed else [tensor]

    def moved(index: int) -> int:
        return places[index] if 0 <= index < len(places) else -1

    for operator in graph.operators:
        for field in ("inputs", "outputs", "intermediates"):
            setattr(operator, field, list(map(moved, getattr(operator, field))))
    for tensor in graph.tensors:
        details = tensor.quantization and tensor.quantization.details
        if hasattr(details, "scales"):  # Blockwise, with its scales in tensors of their own.
            details.scales, details.zeroPoints = moved(details.scales), moved(details.zeroPoints)
    return places


def _move_tables(model: Model, number: int, joined: Model) -> None:
    """Appends the model's buffers, operator codes and other subgraphs, and renumbers their uses."""
    for graph in model.subgraphs:
        for tensor in graph.tensors:
            tensor.buffer += len(joined.buffers) if tensor.buffer else 0
        for operator in graph.operators:
            operator.opcodeIndex += len(joined.operatorCodes)
            renumber_calls(operator, lambda index: index + len(joined.subgraphs) - 1)
            _keep_apart(operator.builtinOptions, number)
    joined.buffers += model.buffers
    joined.operatorCodes += model.operatorCodes
    joined.subgraphs += model.subgraphs[1:]


def _keep_apart(options: Any, number: int) -> None:
    """Each model keeps its own variables and hash tables, though they go by the same names."""
    if isinstance(options, schema.VarHandleOptionsT):
        options.container = b"%d/%s" % (number, options.container or b"")
    if isinstance(options, schema.HashtableOptionsT):
        options.tableId += number * _TABLES_PER_MODEL
