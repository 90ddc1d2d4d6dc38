"""What became of each node: for `nnapi-shim inspect`, the log and the tests."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import groupby
from typing import Any

from nnapi_shim._printable import printable
from nnapi_shim._record import Record
from nnapi_shim.tflite.library.devices import CPU, GPU, REFERENCE
from nnapi_shim.tflite.library.private import private_calls
from nnapi_shim.tflite.model.graph import Node
from nnapi_shim.tflite.plugin.claim import Claim
from nnapi_shim.tflite.plugin.partition import Partition


class NodeReport(Record):
    index: int
    op: str
    partition: int | None = None  # None if the host keeps the node, for `reason`.
    device: str | None = None  # None also for weights unpacked ahead of time.
    reason: str | None = None
    composite: str | None = None  # Its name, if it is one.


class SubgraphReport(Record):
    nodes: tuple[NodeReport, ...]
    is_absorbed: bool = False  # It runs as part of the nodes that call it, and lists no nodes.

    @property
    def declined(self) -> list[NodeReport]:
        return [node for node in self.nodes if node.partition is None]

    @property
    def partitions(self) -> list[list[NodeReport]]:
        taken = [node for node in self.nodes if node.partition is not None]
        taken.sort(key=lambda node: node.partition or 0)
        return [list(nodes) for _, nodes in groupby(taken, key=lambda node: node.partition)]

    def lines(self) -> Iterator[str]:
        if self.is_absorbed:
            yield "delegated with the nodes that call it"
            return
        total, partitions = len(self.nodes), self.partitions
        yield f"{total - len(self.declined)} of {_count(total, 'node')} delegated"
        for number, nodes in enumerate(partitions):
            devices = dict.fromkeys(node.device for node in nodes if node.device)
            place = f" on {', '.join(devices)}" if devices else ""
            yield f"  partition {number}: {_count(len(nodes), 'node')}{place}"
        for node in self.declined:
            name = printable(f"{node.op} {node.composite}" if node.composite else node.op)
            yield f"  node {node.index} ({name}) stays with the host: {node.reason}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def describe(claim: Claim) -> SubgraphReport:
    def report(node: Node, **outcome: Any) -> NodeReport:
        composite = node.params.name if node.name == "STABLEHLO_COMPOSITE" else None
        return NodeReport(node.index, node.name, composite=composite, **outcome)

    reports = {node: report(node, reason=reason) for node, reason in claim.reasons.items()}
    for number, partition in enumerate(claim.partitions):
        devices = _devices(partition)
        for node in partition.nodes:
            reports[node] = report(node, partition=number, device=devices.get(node))
    return SubgraphReport(tuple(reports[node] for node in claim.nodes), claim.is_absorbed)


def _devices(partition: Partition) -> dict[Node, str]:
    """NNAPI does not tell where a node runs. Our library picks the first device that can."""
    target, found = partition.setup.target, dict[Node, str]()
    if partition.translation is None:
        return found
    devices = target.devices or target.library.devices
    if partition.may_use_gpu or partition.setup.choices is not None:
        devices = [device for device in target.library.devices if device.name in (CPU, REFERENCE)]
    for device in reversed(devices):
        if not (target.is_ours and device.name == GPU):
            supported = partition.translation.supported_nodes([device])
            found |= {node: device.name for node in supported if not node.is_folded}
    return found | _divided(partition, found) if partition.may_use_gpu else found


def _divided(partition: Partition, nodes: Iterable[Node]) -> dict[Node, str]:
    """Only the compiler knows what it gave to the GPU, and only once it has the shapes."""
    from nnapi_shim.tflite.plugin import description  # Its imports are slow.

    if (described := description.describe(partition)) is None:
        return dict.fromkeys(nodes, f"{GPU} or {CPU}")
    # A node that was worked out ahead of time has no device of its own.
    usual = GPU if GPU in described.devices.values() else CPU
    return {node: described.devices.get(node, usual) for node in nodes}


watcher: ContextVar[Callable[[Claim], None] | None] = ContextVar("watcher", default=None)


@contextmanager
def watch_claims(function: Callable[[Claim], None]) -> Iterator[None]:
    """Calls the function for each subgraph that this thread shows to a delegate, in order."""
    token = watcher.set(function)
    was_ignoring = private_calls().ignore_stores(True)  # A stored claim never reaches Python.
    try:
        yield
    finally:
        private_calls().ignore_stores(was_ignoring)
        watcher.reset(token)


@contextmanager
def collect_reports() -> Iterator[list[SubgraphReport]]:
    reports: list[SubgraphReport] = []
    with watch_claims(lambda claim: reports.append(describe(claim))):
        yield reports
