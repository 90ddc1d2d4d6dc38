"""Checking a manifest's wiring against the inputs and outputs of its models."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from nnapi_shim._frontend import Signature, TensorInfo
from nnapi_shim.session.nnpackage.manifest import Manifest, ManifestError, Port


class Circuit:
    """Of a manifest that has wiring, and each of its models' first signature.

    Raises ManifestError.
    """

    def __init__(self, manifest: Manifest, signatures: Sequence[Signature]) -> None:
        assert manifest.wiring is not None
        self.wiring = wiring = manifest.wiring
        self._names, self._signatures = manifest.models, signatures
        self.order = self._order()  # A cycle also feeds an input twice, but explains more.
        # For each input of each model, the output that feeds it, or None if the caller does.
        self.feeds: dict[Port, Port | None] = {}
        for source, target in [*((None, port) for port in wiring.inputs), *wiring.edges]:
            self._end(target, "input")
            if target in self.feeds:
                raise ManifestError(f"{self._title(target, 'input')} is fed twice")
            self.feeds[target] = source
        for source, target in wiring.edges:
            self._check_edge(source, target)
        for number, signature in enumerate(signatures):
            for position in range(len(signature.inputs)):
                if (port := Port(number, position)) not in self.feeds:
                    title = self._title(port, "input")
                    raise ManifestError(f'neither "pkg-inputs" nor "model-connect" feeds {title}')
        self.inputs = [self._end(port, "input") for port in wiring.inputs]
        self.outputs = [self._end(port, "output") for port in wiring.outputs]

    def _order(self) -> list[int]:
        sorter = TopologicalSorter({number: list[int]() for number in range(len(self._names))})
        for source, target in self.wiring.edges:
            sorter.add(target.model, source.model)
        try:
            return list(sorter.static_order())
        except CycleError as error:
            cycle = " -> ".join(self._names[number] for number in error.args[1])
            raise ManifestError(f'"model-connect" has a cycle: {cycle}') from None

    def _check_edge(self, source: Port, target: Port) -> None:
        given, taken = self._end(source, "output"), self._end(target, "input")
        if _element(given) != _element(taken) or not _shapes_agree(given, taken):
            raise ManifestError(
                f"{self._title(source, 'output')} is {_element(given)} {_sizes(given)}, but feeds "
                f"{self._title(target, 'input')}, which is {_element(taken)} {_sizes(taken)}"
            )

    def _end(self, port: Port, side: str) -> TensorInfo:
        ends: Sequence[TensorInfo] = getattr(self._signatures[port.model], f"{side}s")
        if port.position >= len(ends):
            raise ManifestError(f"there is no {self._title(port, side)}: it has {len(ends)}")
        return ends[port.position]

    def _title(self, port: Port, side: str) -> str:
        return f"{side} {port.position} of {self._names[port.model]} ({port})"


def _element(end: TensorInfo) -> str:
    scales = " ".join(str(np.float32(scale)) for scale in end.scales)
    zero_points = " ".join(map(str, end.zero_points))
    return f"{end.dtype} (scale {scales}, zero point {zero_points})" if scales else str(end.dtype)


def _sizes(end: TensorInfo) -> list[int]:
    """With -1 where a size is open."""
    return [-1 if size is None else size for size in end.shape or ()]


def _shapes_agree(given: TensorInfo, taken: TensorInfo) -> bool:
    if given.shape is None or taken.shape is None:
        return True
    pairs = zip(given.shape, taken.shape, strict=False)
    return len(given.shape) == len(taken.shape) and all(a == b or None in (a, b) for a, b in pairs)
