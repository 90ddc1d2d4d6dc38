"""Joining a package's models into one, so that whatever takes a model takes a package."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from nnapi_shim.toolkit.editing import Model, pack, renumber_calls, type_name, unpack
from nnapi_shim.toolkit.nnpackage.manifest import ManifestError, Port, Wiring

_TABLES_PER_MODEL = 1 << 16


def link(
    names: Sequence[str], contents: Sequence[bytes], wiring: Wiring
) -> tuple[bytes, dict[int, range]]:
    """The model, and the nodes of its first subgraph that each of the package's models became."""
    package = _Package(names, [unpack(content) for content in contents])
    feeds = package.check(wiring)
    main, joined = schema.SubGraphT(), schema.ModelT()
    main.tensors, main.operators = [], []
    joined.version, joined.subgraphs = package.models[0].version, [main]
    joined.buffers, joined.operatorCodes = [schema.BufferT()], []

    places: dict[int, list[int]] = {}  # For each model, where its tensors are in `main`.
    spans: dict[int, range] = {}

    def place(port: Port, side: str) -> int:
        return places[port.model][package.index(port, side)]

    for number in package.order(wiring):
        model = package.models[number]
        first = model.subgraphs[0]
        fed = {
            package.index(target, "input"): place(source, "output")
            for target, source in feeds.items()
            if target.model == number and source is not None
        }
        places[number] = _move_tensors(first, fed, main)
        _move_tables(model, number, joined)
        spans[number] = range(len(main.operators), len(main.operators) + len(first.operators))
        main.operators += first.operators
    main.inputs = [place(port, "input") for port in wiring.inputs]
    main.outputs = [place(port, "output") for port in wiring.outputs]
    return pack(joined), spans


class _Package:
    def __init__(self, names: Sequence[str], models: Sequence[Model]) -> None:
        self.names, self.models = names, models

    def index(self, port: Port, side: str) -> int:
        """Of the port's tensor, in its own model."""
        indices = self._indices(port.model, side)
        if port.position >= len(indices):
            raise ManifestError(f"there is no {self._title(port, side)}: it has {len(indices)}")
        return int(indices[port.position])

    def check(self, wiring: Wiring) -> dict[Port, Port | None]:
        """For each input of each model, the output that feeds it, or None if the caller does."""
        self.order(wiring)  # A cycle also feeds an input twice, but is the better explanation.
        feeds: dict[Port, Port | None] = {}
        for source, target in [*((None, port) for port in wiring.inputs), *wiring.edges]:
            self.index(target, "input")
            if target in feeds:
                raise ManifestError(f"{self._title(target, 'input')} is fed twice")
            feeds[target] = source
        for source, target in wiring.edges:
            self._check_edge(source, target)
        for number in range(len(self.models)):
            for position in range(len(self._indices(number, "input"))):
                if (port := Port(number, position)) not in feeds:
                    title = self._title(port, "input")
                    raise ManifestError(f'neither "pkg-inputs" nor "model-connect" feeds {title}')
        return feeds

    def order(self, wiring: Wiring) -> list[int]:
        sorter = TopologicalSorter({number: list[int]() for number in range(len(self.models))})
        for source, target in wiring.edges:
            sorter.add(target.model, source.model)
        try:
            return list(sorter.static_order())
        except CycleError as error:
            cycle = " -> ".join(self.names[number] for number in error.args[1])
            raise ManifestError(f'"model-connect" has a cycle: {cycle}') from None

    def _check_edge(self, source: Port, target: Port) -> None:
        given, taken = (
            self.models[port.model].subgraphs[0].tensors[self.index(port, side)]
            for port, side in ((source, "output"), (target, "input"))
        )
        if _element(given) != _element(taken) or not _shapes_agree(given, taken):
            raise ManifestError(
                f"{self._title(source, 'output')} is {_element(given)} {_sizes(given)}, but feeds "
                f"{self._title(target, 'input')}, which is {_element(taken)} {_sizes(taken)}"
            )

    def _indices(self, number: int, side: str) -> Sequence[int]:
        return getattr(self.models[number].subgraphs[0], f"{side}s")  # type: ignore[no-any-return]

    def _title(self, port: Port, side: str) -> str:
        return f"{side} {port.position} of {self.names[port.model]} ({port})"


def _element(tensor: Any) -> str:
    name, quantization = type_name(tensor), tensor.quantization
    if name.startswith("float") or quantization is None or quantization.scale is None:
        return name
    scales, zero_points = (
        " ".join(map(str, () if values is None else values))
        for values in (quantization.scale, quantization.zeroPoint)
    )
    return f"{name} (scale {scales}, zero point {zero_points})" if scales else name


def _sizes(tensor: Any) -> list[int]:
    """With -1 where a size is open."""
    lists = (sizes for sizes in (tensor.shapeSignature, tensor.shape) if sizes is not None)
    return next(([int(size) for size in sizes] for sizes in lists if len(sizes)), [])


def _shapes_agree(given: Any, taken: Any) -> bool:
    left, right = _sizes(given), _sizes(taken)
    pairs = zip(left, right, strict=False)
    return len(left) == len(right) and all(a == b or -1 in (a, b) for a, b in pairs)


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
